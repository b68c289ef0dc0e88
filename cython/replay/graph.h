/* The MPI calls of all ranks, linked to the calls that they depend on.
 *
 * After `match_messages` and `link_instances`, a row's link is, by its action:
 *   ACTION_SEND, ACTION_START_SEND                       the row that posted the matching receive
 *   ACTION_RECEIVE, ACTION_START_RECEIVE, ACTION_PROBE, ACTION_CLAIM
 *                                                        the row that sent the message
 *   ACTION_END_SEND, ACTION_END_RECEIVE, ACTION_END_COLLECTIVE
 *                                                        the row that started the request, or that
 *                                                        claimed the message
 *   ACTION_COLLECTIVE, ACTION_START_COLLECTIVE, ACTION_STARTUP
 *                                                        the instance: one collective of all ranks
 * and NO_LINK where there is none. */
#ifndef XPHI_REPLAY_GRAPH_H
#define XPHI_REPLAY_GRAPH_H

#include <stdint.h>

#include "tables/mpi.h"

enum { NO_LINK = -1, INSTANCE_SCRATCH_BYTES = 24 };

typedef struct {
    mpi_calls_row *rows;
    int32_t *links;
    const int64_t *first_rows; /* of each rank, and one past the last */
    int32_t rank_count;
    int32_t instance_count;
    int32_t reduce_function, claimed_receive_function; /* MPI_Reduce and MPI_Mrecv, or -1 */
} call_graph;

typedef struct {
    int64_t unmatched_sends, unmatched_receives, open_wildcards;
    int64_t incomplete_instances, mixed_instances;
    int64_t worst_inversion_ns; /* the most by which a receive ended before its send began */
} match_faults;

/* Disjoint sorted intervals, and the total length of those before each. */
typedef struct {
    const int64_t *starts, *ends, *lengths_before;
    int64_t count;
} interval_set;

/* pyxphi/analysis/mpi/waits.py declares the same layout. */
typedef struct {
    int64_t start, end;
    int64_t path_end; /* the critical path is on the waiting rank from `end` until then */
    int32_t awaited_rank, kind;
} wait_row;

/* Those that return an int give 0, or -1 if memory ran out. Each `instance_scratch` is zeroed, and
 * has INSTANCE_SCRATCH_BYTES for each instance. */
int match_messages(call_graph *graph, int by_request, match_faults *faults);
int link_instances(call_graph *graph, int32_t communicator_count);
void check_instances(const call_graph *graph, const int32_t *communicator_sizes,
                     void *instance_scratch, match_faults *faults);
/* Replaces the ranks' real `finishes` by ideal ones. `row_scratch` has a slot for each row. */
int replay_ideally(const call_graph *graph, const interval_set *window, const int64_t *begins,
                   int64_t *finishes, int64_t *row_scratch, void *instance_scratch,
                   int64_t *relaxed_calls);
void note_arrivals(const call_graph *graph, void *instance_scratch);
/* After `note_arrivals`. Returns how many waits the rank has, and lists them unless given NULL. */
int64_t list_waits(const call_graph *graph, const void *instance_scratch, int32_t rank,
                   int64_t tolerance_ns, wait_row *waits);

static inline int is_instance(int action) {
    return action == ACTION_COLLECTIVE || action == ACTION_START_COLLECTIVE ||
           action == ACTION_STARTUP;
}

static inline int32_t second_link(const call_graph *graph, int64_t row) {
    return graph->links[row] == NO_LINK ? NO_LINK : graph->links[graph->links[row]];
}

/* The send without which a row cannot end. */
static inline int32_t awaited_send(const call_graph *graph, int64_t row) {
    switch (graph->rows[row].action) {
        case ACTION_RECEIVE:
        case ACTION_PROBE:
        case ACTION_CLAIM: return graph->links[row];
        case ACTION_END_RECEIVE: return second_link(graph, row);
        default: return NO_LINK;
    }
}

static inline int32_t awaited_instance(const call_graph *graph, int64_t row) {
    switch (graph->rows[row].action) {
        case ACTION_COLLECTIVE:
        case ACTION_STARTUP: return graph->links[row];
        case ACTION_END_COLLECTIVE: return second_link(graph, row);
        default: return NO_LINK;
    }
}

/* One past the last row of the call that begins at `row`. Other threads' rows may lie between. */
static inline int64_t end_of_call(const call_graph *graph, int64_t row, int64_t last) {
    for (row++; row < last && (graph->rows[row].continues || graph->rows[row].thread); row++) {}
    return row;
}

#endif
