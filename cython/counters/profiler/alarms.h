/* Interrupts each thread of the program as it runs, and queues where it was.
 *
 * A process has one set of alarms. They ring with SIGURG, which is ignored by default and does not
 * queue up, so a stray one can harm nobody.
 */
#ifndef XPHI_ALARMS_H
#define XPHI_ALARMS_H

#include "perf.h"
#include "profiler/python_stack.h"

enum { XPHI_DEEPEST_STACK = 128, XPHI_HIT_IN_KERNEL = 1 };

typedef enum {
    XPHI_ON_TICKS, /* the thread's CPU timer, which the kernel checks 100 to 1000 times a second */
    XPHI_ON_CLOCK, /* perf's CPU clock for user time, and the timer for the time in the kernel */
    XPHI_ON_EVENT
} xphi_alarm_kind;

typedef struct {
    xphi_alarm_kind kind;
    xphi_perf_event event;
    int hz;
    const int *is_paused;
} xphi_alarm_settings;

typedef struct {
    int64_t time_ns;
    int64_t weight; /* the nanoseconds or events that this sample stands for */
    uintptr_t address;
    uint32_t tid, flags;
    int depth;
    xphi_frame frames[XPHI_DEEPEST_STACK];
} xphi_hit;

typedef struct {
    int64_t dropped_hits, missed_threads;
    int lost_the_signal;
} xphi_alarm_losses;

/* Sets the caller's alarm. Returns a negative errno value; EBUSY if the signal has a handler. */
int xphi_alarms_start(const xphi_alarm_settings *settings);
xphi_alarm_losses xphi_alarms_stop(void);
void xphi_alarms_forget(void); /* in a forked child */

/* The CPU time of those of pyxphi's own threads that are alive, which are never sampled. */
int64_t xphi_side_threads_cpu_ns(void);

/* For one thread at a time, while the alarms run or after they have stopped. */
void xphi_alarms_follow_threads(void);
void xphi_alarms_drain(void (*take)(void *taker, const xphi_hit *hit), void *taker);

#endif
