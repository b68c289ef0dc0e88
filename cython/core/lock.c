#include "lock.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

enum { SPINS = 200, YIELDS = 20 };
static const int64_t NAP_NS = 200000, PATIENCE_NS = 5000 * XPHI_MS;

/* A waiter who gives up negates the holder's id, so that later ones do not wait again. */
static int wait_for(xphi_lock *lock) {
    pid_t own = xphi_own_tid(), awaited = 0;
    int64_t deadline_ns = 0;
    for (unsigned attempt = 0;; attempt++) {
        pid_t holder = atomic_load_explicit(lock, memory_order_relaxed);
        int is_long = attempt >= SPINS + YIELDS || holder < 0;
        if (!holder || (is_long && !xphi_is_alive(abs(holder)))) {
            if (atomic_compare_exchange_strong(lock, &holder, own)) return 1;
        } else if (holder < 0 || holder == own) {
            return 0;
        } else if (is_long) {
            if (holder != awaited) deadline_ns = xphi_monotonic_ns() + PATIENCE_NS;
            awaited = holder;
            if (xphi_monotonic_ns() > deadline_ns)
                atomic_compare_exchange_strong(lock, &holder, -holder);
            xphi_sleep_ns(NAP_NS);
        } else if (attempt >= SPINS) {
            sched_yield();
        }
    }
}

int xphi_lock_after_waiting(xphi_lock *lock) {
    int programs_errno = errno, is_taken = wait_for(lock);
    errno = programs_errno;
    return is_taken;
}
