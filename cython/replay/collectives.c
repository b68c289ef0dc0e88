/* Gathers collectives into instances: the nth on a communicator meets the nth of every other
 * rank. */
#include <stdlib.h>

#include "graph.h"

typedef struct {
    int32_t first_instance, instance_count;
    int32_t counting_rank, seen; /* the rank that was last met here, and its collectives so far */
} series;

typedef struct {
    int32_t arrived, kind;
} participants;

_Static_assert(sizeof(participants) <= INSTANCE_SCRATCH_BYTES, "the scratch is too small");

static int32_t series_of(const mpi_calls_row *row) {
    return row->action == ACTION_STARTUP ? 0 : row->communicator;
}

/* Links each collective to its place in its series. */
static void count_instances(call_graph *graph, series *all) {
    for (int32_t rank = 0; rank < graph->rank_count; rank++)
        for (int64_t row = graph->first_rows[rank]; row < graph->first_rows[rank + 1]; row++) {
            if (!is_instance(graph->rows[row].action)) continue;
            series *own = &all[series_of(&graph->rows[row])];
            if (own->counting_rank != rank) own->seen = 0;
            own->counting_rank = rank;
            graph->links[row] = own->seen++;
            if (own->seen > own->instance_count) own->instance_count = own->seen;
        }
}

int link_instances(call_graph *graph, int32_t communicator_count) {
    series *all = calloc(communicator_count, sizeof *all);
    if (!all) return -1;
    count_instances(graph, all);
    graph->instance_count = 0;
    for (series *each = all; each < all + communicator_count; each++) {
        each->first_instance = graph->instance_count;
        graph->instance_count += each->instance_count;
    }
    for (int64_t row = 0; row < graph->first_rows[graph->rank_count]; row++) {
        if (is_instance(graph->rows[row].action))
            graph->links[row] += all[series_of(&graph->rows[row])].first_instance;
    }
    free(all);
    return 0;
}

void check_instances(const call_graph *graph, const int32_t *communicator_sizes,
                     void *instance_scratch, match_faults *faults) {
    for (int64_t index = 0; index < graph->first_rows[graph->rank_count]; index++) {
        const mpi_calls_row *row = &graph->rows[index];
        if (!is_instance(row->action) || row->action == ACTION_STARTUP) continue;
        participants *instance = (participants *)instance_scratch + graph->links[index];
        /* MPI_Start and MPI_Startall may start the same collective. */
        int32_t kind = row->action == ACTION_COLLECTIVE ? row->function : -1;
        if (!instance->arrived++) {
            instance->kind = kind;
            faults->incomplete_instances++;
        }
        faults->mixed_instances += instance->kind != kind;
        faults->incomplete_instances -= instance->arrived == communicator_sizes[row->communicator];
    }
}
