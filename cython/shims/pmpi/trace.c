/* The life of a trace, and the rare steps of writing it. */
#include <sys/syscall.h>
#include <unistd.h>

#include "control.h"
#include "trace.h"

enum { CALIBRATION_NS = 20000 };

typedef struct __attribute__((packed)) {
    uint64_t key;
    uint32_t communicator;
    int32_t first_rank, stride, count;
    uint8_t is_remote;
} member_row;

typedef struct {
    uint32_t thread, native_id;
} thread_row;

thread_state home_state;
_Thread_local thread_state guest_state;
trace_state trace;
static xphi_table *communicators_table, *threads_table;
static _Atomic uint32_t threads_seen;
static _Atomic int is_paused;
static int64_t pause_start_ticks;
static _Atomic int64_t paused_calls, paused_ticks;

static void join_recording(thread_state *thread) {
    uint32_t number = threads_seen++;
    thread->recording = trace.recording;
    thread->number = number < UINT16_MAX ? number : UINT16_MAX;
    thread->spin = (call_row){0};
    thread->is_spinning = 0;
    xphi_append(threads_table, &(thread_row){thread->number, (uint32_t)syscall(SYS_gettid)});
}

void end_spin(thread_state *thread, xphi_table *table) {
    int is_held_back = thread->spin.request && thread->recording == trace.recording;
    if (is_held_back) write_row(table, thread->spin);
    thread->spin.request = 0;
    thread->is_spinning = 0;
}

static void describe_group(const communicator *comm, const group *members) {
    const int *ranks = members->world_ranks;
    for (int first = 0, count; first < members->size; first += count) {
        int stride = first + 1 < members->size ? ranks[first + 1] - ranks[first] : 1;
        for (count = 1; first + count < members->size; count++)
            if (ranks[first + count] != ranks[first] + count * stride) break;
        member_row row = {comm->key, comm->id, ranks[first], stride, count, members != comm->local};
        xphi_append(communicators_table, &row);
    }
}

void describe_once(communicator *comm) {
    uint32_t current = trace.recording;
    if (atomic_exchange(&comm->described_in, current) == current) return;
    describe_group(comm, comm->local);
    if (comm->peers != comm->local) describe_group(comm, comm->peers);
}

int admit_anew(thread_state *thread, int64_t ticks) {
    uint32_t epoch = trace.epoch; /* first, so that a pause that begins now is seen next time */
    if (is_paused) {
        paused_calls++;
        paused_ticks += ticks;
        return 0;
    }
    if (thread->recording != trace.recording) join_recording(thread);
    thread->admitted_in = epoch;
    return 1;
}

void *find_room(xphi_table *table) { return xphi_cursor_renew(&trace.cursor, (xphi_ring *)table); }

int on_plain(mpi_call *call) {
    int status = run_call(call);
    if (status == SUCCESS) record_action(call, call->detail);
    return status;
}

int on_inquiry(mpi_call *call) {
    int status = run_call(call);
    if (status != SUCCESS) return status;
    if (int_result(call, call->detail))
        record_action(call, NOTHING);
    else
        record_fruitless_poll(call);
    return status;
}

void begin_own_messages(void) {
    thread_state *thread = this_thread();
    xphi_table *table = trace.calls_table;
    if (!thread->own_depth++) thread->own_start_ticks = table ? xphi_ticks(table) : 0;
}

/* The messages are left out, but their time must not pass for the program's useful work. */
void end_own_messages(void) {
    mpi_call span = {.function = FUNCTION_COUNT, .thread = this_thread(), .table = trace.calls_table};
    if (--span.thread->own_depth || !span.table || !span.thread->own_start_ticks) return;
    span.start_ticks = span.thread->own_start_ticks;
    span.end_ticks = xphi_ticks(span.table);
    record_action(&span, OWN);
}

static int64_t ticks_in(const xphi_table *table, int64_t span_ns) {
    int64_t start_ns = xphi_monotonic_ns(), start_ticks = xphi_ticks(table), elapsed_ns;
    do elapsed_ns = xphi_monotonic_ns() - start_ns;
    while (elapsed_ns < CALIBRATION_NS);
    return (xphi_ticks(table) - start_ticks) * span_ns / elapsed_ns;
}

/* The child shares the ring's mapping, and the lock's holder may not have come along. */
static void leave_to_parent(void) {
    trace.calls_table = NULL;
    atomic_flag_clear(&trace.ring_lock);
}

void start_tracing(xphi_table *calls, xphi_table *communicators, xphi_table *threads) {
    if (!trace.recording) pthread_atfork(NULL, NULL, leave_to_parent);
    communicators_table = communicators;
    threads_table = threads;
    trace.spin_gap_ticks = ticks_in(calls, SPIN_GAP_NS);
    trace.ticks_are_cycles = calls->ticks_are_cycles;
    trace.cursor = (xphi_ring_cursor){0};
    is_paused = 0;
    threads_seen = 0;
    trace.recording++;
    trace.epoch++;
    join_recording(this_thread());
    trace.calls_table = calls;
}

void stop_tracing(void) {
    xphi_table *table = trace.calls_table;
    if (table) end_spin(this_thread(), table);
    atomic_flag *held = lock(&trace.ring_lock);
    trace.calls_table = NULL;
    unlock(held);
}

void pause_tracing(void) {
    xphi_table *table = trace.calls_table;
    if (!table) return;
    end_spin(this_thread(), table);
    paused_calls = paused_ticks = 0;
    pause_start_ticks = xphi_ticks(table);
    is_paused = 1;
    trace.epoch++;
}

pause_summary resume_tracing(void) {
    xphi_table *table = trace.calls_table;
    if (!atomic_exchange(&is_paused, 0) || !table) return (pause_summary){0};
    return (pause_summary){pause_start_ticks, xphi_ticks(table), paused_calls, paused_ticks};
}
