#include "processes.h"

#include <unistd.h>

#include "ring.h"
#include "slots.h"
#include "tables/processes.h"

/* A living process gets a row whenever its CPU time has grown by both of these. That bounds what a
 * kill loses, and the rows of a long run. */
static const int64_t LEAST_GROWTH_NS = 100 * XPHI_MS, GROWTH_DIVISOR = 50;

/* The end of a young process is known more closely than that of an old one. */
static const int64_t SHORTEST_GAP_NS = 20 * XPHI_MS, AGE_PER_GAP = 20;

typedef struct {
    xphi_offset next;
    pid_t pid, parent; /* the entry is free if `pid` is 0 */
    int64_t start_ticks, seen_ticks, cpu_ns, written_cpu_ns;
} process;

#define FOR_EACH_PROCESS(each, journal)                                    \
    for (process *each = xphi_at(journal, journal->header->processes); each; \
         each = xphi_at(journal, each->next))

static process *find(const xphi_journal *journal, pid_t pid) {
    FOR_EACH_PROCESS(each, journal)
        if (each->pid == pid) return each;
    return NULL;
}

static void write_row(xphi_journal *journal, process *entry) {
    journal->header->guests_cpu_ns += entry->cpu_ns - entry->written_cpu_ns;
    entry->written_cpu_ns = entry->cpu_ns;
    xphi_append(xphi_table_named(journal, TABLE_PROCESSES),
                &(processes_row){entry->start_ticks, entry->seen_ticks, entry->cpu_ns,
                                 (uint32_t)entry->pid, (uint32_t)entry->parent});
}

static void free_lanes(xphi_journal *journal, pid_t pid, int64_t end_ticks) {
    xphi_free_slots_of(journal, pid, end_ticks);
    if (journal->header->first_lane_owner == pid) journal->header->first_lane_owner = 0;
}

void xphi_retire_process(xphi_journal *journal, pid_t pid) {
    process *entry = find(journal, pid);
    if (!entry) return;
    free_lanes(journal, pid, entry->seen_ticks);
    write_row(journal, entry);
    entry->pid = 0;
}

/* Returns 0 if the process has gone. */
static int look_at(xphi_journal *journal, process *entry) {
    clockid_t clock;
    int64_t cpu_ns = clock_getcpuclockid(entry->pid, &clock) ? -1 : xphi_clock_ns(clock);
    if (cpu_ns < entry->cpu_ns) return 0;
    entry->cpu_ns = cpu_ns;
    entry->seen_ticks = xphi_ticks(journal);
    return 1;
}

static process *add_entry(xphi_journal *journal) {
    process *entry = xphi_allocate(journal, sizeof *entry);
    if (!entry) return NULL;
    entry->next = journal->header->processes;
    journal->header->processes = xphi_offset_of(journal, entry);
    return entry;
}

void xphi_register_process(xphi_journal *journal) {
    if (!xphi_journal_lock(journal)) return;
    pid_t pid = getpid();
    int64_t now = xphi_ticks(journal);
    process *entry = find(journal, pid);
    if (entry) /* it has called exec */
        free_lanes(journal, pid, now);
    else if ((entry = find(journal, 0)) || (entry = add_entry(journal)))
        *entry = (process){entry->next, pid, getppid(), now, now};
    int64_t now_ns = xphi_monotonic_ns();
    int is_awake = now_ns - journal->header->latest_guest_ns < AGE_PER_GAP * SHORTEST_GAP_NS;
    journal->header->latest_guest_ns = now_ns;
    xphi_release(&journal->header->lock);
    if (!is_awake) xphi_ring_bell(&journal->header->flush_bell);
}

void xphi_note_process_exit(xphi_journal *journal) {
    if (!xphi_journal_lock(journal)) return;
    process *entry = find(journal, getpid());
    if (entry) look_at(journal, entry);
    xphi_release(&journal->header->lock);
}

int64_t xphi_watch_processes(xphi_journal *journal, int is_last_time) {
    if (!journal->header->processes || !xphi_journal_lock(journal)) return INT64_MAX;
    FOR_EACH_PROCESS(each, journal) {
        if (!each->pid) continue;
        if (!look_at(journal, each)) {
            xphi_retire_process(journal, each->pid);
            continue;
        }
        int64_t growth_ns = each->cpu_ns - each->written_cpu_ns;
        if (is_last_time ||
            (growth_ns > LEAST_GROWTH_NS && growth_ns > each->cpu_ns / GROWTH_DIVISOR))
            write_row(journal, each);
    }
    int64_t gap_ns = (xphi_monotonic_ns() - journal->header->latest_guest_ns) / AGE_PER_GAP;
    xphi_release(&journal->header->lock);
    return gap_ns > SHORTEST_GAP_NS ? gap_ns : SHORTEST_GAP_NS;
}

int xphi_list_guests(xphi_journal *journal, pid_t *pids, int capacity) {
    int count = 0;
    if (!journal->header->processes || !xphi_journal_lock(journal)) return 0;
    FOR_EACH_PROCESS(each, journal)
        if (each->pid && count < capacity) pids[count++] = each->pid;
    xphi_release(&journal->header->lock);
    return count;
}

pid_t xphi_busiest_guest(xphi_journal *journal) {
    process busiest = {.cpu_ns = -1};
    if (!journal->header->processes || !xphi_journal_lock(journal)) return 0;
    FOR_EACH_PROCESS(each, journal)
        if (each->pid && each->cpu_ns > busiest.cpu_ns) busiest = *each;
    xphi_release(&journal->header->lock);
    return busiest.pid;
}

int64_t xphi_guests_cpu_ns(xphi_journal *journal) {
    xphi_watch_processes(journal, 1);
    return journal->header->guests_cpu_ns;
}
