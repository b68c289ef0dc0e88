/* The MPI call that each thread of a rank is in right now.
 *
 * The trace gets a call only when it ends. This is how a sample knows its call, and how the log
 * of a job that hangs knows where. */
#ifndef XPHI_OPEN_CALLS_H
#define XPHI_OPEN_CALLS_H

#include "journal.h"

enum { XPHI_MOST_MPI_THREADS = 64 };

typedef struct {
    _Alignas(64) _Atomic int64_t start_ticks;
    _Atomic uint32_t function; /* its number in the trace plus 1; 0 between two calls */
    _Atomic pid_t tid;
    int64_t written_start_ticks;
} xphi_open_call;

typedef struct {
    xphi_open_call threads[XPHI_MOST_MPI_THREADS]; /* by their numbers in the trace */
    atomic_int count;
} xphi_open_calls;

/* Returns NULL if there is no room. */
xphi_open_calls *xphi_open_calls_of(xphi_journal *journal);
/* Returns the place for the calling thread, or NULL if there is none. */
xphi_open_call *xphi_claim_open_call(xphi_journal *journal, unsigned thread);
/* Returns a thread's `function`. Safe in a signal handler. */
uint32_t xphi_function_of_thread(const xphi_open_calls *calls, pid_t tid);
/* Adds the calls that are under way, and new since the last time, to /mpi/open_calls. */
void xphi_write_open_calls(xphi_journal *journal);

#endif
