/* Turns queued samples into rows of the log, on a side thread. A process has one profiler. */
#ifndef XPHI_PROFILER_H
#define XPHI_PROFILER_H

#include "profiler/alarms.h"

/* Returns the rank's settings, or NULL if it is not sampled. The host passes them as `initial`. */
xphi_sampling *xphi_sampling_of(xphi_journal *journal, const xphi_sampling *initial);

/* Returns 0 if such alarms can be set here, or a negative errno value. */
int xphi_profiler_try(xphi_sampling *sampling);

/* Loads what the profiler needs, which is not safe on a side thread. Returns whether the rank is
 * sampled. */
int xphi_profiler_prepare(xphi_journal *journal);
int xphi_can_read_python(void);

/* Returns 0 or a negative errno value. */
int xphi_profiler_start(xphi_journal *journal);
void xphi_profiler_stop(void);
void xphi_profiler_forget(void); /* in a forked child */

#endif
