#include "counting.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/lanes.h"
#include "core/notes.h"
#include "core/ring.h"
#include "tables/counters.h"
#include "tally.h"

/* Several, since a new thread may not have its name yet. */
enum { SEARCHES_PER_CHANGE = 3 };
static const int64_t SEARCH_PERIOD_NS = 100 * XPHI_MS;

/* Never freed: a region or a thread may end after the recording. */
typedef struct {
    xphi_probe probe;
    xphi_tally tally;
    xphi_ticker ticker;
    xphi_journal *journal;
    xphi_counting_plan *plan;
    xphi_table *region_table;
    xphi_table *process_table; /* NULL: the process is not sampled */
    xphi_slot_set counted_in_regions;
    xphi_reading added[XPHI_MAX_EVENTS]; /* to the rank's totals so far */
    int64_t next_search_ns, tid_sum;
    int searches_due;
    atomic_int open_regions;
    _Atomic uint64_t overlaps;
    xphi_group groups[];
} xphi_counting;

static xphi_counting *running;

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

static void write_region(xphi_counting *counting, const instance *open, const events_row *event) {
    int slots = counting->tally.slot_count;
    xphi_reading totals[XPHI_MAX_EVENTS], own[XPHI_MAX_EVENTS];
    xphi_slot_set skipped = open->skipped | xphi_tally_read_thread(open->thread, totals, own);
    int overlapped = counting->overlaps != open->overlaps_before;
    counters_host_row rows[XPHI_MAX_EVENTS];
    size_t row_count = 0;
    for (int slot = 0; slot < slots; slot++) {
        if (skipped >> slot & 1) continue;
        xphi_reading all = since(totals[slot], open->readings[slot]);
        xphi_reading mine = since(own[slot], open->readings[slots + slot]);
        /* Subtracting other threads leaves some noise, which must not pass for helpers' work. */
        int worked_alone = overlapped && (all.count - mine.count) * 50 <= mine.count;
        int use_own = worked_alone && mine.enabled_ns > 0;
        xphi_reading used = use_own ? mine : all;
        rows[row_count++] = (counters_host_row){
            event->start_ticks, event->end_ticks, used.count, used.enabled_ns, used.running_ns,
            event->path, (uint16_t)slot, overlapped && !worked_alone ? COUNT_SHARED : 0};
    }
    xphi_append_rows(counting->region_table, rows, row_count);
}

