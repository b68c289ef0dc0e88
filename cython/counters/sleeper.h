/* Spares the reads of a sleeping thread's counters. A process may hold dozens of idle pool threads,
 * and each read is a system call. The kernel logs the thread's switches into shared memory, and
 * while that log stands still, so do the counts. */
#ifndef XPHI_SLEEPER_H
#define XPHI_SLEEPER_H

#include "perf.h"

typedef struct xphi_sleeper xphi_sleeper;

/* Call it before the counters open, or a thread could inherit them unseen. NULL where the kernel
 * keeps no such log (before Linux 4.3) or has no locked memory left for it. */
xphi_sleeper *xphi_sleeper_open(pid_t tid, int group_size);

/* As `xphi_perf_read_group`. Any thread may call it; `sleeper` may be NULL. */
int xphi_sleeper_read(xphi_sleeper *sleeper, int leader_fd, int size, xphi_reading *readings);

void xphi_sleeper_close(xphi_sleeper *sleeper, int in_forked_child);

#endif
