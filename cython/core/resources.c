#include "resources.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "descriptors.h"
#include "file_waits.h"
#include "notes.h"
#include "processes.h"
#include "ring.h"
#include "tables/resources.h"

/* Readings grow rarer as the run goes on, and each is followed by a rest in proportion to what it
 * took. That holds their cost to 0.05 % of a core, however many threads there are. */
static const int64_t SHORTEST_GAP_NS = 100 * XPHI_MS, LONGEST_GAP_NS = 5000 * XPHI_MS;
static const int64_t AGE_PER_GAP = 10, REST_PER_READING_TIME = 2000;
enum { MOST_PROCESSES = 1024, MOST_CPUS = 8192, MOST_KEYS = 512, NAME_BYTES = 16 };

/* All processes of the rank share this. */
typedef struct {
    pid_t host;
    int host_is_program;
    atomic_int is_on;
    _Atomic int64_t peak_rss_bytes;
    _Atomic uint32_t noted_keys[MOST_KEYS]; /* of the affinities and names that have a note */
    int64_t begin_ns, next_reading_ns;
    xphi_file_watch file_watch;
} watch;

typedef struct {
    char name[NAME_BYTES];
    int64_t system_ns, children_ns;
} task_status;

static watch *watch_of(xphi_journal *journal) {
    watch *found = xphi_shared(journal, "resources", NULL, 0);
    return found && found->is_on ? found : NULL;
}

static int64_t ticks_to_ns(int64_t ticks) {
    return ticks * (1000 * XPHI_MS / sysconf(_SC_CLK_TCK));
}

/* Reads a file of a process, or with a `tid` of one of its threads. */
static size_t read_proc(pid_t pid, pid_t tid, const char *name, char *text, size_t size) {
    char path[64];
    if (tid) snprintf(path, sizeof path, "/proc/%d/task/%d/%s", (int)pid, (int)tid, name);
    else snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return xphi_read_file(path, text, size);
}

/* Returns the number after a label, or UNKNOWN_AMOUNT. */
static int64_t number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : UNKNOWN_AMOUNT;
}

static int read_status(pid_t pid, pid_t tid, task_status *status) {
    char text[1024];
    int64_t system = 0, children_user = 0, children_system = 0;
    read_proc(pid, tid, "stat", text, sizeof text);
    const char *name = strchr(text, '('), *fields = strrchr(text, ')');
    if (!name || !fields) return 0;
    snprintf(status->name, sizeof status->name, "%.*s", (int)(fields - name - 1), name + 1);
    sscanf(fields,
           ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNd64 " %" SCNd64 " %" SCNd64,
           &system, &children_user, &children_system);
    status->system_ns = ticks_to_ns(system);
    status->children_ns = ticks_to_ns(children_user + children_system);
    return 1;
}

/* Returns whether the key still needs its note. */
static int is_new_key(watch *self, uint32_t key) {
    for (int probe = 0; probe < MOST_KEYS; probe++) {
        uint32_t found = 0;
        _Atomic uint32_t *place = &self->noted_keys[(key + (uint32_t)probe) % MOST_KEYS];
        if (atomic_compare_exchange_strong(place, &found, key)) return 1;
        if (found == key) break;
    }
    return 0;
}

static uint32_t key_of(const void *bytes, size_t size) {
    return (uint32_t)(xphi_hash(bytes, size) >> 32) | 1;
}

static uint32_t affinity_key(xphi_journal *journal, watch *self, pid_t tid) {
    unsigned char cpus[MOST_CPUS / 8] = {0};
    if (sched_getaffinity(tid, sizeof cpus, (cpu_set_t *)cpus)) return 0;
    size_t bytes = sizeof cpus;
    while (bytes > 1 && !cpus[bytes - 1]) bytes--;
    uint32_t key = key_of(cpus, bytes);
    if (is_new_key(self, key)) {
        char digits[2 * sizeof cpus + 1];
        for (size_t i = 0; i < bytes; i++) sprintf(digits + 2 * i, "%02x", cpus[bytes - 1 - i]);
        xphi_note(journal, "[\"note\", \"%s\", {\"key\": %" PRIu32 ", \"mask\": \"%s\"}]",
                  AFFINITY_NOTES, key, digits);
    }
    return key;
}

