/* The threads of this process, and side threads that stay out of the program's way. */
#ifndef XPHI_THREADS_H
#define XPHI_THREADS_H

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

pid_t xphi_own_tid(void);
int xphi_thread_exists(pid_t tid);

/* Returns the number of threads, or a negative errno value. The caller frees `*tids`. */
int xphi_list_threads(pid_t **tids);

/* Whether the thread is one of pyxphi's own, whose work is not the program's. */
int xphi_is_side_thread(pid_t tid);

/* Calls `tick(argument)` once a period, on a thread that takes no signals. */
typedef struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int running;
    int64_t period_ns;
    void (*tick)(void *argument);
    void *argument;
} xphi_ticker;

/* Returns 0 or a negative errno value. `name` has at most 15 characters. */
int xphi_ticker_start(xphi_ticker *ticker, const char *name, int64_t period_ns,
                      void (*tick)(void *), void *argument);
void xphi_ticker_stop(xphi_ticker *ticker);

#endif
