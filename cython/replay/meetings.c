/* Gathers collectives into meetings: the nth on a communicator meets the nth of every other rank. */
#include <stdlib.h>

#include "graph.h"

typedef struct {
    int32_t first_meeting, meeting_count;
    int32_t counting_rank, seen; /* the rank that was last met here, and its collectives so far */
} series;

typedef struct {
    int32_t arrived, kind;
} attendance;

_Static_assert(sizeof(attendance) <= MEETING_SCRATCH_BYTES, "the scratch is too small");

static int32_t series_of(const call_row *row) {
    return row->action == STARTUP ? 0 : row->communicator;
}

/* Links each collective to its place in its series. */
static void count_meetings(call_graph *graph, series *all) {
    for (int32_t rank = 0; rank < graph->rank_count; rank++)
        for (int64_t row = graph->first_rows[rank]; row < graph->first_rows[rank + 1]; row++) {
            if (!is_meeting(graph->rows[row].action)) continue;
            series *own = &all[series_of(&graph->rows[row])];
            if (own->counting_rank != rank) own->seen = 0;
            own->counting_rank = rank;
            graph->links[row] = own->seen++;
            if (own->seen > own->meeting_count) own->meeting_count = own->seen;
        }
}

int link_meetings(call_graph *graph, int32_t communicator_count) {
    series *all = calloc(communicator_count, sizeof *all);
    if (!all) return -1;
    count_meetings(graph, all);
    graph->meeting_count = 0;
    for (series *each = all; each < all + communicator_count; each++) {
        each->first_meeting = graph->meeting_count;
        graph->meeting_count += each->meeting_count;
    }
    for (int64_t row = 0; row < graph->first_rows[graph->rank_count]; row++) {
        if (is_meeting(graph->rows[row].action))
            graph->links[row] += all[series_of(&graph->rows[row])].first_meeting;
    }
    free(all);
    return 0;
}

void check_meetings(const call_graph *graph, const int32_t *communicator_sizes,
                    void *meeting_scratch, match_faults *faults) {
    for (int64_t index = 0; index < graph->first_rows[graph->rank_count]; index++) {
        const call_row *row = &graph->rows[index];
        if (!is_meeting(row->action) || row->action == STARTUP) continue;
        attendance *meeting = (attendance *)meeting_scratch + graph->links[index];
        /* MPI_Start and MPI_Startall may start the same collective. */
        int32_t kind = row->action == COLLECTIVE ? row->function : -1;
        if (!meeting->arrived++) {
            meeting->kind = kind;
            faults->incomplete_meetings++;
        }
        faults->mixed_meetings += meeting->kind != kind;
        faults->incomplete_meetings -= meeting->arrived == communicator_sizes[row->communicator];
    }
}
