/* Interrupts each thread of the program as it runs, and queues where it was.
 *
 * A process has one set of alarms. They ring with SIGURG, which is ignored by default and does not
 * queue up, so a stray one can harm nobody.
 */
#ifndef XPHI_ALARMS_H
#define XPHI_ALARMS_H

#include "core/journal.h"
#include "counters/perf.h"
#include "profiler/python_stack.h"

enum { XPHI_DEEPEST_STACK = 128, XPHI_MOST_CALLERS = 64, XPHI_QUEUE_SLOTS = 4096 };

typedef enum {
    XPHI_ON_TICKS, /* the thread's CPU timer, which the kernel checks 100 to 1000 times a second */
    XPHI_ON_CLOCK, /* perf's CPU clock for user time, and the timer for the time in the kernel */
    XPHI_ON_EVENT
} xphi_alarm_kind;

/* The settings and the losses, which all processes of a rank share. */
typedef struct {
    xphi_alarm_kind kind;
    xphi_perf_event event;
    int hz;
    _Atomic int64_t dropped_hits, missed_threads;
    atomic_int lost_the_signal;
} xphi_sampling;

typedef struct {
    int64_t time_ns;
    int64_t weight; /* the nanoseconds or events that this sample stands for */
    uintptr_t address;
    uint32_t tid, flags;
    int depth, caller_count;
    uintptr_t callers[XPHI_MOST_CALLERS]; /* native ones, within the innermost Python frame */
    xphi_python_frame frames[XPHI_DEEPEST_STACK];
} xphi_hit;

/* Sets the first thread's alarm. Returns a negative errno value; EBUSY if the signal has a handler.
 * Without a journal no sample is taken. `python` may be NULL. */
int xphi_alarms_start(xphi_sampling *sampling, xphi_journal *journal,
                      const xphi_python_reader *python);
void xphi_alarms_stop(void);
void xphi_alarms_forget(void); /* in a forked child */

/* The CPU time of those of pyxphi's own threads that are alive, which are never sampled. */
int64_t xphi_side_threads_cpu_ns(void);

/* For one thread at a time, while the alarms run or after they have stopped. */
int xphi_alarms_follow_threads(void); /* returns whether it has found a new one */
int xphi_alarms_queued(void);
void xphi_alarms_drain(void (*take)(void *taker, const xphi_hit *hit), void *taker);

#endif
