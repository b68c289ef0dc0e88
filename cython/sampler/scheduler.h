/* Samples every source once a period, on threads that never need the GIL.
 *
 * All threads wait on one timer, and a tick wakes only one of them, which reads the sources in
 * turn. So the usual cost is one wake-up a period, however many sensors there are. A spare thread
 * always waits: if a read hangs, the next tick wakes the spare, which passes that source over. */
#ifndef XPHI_SCHEDULER_H
#define XPHI_SCHEDULER_H

#include "source.h"

typedef struct xphi_scheduler xphi_scheduler;

/* NULL, with errno set, on failure. */
xphi_scheduler *xphi_scheduler_start(int64_t period_ns);

/* A period of 0 stops the ticks. Returns 0 or an errno. */
int xphi_scheduler_set_period(xphi_scheduler *scheduler, int64_t period_ns);

/* The source gets its first sample at once. Returns 0 or an errno. */
int xphi_scheduler_add(xphi_scheduler *scheduler, xphi_source *source);

void xphi_scheduler_sample_now(xphi_scheduler *scheduler);

/* Closes the sources and frees the scheduler. Returns 0 if a read still hangs after `wait_ns`:
 * its thread then keeps the scheduler, and the caller must keep all the sources. */
int xphi_scheduler_stop(xphi_scheduler *scheduler, int64_t wait_ns);

/* In a forked child, which has none of the threads: closes the files. */
void xphi_scheduler_abandon(xphi_scheduler *scheduler);

#endif
