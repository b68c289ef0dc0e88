/* Stamps calls and writes their rows. Any thread may be here, with or without the GIL. */
#ifndef XPHI_PMPI_TRACE_H
#define XPHI_PMPI_TRACE_H

#include "shim.h"

/* Fruitless polls that follow each other this closely are a wait, and share a row. */
enum { SPIN_GAP_NS = 2000, LONGEST_SPIN_IN_GAPS = 5000 };

INTERNAL int64_t spin_gap_ticks;

/* One process of a rank is traced: the first to start MPI. Those that it starts are its helpers. */
void claim_trace(xphi_journal *journal);
int is_helper_of_traced_process(xphi_journal *journal);
/* Says in the log why the rank has no whole trace, as "reason; remedy". */
void describe_untraced(xphi_journal *journal, const char *problem);

void look_at_journal(thread_state *thread);
void count_paused_call(xphi_journal *journal, int64_t ticks);
void end_spin(thread_state *thread, xphi_table *table);
void describe_once(communicator *comm, xphi_journal *journal);
int on_plain(mpi_call *call);   /* detail: the action */
int on_inquiry(mpi_call *call); /* detail: which argument is the flag */

/* Returns NULL unless this thread's calls are being recorded. */
static inline xphi_table *calls_table(thread_state *thread) {
    xphi_journal *journal = atomic_load_explicit(&xphi_current, memory_order_acquire);
    if (UNLIKELY(journal != thread->journal ||
                 (journal && journal->header->epoch != thread->epoch)))
        look_at_journal(thread);
    return thread->calls;
}

/* Whether the call is to be written. A paused one is only added up. */
static inline int admit(mpi_call *call) {
    if (UNLIKELY(call->table && call->thread->is_paused)) {
        count_paused_call(call->table->journal, call->end_ticks - call->start_ticks);
        call->table = NULL;
    }
    return call->table != NULL;
}

static inline mpi_calls_row row_of(const mpi_call *call, const operation *what) {
    return (mpi_calls_row){
        .start_ticks = call->start_ticks, .end_ticks = call->end_ticks, .bytes = what->bytes,
        .peer = what->peer, .tag = what->tag,
        .communicator = what->comm ? what->comm->id : 0, .request = what->request,
        .function = call->function, .thread = call->thread->number,
        .action = what->action, .continues = call->rows_written > 0,
    };
}

static inline void record(mpi_call *call, const operation *what) {
    if (!admit(call)) return;
    if (UNLIKELY(call->thread->is_spinning)) end_spin(call->thread, call->table);
    if (LIKELY(what->comm) && UNLIKELY(what->comm->described_in != call->thread->recording))
        describe_once(what->comm, call->table->journal);
    mpi_calls_row row = row_of(call, what);
    xphi_append(call->table, &row);
    call->rows_written++;
}

static inline void record_action(mpi_call *call, int action) {
    record(call, &(operation){.action = action, .peer = NO_PEER});
}

/* The first poll of a spin is written at once, so that a lone one is never held back. */
static inline void record_fruitless_poll(mpi_call *call) {
    if (!admit(call)) return;
    mpi_calls_row *spin = &call->thread->spin;
    if (!call->thread->is_spinning || spin->function != call->function ||
        call->start_ticks - spin->end_ticks > spin_gap_ticks) {
        operation poll = {.action = ACTION_POLL, .peer = NO_PEER, .request = 1};
        end_spin(call->thread, call->table);
        *spin = row_of(call, &poll);
        call->thread->is_spinning = 1;
    } else {
        if (!spin->request++) spin->start_ticks = spin->end_ticks;
        spin->end_ticks = call->end_ticks;
        if (spin->end_ticks - spin->start_ticks < LONGEST_SPIN_IN_GAPS * spin_gap_ticks) return;
    }
    xphi_append(call->table, spin);
    spin->request = 0;
}

static inline void show_open_call(xphi_open_call *open_call, int function, int64_t start_ticks) {
    atomic_store_explicit(&open_call->start_ticks, start_ticks, memory_order_relaxed);
    atomic_store_explicit(&open_call->function, function + 1, memory_order_release);
}

static inline void show_no_call(xphi_open_call *open_call) {
    atomic_store_explicit(&open_call->function, 0, memory_order_relaxed);
}

/* Passes the call on between two stamps. If it fails, that is recorded. */
static inline int run_call(mpi_call *call) {
    xphi_table *table = call->table = calls_table(call->thread);
    call->thread->is_inside_mpi = 1;
    if (LIKELY(table)) {
        call->start_ticks = xphi_ticks(table->journal);
        show_open_call(call->thread->open_call, call->function, call->start_ticks);
    }
    int status = pass_on(call);
    if (LIKELY(table)) {
        show_no_call(call->thread->open_call);
        call->end_ticks = xphi_ticks(table->journal);
    }
    call->thread->is_inside_mpi = 0;
    if (UNLIKELY(status != SUCCESS)) record_action(call, ACTION_FAILED);
    return status;
}

#endif