static void exit_region(xphi_probe *probe, void *state, const events_row *event) {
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

/* An idle process writes no rows between those of a busy one, whose steps they would cut short. */
static void sample_process(xphi_counting *counting) {
    xphi_counting_plan *plan = counting->plan;
    if (!counting->process_table) return;
    xphi_reading own[XPHI_MAX_EVENTS];
    xphi_slot_set failed = xphi_tally_read_process(&counting->tally, own);
    counters_process_row rows[XPHI_MAX_EVENTS];
    size_t row_count = 0;
    if (!xphi_take(&plan->lock)) return;
    int64_t now_ns = xphi_monotonic_ns();
    for (int slot = 0; slot < counting->tally.slot_count; slot++) {
        if (failed >> slot & 1) continue;
        xphi_reading step = since(own[slot], counting->added[slot]), *total = &plan->totals[slot];
        counting->added[slot] = own[slot];
        if (step.count || !plan->busiest) plan->busiest = getpid();
        rows[row_count++] = (counters_process_row){
            now_ns, total->count += step.count, total->enabled_ns += step.enabled_ns,
            total->running_ns += step.running_ns, (uint64_t)slot};
    }
    if (plan->busiest == getpid()) xphi_append_rows(counting->process_table, rows, row_count);
    xphi_release(&plan->lock);
}

/* Listing the threads costs far less than reading their names. */
static void look_for_side_threads(xphi_counting *counting) {
    int64_t now_ns = xphi_monotonic_ns(), tid_sum = 0;
    if (now_ns < counting->next_search_ns) return;
    counting->next_search_ns = now_ns + SEARCH_PERIOD_NS;
    pid_t *tids;
    int count = xphi_list_threads(0, &tids);
    for (int i = 0; i < count; i++) tid_sum += tids[i];
    if (tid_sum != counting->tid_sum) counting->searches_due = SEARCHES_PER_CHANGE;
    counting->tid_sum = tid_sum;
    if (counting->searches_due > 0) {
        counting->searches_due--;
        xphi_tally_set_side_threads_apart(&counting->tally, tids, count);
    }
    free(tids);
}

static int tick(void *argument) {
    xphi_counting *counting = argument;
    if (__atomic_load_n(&counting->tally.is_open, __ATOMIC_ACQUIRE)) {
        look_for_side_threads(counting);
        sample_process(counting);
    }
    return counting->journal->header->is_open;
}

static xphi_counting_plan *plan_of(xphi_journal *journal) {
    return journal ? xphi_shared(journal, "counting", NULL, 0) : NULL;
}

void xphi_counting_share(xphi_journal *journal, const xphi_counting_plan *plan) {
    xphi_shared(journal, "counting", plan, sizeof *plan + plan->group_count * sizeof(xphi_group));
}

/* An event that is not found keeps a code that PAPI refuses. */
static void look_up_papi_codes(const xphi_counting_plan *plan, xphi_group *group) {
    for (int i = 0, component; i < group->size; i++) {
        group->papi_codes[i] = -1;
        xphi_papi_find_event(plan->papi_names[group->slots[i]], &group->papi_codes[i], &component);
    }
}

int xphi_counting_start(xphi_journal *journal, int *statuses) {
    xphi_counting_plan *plan = plan_of(journal);
    if (!plan || running) return 0;
    if (*plan->papi_library && xphi_papi_load(plan->papi_library) <= 0) return -ENOENT;
    size_t groups_bytes = plan->group_count * sizeof(xphi_group);
    xphi_counting *counting = calloc(1, sizeof *counting + groups_bytes);
    if (!counting) return -ENOMEM;
    memcpy(counting->groups, plan->groups, groups_bytes);
    for (int i = 0; i < plan->group_count; i++)
        if (counting->groups[i].uses_papi) look_up_papi_codes(plan, &counting->groups[i]);
    counting->probe = (xphi_probe){enter_region, exit_region};
    counting->journal = journal;
    counting->plan = plan;
    counting->region_table = xphi_table_named(journal, TABLE_COUNTERS_HOST);
    counting->process_table = xphi_table_named(journal, TABLE_COUNTERS_PROCESS);
    counting->counted_in_regions = plan->counted_in_regions;
    int64_t period_ns = counting->process_table ? plan->period_ns : 2 * SEARCH_PERIOD_NS;
    int status =
        xphi_tally_init(&counting->tally, counting->groups, plan->group_count, plan->slot_count);
    /* This thread starts first, or it would inherit the counters. */
    if (!status)
        status = xphi_ticker_start(&counting->ticker, "pyxphi-counters", period_ns, tick, counting);
    if (!status) status = xphi_tally_open(&counting->tally, statuses);
    if (status) return xphi_ticker_stop(&counting->ticker), status;
    sample_process(running = counting);
    xphi_set_probe(&counting->probe);
    return 0;
}

int xphi_counting_join(xphi_journal *journal, int is_later) {
    const xphi_counting_plan *plan = plan_of(journal);
    if (!plan || (plan->is_default && !xphi_table_named(journal, TABLE_COUNTERS_PROCESS))) return 0;
    /* PAPI is not started on a side thread. */
    if (plan->is_default && !*plan->papi_library && !is_later) return 1;
    int statuses[plan->group_count + 1], failed;
    memset(statuses, 0, sizeof statuses);
    failed = xphi_counting_start(journal, statuses);
    for (int i = 0; i < plan->group_count; i++) failed |= statuses[i];
    if (failed)
        xphi_report(journal, XPHI_UNCOUNTED_PROCESS,
                    "the process %.40s could not start all its counters, so counts are too low",
                    program_invocation_short_name);
    return 0;
}

void xphi_counting_stop(void) {
    xphi_counting *counting = running;
    if (!counting) return;
    running = NULL;
    xphi_set_probe(NULL);
    xphi_ticker_stop(&counting->ticker);
    sample_process(counting);
    xphi_tally_close(&counting->tally, 0);
}

void xphi_counting_forget(void) {
    xphi_papi_forget();
    xphi_set_probe(NULL);
    if (running) xphi_tally_close(&running->tally, 1);
    running = NULL;
}
