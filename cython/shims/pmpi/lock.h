/* Locks for the shim's tables, held for a few instructions and never across a call into MPI.
 *
 * Most programs call MPI from one thread, for which an atomic exchange would be a sixth of the cost
 * of tracing. So the thread that loaded the shim takes no lock until a second one turns up. */
#ifndef XPHI_PMPI_LOCK_H
#define XPHI_PMPI_LOCK_H

#include <pthread.h>
#include <stdatomic.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Declared so, a variable is reached in one instruction. */
#define INTERNAL extern __attribute__((visibility("hidden")))

INTERNAL const void *home_thread;
INTERNAL _Atomic int locks_are_shared, home_is_inside;

/* As good as pthread_self(), without a call into libc. */
static inline const void *thread_identity(void) {
    const void *pointer;
#if defined(__x86_64__)
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#elif defined(__aarch64__)
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
#else
    pointer = (const void *)pthread_self();
#endif
    return pointer;
}

static inline int is_home_thread(void) { return thread_identity() == home_thread; }

void take_shared_lock(atomic_flag *flag);

/* Returns what `unlock` needs. Locks do not nest. */
static inline atomic_flag *lock(atomic_flag *flag) {
    if (LIKELY(is_home_thread())) {
        atomic_store_explicit(&home_is_inside, 1, memory_order_relaxed);
        /* The newcomer's membarrier() makes this a real fence. */
        atomic_signal_fence(memory_order_seq_cst);
        if (LIKELY(!atomic_load_explicit(&locks_are_shared, memory_order_relaxed))) return NULL;
        atomic_store_explicit(&home_is_inside, 0, memory_order_release);
    }
    take_shared_lock(flag);
    return flag;
}

static inline void unlock(atomic_flag *held) {
    if (UNLIKELY(held))
        atomic_flag_clear_explicit(held, memory_order_release);
    else
        atomic_store_explicit(&home_is_inside, 0, memory_order_release);
}

#endif
