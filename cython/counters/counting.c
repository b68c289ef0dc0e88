#define _GNU_SOURCE
#include "counting.h"

#include <stdlib.h>

enum { COUNT_SHARED = 1 };
/* Several, since a new thread may not have its name yet. */
enum { SEARCHES_PER_CHANGE = 3 };
static const int64_t SEARCH_PERIOD_NS = 100000000;

/* The rows of log/tables/counters.py. */
typedef struct {
    int64_t start_ticks, end_ticks;
    xphi_reading reading;
    uint32_t path;
    uint16_t event, flags;
} region_row;

typedef struct {
    int64_t time_ns;
    xphi_reading reading;
    uint64_t event;
} process_row;

typedef struct {
    xphi_thread *thread;
    pid_t tid;
    xphi_slot_set skipped;
    uint64_t overlaps_before;
    xphi_reading readings[]; /* the totals, then the thread's own */
} instance;

static xphi_reading since(xphi_reading now, xphi_reading then) {
    return (xphi_reading){now.count - then.count, now.enabled_ns - then.enabled_ns,
                          now.running_ns - then.running_ns};
}

static void *enter_region(xphi_probe *probe, int is_offload) {
    xphi_counting *counting = (xphi_counting *)probe;
    if (!is_offload && !counting->counted_in_regions) return NULL;
    xphi_thread *thread = xphi_tally_this_thread(&counting->tally);
    int slots = counting->tally.slot_count;
    instance *open = thread ? malloc(sizeof *open + 2 * slots * sizeof(xphi_reading)) : NULL;
    if (!open) return NULL;
    open->thread = thread;
    open->tid = thread->tid;
    open->overlaps_before = counting->overlaps;
    counting->overlaps += counting->open_regions++ > thread->open_regions++;
    open->skipped = is_offload ? 0 : ~counting->counted_in_regions;
    open->skipped |= xphi_tally_read_thread(thread, open->readings, open->readings + slots);
    return open;
}

static void write_region(xphi_counting *counting, const instance *open, const xphi_event *event) {
    int slots = counting->tally.slot_count;
    xphi_reading totals[XPHI_MAX_EVENTS], own[XPHI_MAX_EVENTS];
    xphi_slot_set skipped = open->skipped | xphi_tally_read_thread(open->thread, totals, own);
    int overlapped = counting->overlaps != open->overlaps_before;
    region_row rows[XPHI_MAX_EVENTS];
    size_t row_count = 0;
    for (int slot = 0; slot < slots; slot++) {
        if (skipped >> slot & 1) continue;
        xphi_reading all = since(totals[slot], open->readings[slot]);
        xphi_reading mine = since(own[slot], open->readings[slots + slot]);
        /* Subtracting other threads leaves some noise, which must not pass for helpers' work. */
        int worked_alone = overlapped && (all.count - mine.count) * 50 <= mine.count;
        int use_own = worked_alone && mine.enabled_ns > 0;
        rows[row_count++] = (region_row){event->start_ticks, event->end_ticks,
                                         use_own ? mine : all, event->path,
                                         (uint16_t)slot,
                                         overlapped && !worked_alone ? COUNT_SHARED : 0};
    }
    if (row_count) counting->region_table->append(counting->region_table, rows, row_count);
}

static void exit_region(xphi_probe *probe, void *state, const xphi_event *event) {
    xphi_counting *counting = (xphi_counting *)probe;
    instance *open = state;
    xphi_thread *thread = xphi_tally_this_thread(&counting->tally);
    /* On another thread the two readings have nothing in common, and the first may have ended. */
    if (thread && thread == open->thread && thread->tid == open->tid) {
        write_region(counting, open, event);
        counting->open_regions--;
        thread->open_regions--;
    }
    free(open);
}

static void sample_process(xphi_counting *counting) {
    if (!counting->process_table) return;
    xphi_reading totals[XPHI_MAX_EVENTS];
    xphi_slot_set failed = xphi_tally_read_process(&counting->tally, totals);
    int64_t now_ns = xphi_monotonic_ns();
    process_row rows[XPHI_MAX_EVENTS];
    size_t row_count = 0;
    for (int slot = 0; slot < counting->tally.slot_count; slot++)
        if (!(failed >> slot & 1)) rows[row_count++] = (process_row){now_ns, totals[slot], slot};
    if (row_count) counting->process_table->append(counting->process_table, rows, row_count);
}

/* Listing the threads costs far less than reading their names. */
static void look_for_side_threads(xphi_counting *counting) {
    int64_t now_ns = xphi_monotonic_ns(), tid_sum = 0;
    if (now_ns < counting->next_search_ns) return;
    counting->next_search_ns = now_ns + SEARCH_PERIOD_NS;
    pid_t *tids;
    int count = xphi_list_threads(&tids);
    for (int i = 0; i < count; i++) tid_sum += tids[i];
    if (tid_sum != counting->tid_sum) counting->searches_due = SEARCHES_PER_CHANGE;
    counting->tid_sum = tid_sum;
    if (counting->searches_due > 0) {
        counting->searches_due--;
        xphi_tally_set_side_threads_apart(&counting->tally, tids, count);
    }
    free(tids);
}

static void tick(void *argument) {
    xphi_counting *counting = argument;
    if (!__atomic_load_n(&counting->tally.is_open, __ATOMIC_ACQUIRE)) return;
    look_for_side_threads(counting);
    sample_process(counting);
}

int xphi_counting_start(xphi_counting *counting, int64_t period_ns, int *group_statuses) {
    counting->probe = (xphi_probe){enter_region, exit_region};
    /* This thread starts first, or it would inherit the counters. */
    int status = xphi_ticker_start(&counting->ticker, "pyxphi-counters",
                                   counting->process_table ? period_ns : 2 * SEARCH_PERIOD_NS, tick,
                                   counting);
    if (status) return status;
    status = xphi_tally_open(&counting->tally, group_statuses);
    if (status)
        xphi_ticker_stop(&counting->ticker);
    else
        sample_process(counting);
    return status;
}

void xphi_counting_stop(xphi_counting *counting) {
    xphi_ticker_stop(&counting->ticker);
    sample_process(counting);
    xphi_tally_close(&counting->tally, 0);
}
