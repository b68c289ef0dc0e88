/* Finds whose lateness each call really waited for, from the aligned stamps. */
#include "graph.h"

/* Fruitless polls this close together belong to the wait that the next call ends. */
enum { LONGEST_POLL_GAP_NS = 20000 };

enum { LATE_SENDER, LATE_RECEIVER, LATE_FOR_COLLECTIVE };

typedef struct {
    int64_t last_start, root_start; /* here, so that no other rank's rows need be looked up */
    int32_t last, root;
} arrivals;

_Static_assert(sizeof(arrivals) <= INSTANCE_SCRATCH_BYTES, "the scratch is too small");

typedef struct {
    int64_t start;
    int32_t row, kind;
} cause;

static const cause NO_CAUSE = {INT64_MIN, NO_LINK, 0};

static int64_t start_of_waiting(const call_graph *graph, int64_t first_row, int64_t row) {
    const mpi_calls_row *rows = graph->rows;
    while (row > first_row && rows[row - 1].action == ACTION_POLL && !rows[row - 1].thread &&
           rows[row].start_ns - rows[row - 1].end_ns <= LONGEST_POLL_GAP_NS)
        row--;
    return rows[row].start_ns;
}

void note_arrivals(const call_graph *graph, void *instance_scratch) {
    arrivals *instances = instance_scratch;
    for (int32_t instance = 0; instance < graph->instance_count; instance++) {
        instances[instance] = (arrivals){INT64_MIN, INT64_MIN, NO_LINK, NO_LINK};
    }
    for (int32_t rank = 0; rank < graph->rank_count; rank++)
        for (int64_t index = graph->first_rows[rank]; index < graph->first_rows[rank + 1];
             index++) {
            const mpi_calls_row *row = &graph->rows[index];
            if (!is_instance(row->action)) continue;
            arrivals *instance = &instances[graph->links[index]];
            if (row->start_ns > instance->last_start)
                instance->last = index, instance->last_start = row->start_ns;
            if (row->peer == rank) instance->root = index, instance->root_start = row->start_ns;
        }
}

static cause partner(const call_graph *graph, int32_t row, int32_t kind) {
    return row == NO_LINK ? NO_CAUSE : (cause){graph->rows[row].start_ns, row, kind};
}

/* A send or a collective that ended before the other side began did not wait for it. */
static cause cause_of(const call_graph *graph, const arrivals *instances, int64_t index,
                      int64_t tolerance_ns) {
    const mpi_calls_row *row = &graph->rows[index];
    if (row->action == ACTION_SEND || row->action == ACTION_END_SEND) {
        int32_t post = row->action == ACTION_SEND ? graph->links[index] : second_link(graph, index);
        cause receiver = partner(graph, post, LATE_RECEIVER);
        return receiver.start <= row->end_ns ? receiver : NO_CAUSE;
    }
    int32_t number = awaited_instance(graph, index);
    if (number == NO_LINK) return partner(graph, awaited_send(graph, index), LATE_SENDER);
    const arrivals *instance = &instances[number];
    if (instance->last_start <= row->end_ns + tolerance_ns)
        return (cause){instance->last_start, instance->last, LATE_FOR_COLLECTIVE};
    if (instance->root_start <= row->end_ns + tolerance_ns)
        return (cause){instance->root_start, instance->root, LATE_FOR_COLLECTIVE};
    return NO_CAUSE;
}

static int32_t rank_of(const call_graph *graph, int32_t row) {
    int32_t low = 0, high = graph->rank_count;
    while (high - low > 1) {
        int32_t middle = (low + high) / 2;
        *(graph->first_rows[middle] <= row ? &low : &high) = middle;
    }
    return low;
}

int64_t list_waits(const call_graph *graph, const void *instance_scratch, int32_t rank,
                   int64_t tolerance_ns, wait_row *waits) {
    int64_t first = graph->first_rows[rank], last = graph->first_rows[rank + 1], count = 0;
    for (int64_t call = first, next; call < last; call = next) {
        next = graph->rows[call].thread ? call + 1 : end_of_call(graph, call, last);
        cause latest = NO_CAUSE;
        for (int64_t row = call; row < next; row++) {
            if (graph->rows[row].thread) continue;
            cause own = cause_of(graph, instance_scratch, row, tolerance_ns);
            /* Where a partner's one call both sends and receives, it is the sender that is late. */
            int is_later = own.start > latest.start ||
                           (own.start == latest.start && own.kind == LATE_SENDER);
            if (is_later && (own.row < first || own.row >= last)) latest = own;
        }
        if (latest.row == NO_LINK) continue;
        int64_t start = start_of_waiting(graph, first, call), end = graph->rows[call].end_ns;
        if (latest.start <= start) continue;
        if (latest.start < end) end = latest.start;
        if (waits)
            waits[count] = (wait_row){start, end, end, rank_of(graph, latest.row), latest.kind};
        count++;
    }
    return count;
}
