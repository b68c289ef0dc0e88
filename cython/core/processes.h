/* Follows a journal's guests: writes their CPU time to /processes, and tidies up after them. */
#ifndef XPHI_PROCESSES_H
#define XPHI_PROCESSES_H

#include "journal.h"

/* A guest calls these as it begins and as it exits. One that is killed, or calls _exit, is known
 * up to the flush thread's last look. */
void xphi_register_process(xphi_journal *journal);
void xphi_note_process_exit(xphi_journal *journal);

/* Reads the guests' CPU clocks, and retires those that have gone. Returns how soon to do so
 * again. */
int64_t xphi_watch_processes(xphi_journal *journal, int is_last_time);
/* Frees what a process that has gone had. The caller holds the journal's lock. */
void xphi_retire_process(xphi_journal *journal, pid_t pid);

/* Lists the guests that were alive at the last look, and returns how many. */
int xphi_list_guests(xphi_journal *journal, pid_t *pids, int capacity);
/* Returns the living guest that has used the most CPU time, or 0. */
pid_t xphi_busiest_guest(xphi_journal *journal);

/* The CPU time of all guests so far. */
int64_t xphi_guests_cpu_ns(xphi_journal *journal);

#endif
