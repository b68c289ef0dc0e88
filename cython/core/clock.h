/* The two clocks: CLOCK_MONOTONIC, and ticks, which are cheaper where they are the CPU's cycles. */
#ifndef XPHI_CLOCK_H
#define XPHI_CLOCK_H

#include <stdint.h>
#include <time.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define XPHI_MS INT64_C(1000000)

static inline struct timespec xphi_timespec(int64_t ns) {
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

/* Returns -1 for a clock that cannot be read, such as that of a process that has gone. */
static inline int64_t xphi_clock_ns(clockid_t clock) {
    struct timespec now;
    return clock_gettime(clock, &now) ? -1 : (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t xphi_monotonic_ns(void) { return xphi_clock_ns(CLOCK_MONOTONIC); }

static inline int64_t xphi_read_ticks(int ticks_are_cycles) {
#if defined(__x86_64__)
    if (LIKELY(ticks_are_cycles)) return (int64_t)__builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    if (LIKELY(ticks_are_cycles)) {
        int64_t ticks;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    return xphi_monotonic_ns();
}

#endif
