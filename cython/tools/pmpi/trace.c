/* The life of a trace, and the rare steps of writing it. */
#include "trace.h"

#include <unistd.h>

#include "control.h"
#include "core/lanes.h"
#include "core/notes.h"

enum { CALIBRATION_NS = 20000 };

_Thread_local thread_state own_state;
int64_t spin_gap_ticks;
static _Atomic(xphi_journal *) claimed_journal;
static _Atomic uint32_t threads_seen;
static pid_t claiming_thread;

static int64_t ticks_in(const xphi_journal *journal, int64_t span_ns) {
    int64_t start_ns = xphi_monotonic_ns(), start_ticks = xphi_ticks(journal), elapsed_ns;
    do elapsed_ns = xphi_monotonic_ns() - start_ns;
    while (elapsed_ns < CALIBRATION_NS);
    return (xphi_ticks(journal) - start_ticks) * span_ns / elapsed_ns;
}

void describe_untraced(xphi_journal *journal, const char *problem) {
    *xphi_number(journal, "MPI is untraced") = 1;
    xphi_describe(journal, MPI_GROUP, "unavailable", problem);
    xphi_note(journal, "[\"attributes\", \"%s\", {\"may_be_unseen\": true}]", MPI_GROUP);
}

static _Atomic int64_t *traced_process(xphi_journal *journal) {
    return xphi_number(journal, "MPI process");
}

int is_helper_of_traced_process(xphi_journal *journal) {
    pid_t traced = (pid_t)*traced_process(journal);
    return traced && traced != getpid() && xphi_is_alive(traced);
}

void claim_trace(xphi_journal *journal) {
    static atomic_flag claim_lock = ATOMIC_FLAG_INIT;
    int64_t nobody = 0;
    if (claimed_journal == journal || !xphi_table_named(journal, TABLE_MPI_CALLS)) return;
    lock(&claim_lock);
    if (atomic_compare_exchange_strong(traced_process(journal), &nobody, getpid())) {
        spin_gap_ticks = ticks_in(journal, SPIN_GAP_NS);
        claiming_thread = xphi_own_tid();
        threads_seen = 0;
        claimed_journal = journal;
        journal->header->epoch++;
        if (!*xphi_number(journal, "MPI is untraced"))
            xphi_describe(journal, MPI_GROUP, "unavailable", "");
    } else if (claimed_journal != journal && !is_helper_of_traced_process(journal)) {
        describe_untraced(journal, "a rank ran more than one MPI program; record each by itself");
    }
    unlock(&claim_lock);
}

static void join_recording(thread_state *thread, xphi_journal *journal) {
    const xphi_lane *lane = xphi_thread_lane;
    /* Thread 0 has started the recording or, in a guest, MPI. */
    int is_first = journal->is_host ? lane && lane->journal == journal && !lane->number
                                    : xphi_own_tid() == claiming_thread;
    uint32_t number = is_first ? 0 : ++threads_seen;
    thread->recording = journal->serial;
    thread->number = number < UINT16_MAX ? number : UINT16_MAX;
    thread->spin = (mpi_calls_row){0};
    thread->is_spinning = 0;
    static xphi_open_call unseen;
    xphi_open_call *open_call = xphi_claim_open_call(journal, number);
    thread->open_call = open_call ? open_call : &unseen;
    xphi_append(xphi_table_named(journal, TABLE_MPI_THREADS),
                &(mpi_threads_row){thread->number, (uint32_t)xphi_own_tid()});
}

void look_at_journal(thread_state *thread) {
    xphi_journal *journal = thread->journal = xphi_current;
    thread->calls = NULL;
    if (!journal) return;
    thread->epoch = journal->header->epoch; /* first, so that a later change is seen next time */
    if (!journal->header->is_open) return;
    /* A host may have started MPI before the recording. */
    if (journal->is_host) claim_trace(journal);
    if (claimed_journal != journal) return;
    if (thread->recording != journal->serial) join_recording(thread, journal);
    thread->calls = xphi_table_named(journal, TABLE_MPI_CALLS);
    if ((thread->is_paused = journal->header->is_paused)) end_spin(thread, thread->calls);
}

void count_paused_call(xphi_journal *journal, int64_t ticks) {
    ++*xphi_number(journal, "paused MPI calls");
    *xphi_number(journal, "paused MPI ticks") += ticks;
}

void end_spin(thread_state *thread, xphi_table *table) {
    if (thread->spin.request) xphi_append(table, &thread->spin);
    thread->spin.request = 0;
    thread->is_spinning = 0;
}

void xphi_mpi_flush(void) {
    thread_state *thread = this_thread();
    if (thread->journal == xphi_current) end_spin(thread, thread->calls);
}

static void describe_group(xphi_table *table, const communicator *comm, const group *members) {
    const int *ranks = members->world_ranks;
    for (int first = 0, count; first < members->size; first += count) {
        int stride = first + 1 < members->size ? ranks[first + 1] - ranks[first] : 1;
        for (count = 1; first + count < members->size; count++)
            if (ranks[first + count] != ranks[first] + count * stride) break;
        xphi_append(table, &(mpi_communicators_row){comm->key, comm->id, ranks[first], stride,
                                                    count, members != comm->local});
    }
}

void describe_once(communicator *comm, xphi_journal *journal) {
    if (atomic_exchange(&comm->described_in, journal->serial) == journal->serial) return;
    xphi_table *table = xphi_table_named(journal, TABLE_MPI_COMMUNICATORS);
    describe_group(table, comm, comm->local);
    if (comm->peers != comm->local) describe_group(table, comm, comm->peers);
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
        record_action(call, ACTION_NOTHING);
    else
        record_fruitless_poll(call);
    return status;
}

void xphi_mpi_begin_own_messages(void) {
    thread_state *thread = this_thread();
    if (thread->own_depth++) return;
    xphi_table *table = calls_table(thread);
    thread->own_start_ticks = table ? xphi_ticks(table->journal) : 0;
    if (table) show_open_call(thread->open_call, FUNCTION_COUNT, thread->own_start_ticks);
}

/* The messages are left out, but their time must not pass for the program's useful work. */
void xphi_mpi_end_own_messages(void) {
    mpi_call span = {.function = FUNCTION_COUNT, .thread = this_thread()};
    if (--span.thread->own_depth || !span.thread->own_start_ticks) return;
    show_no_call(span.thread->open_call);
    if (!(span.table = calls_table(span.thread))) return;
    span.start_ticks = span.thread->own_start_ticks;
    span.end_ticks = xphi_ticks(span.table->journal);
    record_action(&span, ACTION_OWN);
}
