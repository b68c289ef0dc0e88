#include "open_calls.h"

#include "ring.h"
#include "tables/mpi.h"

static const char NAME[] = "open MPI calls";

xphi_open_calls *xphi_open_calls_of(xphi_journal *journal) {
    return xphi_shared(journal, NAME, &(xphi_open_calls){0}, sizeof(xphi_open_calls));
}

xphi_open_call *xphi_claim_open_call(xphi_journal *journal, unsigned thread) {
    xphi_open_calls *calls = thread < XPHI_MOST_MPI_THREADS ? xphi_open_calls_of(journal) : NULL;
    if (!calls) return NULL;
    calls->threads[thread].tid = xphi_own_tid();
    for (int count = calls->count; count <= (int)thread;)
        if (atomic_compare_exchange_weak(&calls->count, &count, (int)thread + 1)) break;
    return &calls->threads[thread];
}

uint32_t xphi_function_of_thread(const xphi_open_calls *calls, pid_t tid) {
    for (int thread = calls ? calls->count : 0; thread--;)
        if (calls->threads[thread].tid == tid) return calls->threads[thread].function;
    return 0;
}

void xphi_write_open_calls(xphi_journal *journal) {
    xphi_open_calls *calls = xphi_shared(journal, NAME, NULL, 0);
    for (int thread = 0; calls && thread < calls->count; thread++) {
        xphi_open_call *call = &calls->threads[thread];
        int64_t start_ticks = call->start_ticks;
        uint32_t function = call->function;
        int is_new = start_ticks != call->written_start_ticks && start_ticks == call->start_ticks;
        if (!function || !is_new || journal->header->is_paused) continue;
        call->written_start_ticks = start_ticks;
        xphi_append(xphi_table_named(journal, TABLE_MPI_OPEN_CALLS),
                    &(mpi_open_calls_row){start_ticks, (uint16_t)(function - 1), (uint16_t)thread});
    }
}
