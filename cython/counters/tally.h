/* Running totals of the process's events, and each thread's view of them.
 *
 * Every thread of the program is counted, with the threads that it starts later, because a kernel
 * runs on helper threads that never pass through pyxphi. Two kinds of thread get counters of
 * their own as well, which are subtracted: side threads that pyxphi starts late, and, once several
 * threads open regions, each of those. A region so counts its own thread and the helpers.
 */
#ifndef XPHI_TALLY_H
#define XPHI_TALLY_H

#include <pthread.h>

#include "sources.h"

typedef struct xphi_tally xphi_tally;

typedef struct xphi_thread {
    struct xphi_thread *next;
    xphi_tally *tally;
    pid_t tid;
    int is_set_apart;
    xphi_source *own;
    int open_regions;
} xphi_thread;

typedef struct {
    xphi_thread *threads;
    xphi_reading ended[XPHI_MAX_EVENTS];
} xphi_thread_set;

struct xphi_tally {
    const xphi_group *groups;
    int group_count, slot_count;
    int is_open;
    xphi_slot_set unusable;
    xphi_source *program;
    xphi_thread_set region_threads, side_threads;
    pthread_key_t thread_key;
    pthread_rwlock_t lock;
};

/* A tally starts zeroed and is never freed: threads that end later still refer to it. */
int xphi_tally_init(xphi_tally *tally, const xphi_group *groups, int group_count, int slot_count);

/* Starts counting. `statuses[i]` becomes 0, or the error that made group i unusable. */
int xphi_tally_open(xphi_tally *tally, int *statuses);
void xphi_tally_close(xphi_tally *tally, int in_forked_child);

/* The calling thread as one that opens regions, or NULL once the tally is closed. */
xphi_thread *xphi_tally_this_thread(xphi_tally *tally);

/* Each fills `slot_count` readings and returns the slots that it could not read. `own` stays zero
 * while the thread has no counters of its own. */
xphi_slot_set xphi_tally_read_process(xphi_tally *tally, xphi_reading *totals);
xphi_slot_set xphi_tally_read_thread(xphi_thread *thread, xphi_reading *totals, xphi_reading *own);

/* Stops counting those of `tids` that are side threads, and forgets the ones that have ended. */
void xphi_tally_set_side_threads_apart(xphi_tally *tally, const pid_t *tids, int count);

#endif