/* Digits are left out, since a pool numbers its threads. */
static void note_name(xphi_journal *journal, watch *self, const char *name) {
    char plain[NAME_BYTES];
    size_t length = 0;
    for (; *name; name++)
        if (*name > '9' && *name < 127 && *name != '\\') plain[length++] = *name;
    if (length && is_new_key(self, key_of(plain, length)))
        xphi_note(journal, "[\"note\", \"%s\", {\"name\": \"%.*s\"}]", THREAD_NAME_NOTES,
                  (int)length, plain);
}

static void read_thread(xphi_journal *journal, watch *self, pid_t pid, pid_t tid, int64_t now_ns) {
    task_status status;
    char text[512];
    int64_t cpu_ns, queued_ns, slices = 0;
    if (!read_status(pid, tid, &status)) return;
    read_proc(pid, tid, "schedstat", text, sizeof text);
    /* A kernel that keeps no such statistics lacks the file, or shows zeros. */
    int found = sscanf(text, "%" SCNd64 " %" SCNd64 " %" SCNd64, &cpu_ns, &queued_ns, &slices);
    if (found != 3 || !slices)
        cpu_ns = queued_ns = UNKNOWN_AMOUNT;
    int is_own = (pid == self->host && !self->host_is_program) ||
                 (tid != pid && xphi_is_side_thread_name(status.name));
    *text = '\0';
    if (is_own || tid == pid) read_proc(pid, tid, "io", text, sizeof text);
    if (!is_own) note_name(journal, self, status.name);
    resources_threads_row row = {
        .time_ns = now_ns, .cpu_ns = cpu_ns, .queued_ns = queued_ns, .system_ns = status.system_ns,
        .read_bytes = number_after(text, "rchar:"), .written_bytes = number_after(text, "wchar:"),
        .thread_id = (uint32_t)tid, .process_id = (uint32_t)pid,
        .affinity = is_own ? 0 : affinity_key(journal, self, tid), .is_own = (uint8_t)is_own,
    };
    xphi_append(xphi_table_named(journal, TABLE_RESOURCES_THREADS), &row);
}

/* Returns the process's peak of resident memory, unless it is pyxphi's own. */
static int64_t read_threads(xphi_journal *journal, watch *self, pid_t pid, int64_t now_ns) {
    pid_t *tids;
    char text[2048];
    for (int i = xphi_list_threads(pid, &tids) - 1; i >= 0; i--)
        read_thread(journal, self, pid, tids[i], now_ns);
    free(tids);
    if (pid == self->host && !self->host_is_program) return 0;
    read_proc(pid, 0, "status", text, sizeof text);
    int64_t peak_kib = number_after(text, "VmHWM:");
    return peak_kib > 0 ? peak_kib * 1024 : 0;
}

static int64_t raise_peak(watch *self, int64_t bytes) {
    int64_t peak = self->peak_rss_bytes;
    while (peak < bytes && !atomic_compare_exchange_weak(&self->peak_rss_bytes, &peak, bytes)) {}
    return self->peak_rss_bytes;
}

/* A process's totals include its threads that have ended, and the children it has waited for. */
static void add_process(resources_totals_row *row, pid_t pid) {
    clockid_t clock;
    task_status status;
    char text[512];
    if (!read_status(pid, 0, &status) || clock_getcpuclockid(pid, &clock)) return;
    row->cpu_ns += xphi_clock_ns(clock) + status.children_ns;
    if (!read_proc(pid, 0, "io", text, sizeof text)) return;
    if (row->read_bytes == UNKNOWN_AMOUNT) row->read_bytes = row->written_bytes = 0;
    row->read_bytes += number_after(text, "rchar:");
    row->written_bytes += number_after(text, "wchar:");
}

