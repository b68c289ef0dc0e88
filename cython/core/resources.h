/* Records what a rank has really got: CPU time, time in the run queue, memory, reads and writes.
 *
 * A reading copies the kernel's running totals from /proc into the tables of /resources. Any of
 * the rank's processes may take one. */
#ifndef XPHI_RESOURCES_H
#define XPHI_RESOURCES_H

#include "journal.h"

/* The host calls these around the program, and each takes a reading. A command's parent is
 * pyxphi's own, and no part of the program. */
void xphi_resources_begin(xphi_journal *journal, int host_is_program);
void xphi_resources_end(xphi_journal *journal);

void xphi_read_resources(xphi_journal *journal);
/* Reads this process's threads and memory alone, before they are gone. */
void xphi_read_own_resources(xphi_journal *journal);

/* The flush thread calls this. It does what is due, and returns how soon to call it again. */
int64_t xphi_watch_resources(xphi_journal *journal);

#endif
