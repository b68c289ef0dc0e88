/* A lock that several processes share, and that outlives a holder who is killed.
 *
 * It holds the id of the thread that has it. Zeroed memory is a free lock. Whatever it guards must
 * be valid after every single store, since a waiter takes over from a dead holder at any point. */
#ifndef XPHI_LOCK_H
#define XPHI_LOCK_H

#include <stdatomic.h>

#include "threads.h"

typedef _Atomic pid_t xphi_lock;

int xphi_lock_after_waiting(xphi_lock *lock);

/* Returns 0 if the holder does not let go, as when a debugger has stopped it. */
static inline int xphi_take(xphi_lock *lock) {
    pid_t free = 0;
    return LIKELY(atomic_compare_exchange_strong_explicit(
               lock, &free, xphi_own_tid(), memory_order_acquire, memory_order_relaxed)) ||
           xphi_lock_after_waiting(lock);
}

static inline void xphi_release(xphi_lock *lock) {
    atomic_store_explicit(lock, 0, memory_order_release);
}

#endif