static void add_node(resources_totals_row *row) {
    enum { USER, NICE, SYSTEM, IDLE, IO_WAIT, INTERRUPTS, SOFT_INTERRUPTS, STOLEN, FIELD_COUNT };
    char text[256], *rest = text + strlen("cpu");
    int64_t ticks[FIELD_COUNT];
    if (!xphi_read_file("/proc/stat", text, sizeof text)) return;
    for (int field = 0; field < FIELD_COUNT; field++) ticks[field] = strtoll(rest, &rest, 10);
    /* Interrupts are left out: they belong to no process, and the job's own messages cause many. */
    row->node_busy_ns = ticks_to_ns(ticks[USER] + ticks[NICE] + ticks[SYSTEM]);
    row->node_stolen_ns = ticks_to_ns(ticks[STOLEN]);
}

static void read_rank(xphi_journal *journal, watch *self) {
    pid_t pids[MOST_PROCESSES] = {self->host};
    int count = 1 + xphi_list_guests(journal, pids + 1, MOST_PROCESSES - 1);
    resources_totals_row row = {
        .time_ns = xphi_monotonic_ns(), .read_bytes = UNKNOWN_AMOUNT,
        .written_bytes = UNKNOWN_AMOUNT, .node_busy_ns = UNKNOWN_AMOUNT,
    };
    int64_t peak_bytes = 0;
    add_node(&row);
    for (int i = 0; i < count; i++) {
        add_process(&row, pids[i]);
        peak_bytes += read_threads(journal, self, pids[i], row.time_ns);
    }
    row.peak_rss_bytes = raise_peak(self, peak_bytes);
    xphi_append(xphi_table_named(journal, TABLE_RESOURCES_TOTALS), &row);
}

void xphi_resources_begin(xphi_journal *journal, int host_is_program) {
    int64_t now_ns = xphi_monotonic_ns();
    watch initial = {getpid(), host_is_program, .begin_ns = now_ns,
                     .next_reading_ns = now_ns + SHORTEST_GAP_NS};
    watch *self = xphi_shared(journal, "resources", &initial, sizeof initial);
    if (!self) return;
    read_rank(journal, self);
    self->is_on = 1;
}

void xphi_resources_end(xphi_journal *journal) {
    watch *self = watch_of(journal);
    if (!self) return;
    self->is_on = 0;
    read_rank(journal, self);
}

void xphi_read_resources(xphi_journal *journal) {
    watch *self = journal ? watch_of(journal) : NULL;
    if (self) read_rank(journal, self);
}

void xphi_read_own_resources(xphi_journal *journal) {
    watch *self = watch_of(journal);
    if (self) raise_peak(self, read_threads(journal, self, getpid(), xphi_monotonic_ns()));
}

/* The process whose first thread is taken to set the rank's pace, or 0. */
static pid_t main_process(xphi_journal *journal, const watch *self) {
    const _Atomic int64_t *in_mpi = xphi_shared(journal, "MPI process", NULL, 0);
    if (in_mpi && *in_mpi) return (pid_t)*in_mpi;
    return self->host_is_program ? self->host : xphi_busiest_guest(journal);
}

int64_t xphi_watch_resources(xphi_journal *journal) {
    watch *self = watch_of(journal);
    if (!self) return INT64_MAX;
    int64_t now_ns = xphi_monotonic_ns();
    int64_t probe_gap_ns =
        xphi_probe_file_wait(journal, &self->file_watch, main_process(journal, self));
    if (now_ns < self->next_reading_ns) return probe_gap_ns;
    int64_t cpu_ns = xphi_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_rank(journal, self);
    int64_t rest_ns = REST_PER_READING_TIME * (xphi_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    int64_t gap_ns = SHORTEST_GAP_NS + (now_ns - self->begin_ns) / AGE_PER_GAP;
    if (gap_ns > LONGEST_GAP_NS) gap_ns = LONGEST_GAP_NS;
    self->next_reading_ns = now_ns + (rest_ns > gap_ns ? rest_ns : gap_ns);
    return probe_gap_ns;
}
