/* Stamps calls and writes their rows. Any thread may be here, with or without the GIL. */
#ifndef XPHI_PMPI_TRACE_H
#define XPHI_PMPI_TRACE_H

#include "recorder/ring.h"
#include "shim.h"

/* Fruitless polls that follow each other this closely are a wait, and share a row. */
enum { SPIN_GAP_NS = 2000, LONGEST_SPIN_IN_GAPS = 5000 };
enum { ROWS_AHEAD = 8 };

/* What every call reads, in one cache line. */
typedef struct {
    _Alignas(64) _Atomic(xphi_table *) calls_table;
    xphi_ring_cursor cursor;
    int64_t spin_gap_ticks;
    _Atomic uint32_t recording;
    _Atomic uint32_t epoch; /* changes when a recording starts or pauses */
    int ticks_are_cycles;
    atomic_flag ring_lock; /* makes its holder the sole producer, for less than the table's mutex */
} trace_state;

INTERNAL trace_state trace;

/* Whether the thread's calls are to be written. A paused one, of `ticks`, is only added up. */
int admit_anew(thread_state *thread, int64_t ticks);
void *find_room(xphi_table *table);
void end_spin(thread_state *thread, xphi_table *table);
void describe_once(communicator *comm);
int on_plain(mpi_call *call);   /* detail: the action */
int on_inquiry(mpi_call *call); /* detail: which argument is the flag */

/* Otherwise the next atomic instruction, which is never far in MPI, waits for the row's line. */
static inline void prefetch_for_writing(const void *address) {
#if defined(__x86_64__)
    __asm__("prefetchw (%0)" : : "r"(address)); /* the built-in only reads, in a portable build */
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline void write_row(xphi_table *table, call_row row) {
    atomic_flag *held = lock(&trace.ring_lock);
    /* The recording may have ended while this thread was inside MPI. */
    if (LIKELY(table == trace.calls_table)) {
        call_row *place = (call_row *)trace.cursor.next;
        if (LIKELY(trace.cursor.next != trace.cursor.end) || (place = find_room(table))) {
            prefetch_for_writing(place + ROWS_AHEAD);
            *place = row;
            xphi_cursor_commit(&trace.cursor, sizeof row);
        }
    }
    unlock(held);
}

/* Whether the call is to be written. */
static inline int admit(mpi_call *call) {
    if (UNLIKELY(!call->table)) return 0;
    if (LIKELY(call->thread->admitted_in == trace.epoch)) return 1;
    if (!admit_anew(call->thread, call->end_ticks - call->start_ticks)) call->table = NULL;
    return call->table != NULL;
}

static inline call_row row_of(const mpi_call *call, const operation *what) {
    return (call_row){
        .start = call->start_ticks, .end = call->end_ticks, .bytes = what->bytes,
        .peer = what->peer, .tag = what->tag,
        .communicator = what->comm ? what->comm->id : 0, .request = what->request,
        .function = call->function, .thread = call->thread->number,
        .action = what->action, .continues = call->rows_written > 0,
    };
}

static inline void record(mpi_call *call, const operation *what) {
    if (!admit(call)) return;
    if (UNLIKELY(call->thread->is_spinning)) end_spin(call->thread, call->table);
    if (LIKELY(what->comm) && UNLIKELY(what->comm->described_in != trace.recording))
        describe_once(what->comm);
    write_row(call->table, row_of(call, what));
    call->rows_written++;
}

static inline void record_action(mpi_call *call, int action) {
    record(call, &(operation){.action = action, .peer = NO_PEER});
}

/* The first poll of a spin is written at once, so that a lone one is never held back. */
static inline void record_fruitless_poll(mpi_call *call) {
    if (!admit(call)) return;
    call_row *spin = &call->thread->spin;
    if (!call->thread->is_spinning || spin->function != call->function ||
        call->start_ticks - spin->end > trace.spin_gap_ticks) {
        operation poll = {.action = POLL, .peer = NO_PEER, .request = 1};
        end_spin(call->thread, call->table);
        *spin = row_of(call, &poll);
        call->thread->is_spinning = 1;
    } else {
        if (!spin->request++) spin->start = spin->end;
        spin->end = call->end_ticks;
        if (spin->end - spin->start < LONGEST_SPIN_IN_GAPS * trace.spin_gap_ticks) return;
    }
    write_row(call->table, *spin);
    spin->request = 0;
}

/* Passes the call on between two stamps. If it fails, that is recorded. */
static inline int run_call(mpi_call *call) {
    xphi_table *table = call->table = trace.calls_table;
    call->thread->is_inside_mpi = 1;
    if (LIKELY(table)) call->start_ticks = xphi_read_ticks(trace.ticks_are_cycles);
    int status = pass_on(call);
    if (LIKELY(table)) call->end_ticks = xphi_read_ticks(trace.ticks_are_cycles);
    call->thread->is_inside_mpi = 0;
    if (UNLIKELY(status != SUCCESS)) record_action(call, FAILED);
    return status;
}

#endif
