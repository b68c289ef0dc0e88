/* The threads of a process, and side threads that stay out of the program's way. */
#ifndef XPHI_THREADS_H
#define XPHI_THREADS_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "clock.h"

/* The calling thread's id, which it asks the kernel for once. Not for signal handlers. */
pid_t xphi_own_tid(void);
/* A forked child calls this first of all. */
void xphi_forget_own_tid(void);

/* Whether this process has that thread. */
int xphi_thread_exists(pid_t tid);
/* Returns the kernel's letter for the state of any process's thread, or 0 if it is unknown. */
char xphi_state_of(pid_t tid);
/* Whether a thread of any process can still run. A zombie cannot. */
int xphi_is_alive(pid_t tid);

/* Returns the number of a process's threads, or a negative errno value. The caller frees `*tids`.
 * Process 0 is this one. */
int xphi_list_threads(pid_t process, pid_t **tids);

/* Whether the thread is one of pyxphi's own, whose work is not the program's. */
int xphi_is_side_thread(pid_t tid);
int xphi_is_side_thread_name(const char *name);

/* Starts a thread that takes no signals. `name` begins with "pyxphi-" and has at most 15
 * characters. Returns 0 or an errno. */
int xphi_start_side_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *data);

void xphi_sleep_ns(int64_t duration_ns);

/* A bell is a word that is non-zero once rung. It works across processes too. */
typedef _Atomic uint32_t xphi_bell;
void xphi_ring_bell(xphi_bell *bell);
/* Sleeps until the bell has rung, or until that moment of the monotonic clock. */
void xphi_await_bell(xphi_bell *bell, int64_t deadline_ns);

/* Calls `tick(data)` on a side thread once a period, until it returns 0. It may change the
 * period. */
typedef struct {
    pthread_t thread;
    xphi_bell stop;
    int is_started;
    int64_t period_ns;
    int (*tick)(void *data);
    void *data;
} xphi_ticker;

/* Returns 0 or a negative errno value. */
int xphi_ticker_start(xphi_ticker *ticker, const char *name, int64_t period_ns,
                      int (*tick)(void *), void *data);
void xphi_ticker_stop(xphi_ticker *ticker);

#endif
