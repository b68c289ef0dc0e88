/* Samples whether a process's first thread is waiting for a file, in a system call or a page fault.
 *
 * The kernel has no total of that time unless root has switched delay accounting on, and that
 * total would leave out network file systems. */
#ifndef XPHI_FILE_WAITS_H
#define XPHI_FILE_WAITS_H

#include "journal.h"

typedef struct {
    int64_t latest_probe_ns, due_ns, alert_until_ns;
} xphi_file_watch;

/* Probes if that is due, and writes to /resources/file_waits. Returns how soon it is due again. */
int64_t xphi_probe_file_wait(xphi_journal *journal, xphi_file_watch *watch, pid_t pid);

#endif
