/* Stamps calls and writes their rows. Any thread may be here, with or without the GIL. */
#include <sys/syscall.h>
#include <unistd.h>

#include "control.h"
#include "recorder/ring.h"
#include "shim.h"

/* Fruitless polls that follow each other this closely are a wait, and share a row. */
enum { SPIN_GAP_NS = 2000, LONGEST_SPIN_IN_GAPS = 5000, CALIBRATION_NS = 20000 };
enum { ROWS_AHEAD = 8 };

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
_Atomic(xphi_table *) calls_table;
/* Makes its holder the ring's sole producer, for less than the table's own mutex costs. */
static atomic_flag ring_lock = ATOMIC_FLAG_INIT;
static xphi_table *communicators_table, *threads_table;
static _Atomic uint32_t recording, threads_seen;
static int64_t spin_gap_ticks;
static _Atomic int is_paused;
static int64_t pause_start_ticks;
static _Atomic int64_t paused_calls, paused_ticks;

static inline void write_row(xphi_table *table, const call_row *row) {
    atomic_flag *held = lock(&ring_lock);
    /* The recording may have ended while this thread was inside MPI. */
    if (table == calls_table) {
        call_row *place = xphi_ring_reserve((xphi_ring *)table, sizeof *row);
        if (place) {
            __builtin_prefetch(place + ROWS_AHEAD, 1);
            *place = *row;
            xphi_ring_commit((xphi_ring *)table);
        }
    }
    unlock(held);
}

static void join_recording(thread_state *thread) {
    uint32_t number = threads_seen++;
    thread->recording = recording;
    thread->number = number < UINT16_MAX ? number : UINT16_MAX;
    thread->spin = (call_row){0};
    xphi_append(threads_table, &(thread_row){thread->number, (uint32_t)syscall(SYS_gettid)});
}

static void end_spin(thread_state *thread, xphi_table *table) {
    if (thread->spin.request && thread->recording == recording) write_row(table, &thread->spin);
    thread->spin.request = 0;
    thread->spin.action = NOTHING;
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

static void describe_once(communicator *comm) {
    uint32_t current = recording;
    if (comm->described_in == current || atomic_exchange(&comm->described_in, current) == current)
        return;
    describe_group(comm, comm->local);
    if (comm->peers != comm->local) describe_group(comm, comm->peers);
}

/* Whether the call is to be written. A paused one is only added up. */
static inline int admit(mpi_call *call) {
    if (!call->table) return 0;
    if (is_paused) {
        if (!call->rows_written++) {
            paused_calls++;
            paused_ticks += call->end_ticks - call->start_ticks;
        }
        return 0;
    }
    if (call->thread->recording != recording) join_recording(call->thread);
    return 1;
}

static call_row row_of(const mpi_call *call, const operation *what) {
    return (call_row){
        .start = call->start_ticks, .end = call->end_ticks, .bytes = what->bytes,
        .peer = what->peer, .tag = what->tag,
        .communicator = what->comm ? what->comm->id : 0, .request = what->request,
        .function = call->function, .thread = call->thread->number,
        .action = what->action, .continues = call->rows_written > 0,
    };
}

void record(mpi_call *call, const operation *what) {
    if (!admit(call)) return;
    if (call->thread->spin.action == POLL) end_spin(call->thread, call->table);
    if (what->comm) describe_once(what->comm);
    call_row row = row_of(call, what);
    write_row(call->table, &row);
    call->rows_written++;
}

void record_action(mpi_call *call, int action) {
    record(call, &(operation){.action = action, .peer = NO_PEER});
}

/* The first poll of a spin is written at once, so that a lone one is never held back. */
void record_fruitless_poll(mpi_call *call) {
    if (!admit(call)) return;
    call_row *spin = &call->thread->spin;
    if (spin->action != POLL || spin->function != call->function ||
        call->start_ticks - spin->end > spin_gap_ticks) {
        operation poll = {.action = POLL, .peer = NO_PEER, .request = 1};
        end_spin(call->thread, call->table);
        *spin = row_of(call, &poll);
    } else {
        if (!spin->request++) spin->start = spin->end;
        spin->end = call->end_ticks;
        if (spin->end - spin->start < LONGEST_SPIN_IN_GAPS * spin_gap_ticks) return;
    }
    write_row(call->table, spin);
    spin->request = 0;
}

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
    xphi_table *table = calls_table;
    if (!thread->own_depth++) thread->own_start_ticks = table ? xphi_ticks(table) : 0;
}

/* The messages are left out, but their time must not pass for the program's useful work. */
void end_own_messages(void) {
    mpi_call span = {.function = FUNCTION_COUNT, .thread = this_thread(), .table = calls_table};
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
    calls_table = NULL;
    atomic_flag_clear(&ring_lock);
}

void start_tracing(xphi_table *calls, xphi_table *communicators, xphi_table *threads) {
    if (!recording) pthread_atfork(NULL, NULL, leave_to_parent);
    communicators_table = communicators;
    threads_table = threads;
    spin_gap_ticks = ticks_in(calls, SPIN_GAP_NS);
    is_paused = 0;
    threads_seen = 0;
    recording++;
    join_recording(this_thread());
    calls_table = calls;
}

void stop_tracing(void) {
    xphi_table *table = calls_table;
    if (table) end_spin(this_thread(), table);
    atomic_flag *held = lock(&ring_lock);
    calls_table = NULL;
    unlock(held);
}

void pause_tracing(void) {
    xphi_table *table = calls_table;
    if (!table) return;
    end_spin(this_thread(), table);
    paused_calls = paused_ticks = 0;
    pause_start_ticks = xphi_ticks(table);
    is_paused = 1;
}

pause_summary resume_tracing(void) {
    xphi_table *table = calls_table;
    if (!atomic_exchange(&is_paused, 0) || !table) return (pause_summary){0};
    return (pause_summary){pause_start_ticks, xphi_ticks(table), paused_calls, paused_ticks};
}
