/* How native code appends rows to a table of the log. Nothing needs linking: Python hands over
 * `TableWriter.address`, which stays valid for the life of the process. */
#ifndef XPHI_TABLE_H
#define XPHI_TABLE_H

#include <stddef.h>
#include <stdint.h>
#include <time.h>

typedef struct xphi_table xphi_table;
struct xphi_table {
    void (*append)(xphi_table *table, const void *rows, size_t count);
    int ticks_are_cycles;
};

/* Any thread, with or without the GIL, but not a signal handler. It never fails: rows that the
 * disk cannot take are counted as dropped, and rows after the recording's end, or in a forked
 * child, are ignored. */
static inline void xphi_append(xphi_table *table, const void *row) { table->append(table, row, 1); }

static inline int64_t xphi_monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t xphi_read_ticks(int ticks_are_cycles) {
#if defined(__x86_64__)
    if (__builtin_expect(ticks_are_cycles, 1)) return (int64_t)__builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    if (__builtin_expect(ticks_are_cycles, 1)) {
        int64_t ticks;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    return xphi_monotonic_ns();
}

/* The stamp for a `from_ticks` column. */
static inline int64_t xphi_ticks(const xphi_table *table) {
    return xphi_read_ticks(table->ticks_are_cycles);
}

#endif
