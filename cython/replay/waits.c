/* Finds whose lateness each call really waited for, from the aligned stamps. */
#include <stdlib.h>

#include "graph.h"

/* Fruitless polls this close together belong to the wait that the next call ends. */
enum { LONGEST_POLL_GAP_NS = 20000 };

typedef struct {
    int32_t last, root;
} arrivals;

int64_t start_of_waiting(const call_graph *graph, int64_t first_row, int64_t row) {
    const call_row *rows = graph->rows;
    while (row > first_row && rows[row - 1].action == POLL && !rows[row - 1].thread &&
           rows[row].start - rows[row - 1].end <= LONGEST_POLL_GAP_NS)
        row--;
    return rows[row].start;
}

static void note_arrivals(const call_graph *graph, arrivals *meetings) {
    for (int32_t meeting = 0; meeting < graph->meeting_count; meeting++)
        meetings[meeting] = (arrivals){NO_LINK, NO_LINK};
    for (int32_t rank = 0; rank < graph->rank_count; rank++)
        for (int64_t row = graph->first_rows[rank]; row < graph->first_rows[rank + 1]; row++) {
            if (!is_meeting(graph->rows[row].action)) continue;
            arrivals *meeting = &meetings[graph->links[row]];
            if (meeting->last == NO_LINK ||
                graph->rows[row].start > graph->rows[meeting->last].start)
                meeting->last = row;
            if (graph->rows[row].peer == rank) meeting->root = row;
        }
}

static int32_t if_started_by(const call_graph *graph, int32_t row, int64_t time) {
    return row != NO_LINK && graph->rows[row].start <= time ? row : NO_LINK;
}

/* A send or a collective that ended before the other side began did not wait for it. */
static int32_t cause_of(const call_graph *graph, const arrivals *meetings, int64_t index,
                        int64_t tolerance_ns) {
    const call_row *row = &graph->rows[index];
    if (row->action == SEND) return if_started_by(graph, graph->links[index], row->end);
    if (row->action == END_SEND) return if_started_by(graph, second_link(graph, index), row->end);
    int32_t meeting = awaited_meeting(graph, index);
    if (meeting == NO_LINK) return awaited_send(graph, index);
    int32_t last = if_started_by(graph, meetings[meeting].last, row->end + tolerance_ns);
    return last != NO_LINK ? last
                           : if_started_by(graph, meetings[meeting].root, row->end + tolerance_ns);
}

static void find_rank_causes(const call_graph *graph, const arrivals *meetings, int32_t rank,
                             int64_t tolerance_ns, int32_t *causes) {
    int64_t first = graph->first_rows[rank], last = graph->first_rows[rank + 1];
    for (int64_t call = first, next; call < last; call = next) {
        next = graph->rows[call].thread ? call + 1 : end_of_call(graph, call, last);
        int32_t latest = NO_LINK;
        for (int64_t row = call; row < next; row++) {
            causes[row] = NO_LINK;
            if (graph->rows[row].thread) continue;
            int32_t cause = cause_of(graph, meetings, row, tolerance_ns);
            if (cause == NO_LINK || (first <= cause && cause < last)) continue;
            if (latest == NO_LINK || graph->rows[cause].start > graph->rows[latest].start)
                latest = cause;
        }
        if (latest != NO_LINK && graph->rows[latest].start > start_of_waiting(graph, first, call))
            causes[call] = latest;
    }
}

int find_causes(const call_graph *graph, int64_t tolerance_ns, int32_t *causes) {
    arrivals *meetings = malloc((graph->meeting_count + (size_t)1) * sizeof *meetings);
    if (!meetings) return -1;
    note_arrivals(graph, meetings);
    for (int32_t rank = 0; rank < graph->rank_count; rank++)
        find_rank_causes(graph, meetings, rank, tolerance_ns, causes);
    free(meetings);
    return 0;
}
