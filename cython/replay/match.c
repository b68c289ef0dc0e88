/* Pairs sends with receives, and gathers collectives into meetings, by MPI's own ordering rules:
 * between two ranks, with one communicator and tag, the nth send meets the nth posted receive. */
#include "graph.h"
#include "shims/pmpi/map.h"

/* Until the sends are known, the link of a send or receive is its channel. */
typedef struct {
    int32_t next_send, sends_end;
} channel;

typedef struct {
    call_graph *graph;
    match_faults *faults;
    int by_request;
    map channel_numbers;
    channel *channels;
    int32_t *sends;
} matcher;

static int is_send(int action) { return action == SEND || action == START_SEND; }

static int is_receive(int action) {
    return action == RECEIVE || action == START_RECEIVE || action == CLAIM || action == PROBE;
}

static uint64_t request_key(const call_row *row) {
    return (uint64_t)row->request << 1 | (row->action == START_SEND || row->action == END_SEND);
}

static int can_end(int start, int end) {
    return end == END_SEND         ? start == START_SEND
           : end == END_COLLECTIVE ? start == START_COLLECTIVE
                                   : start == START_RECEIVE || start == CLAIM;
}

static void end_request(call_graph *graph, int64_t index, int64_t start_index) {
    call_row *row = &graph->rows[index];
    if (start_index < 0 || !can_end(graph->rows[start_index].action, row->action)) {
        /* It was started before the recording, or during a pause. */
        row->action = row->action == END_RECEIVE ? RECEIVE : NOTHING;
        return;
    }
    call_row *start = &graph->rows[start_index];
    graph->links[index] = start_index;
    if (row->action == END_RECEIVE) {
        start->peer = row->peer;
        start->tag = row->tag;
    }
}

static int link_request(call_graph *graph, map *open, int64_t index) {
    call_row *row = &graph->rows[index];
    uint64_t key = request_key(row), start;
    switch (row->action) {
        case START_RECEIVE:
            /* MPI_Imrecv: its end will find the claim. */
            if ((start = map_get(open, key)) && graph->rows[start - 1].action == CLAIM) {
                row->action = NOTHING;
                return 0;
            }
            /* fall through */
        case START_SEND:
        case START_COLLECTIVE:
        case CLAIM: return map_put(open, key, index + 1) ? 0 : -1;
        case RECEIVE:
            if (!row->request || !map_get(open, key)) return 0;
            row->action = END_RECEIVE;
            /* fall through */
        case END_RECEIVE:
        case END_SEND:
        case END_COLLECTIVE: end_request(graph, index, (int64_t)map_take(open, key) - 1); return 0;
        case CANCELLED:
            if ((start = map_take(open, key)) || (start = map_take(open, key | 1)))
                graph->rows[start - 1].action = CANCELLED;
            return 0;
        default: return 0;
    }
}

static int link_requests(call_graph *graph) {
    int status = 0;
    for (int32_t rank = 0; rank < graph->rank_count && !status; rank++) {
        map open = {0};
        for (int64_t row = graph->first_rows[rank]; row < graph->first_rows[rank + 1]; row++) {
            graph->links[row] = NO_LINK;
            if ((status = link_request(graph, &open, row))) break;
        }
        map_clear(&open);
    }
    return status;
}

static int number_channel(matcher *state, int32_t rank, int64_t index) {
    const call_row *row = &state->graph->rows[index];
    if (row->peer < 0 || (row->tag == ANY_TAG && !state->by_request)) {
        state->faults->open_wildcards += row->peer != OUTSIDE_PEER;
        return 0;
    }
    uint64_t sender = is_send(row->action) ? rank : row->peer;
    uint64_t receiver = is_send(row->action) ? row->peer : rank;
    uint64_t context = (uint64_t)row->communicator << 32 | (uint32_t)row->tag;
    uint64_t key = state->by_request ? row->request : combine(sender << 32 | receiver, context);
    map *numbers = &state->channel_numbers;
    uint64_t number = map_get(numbers, key);
    if (!number && !map_put(numbers, key, number = numbers->count + 1)) return -1;
    state->graph->links[index] = number - 1;
    return 0;
}

static int number_channels(matcher *state) {
    const call_graph *graph = state->graph;
    for (int32_t rank = 0; rank < graph->rank_count; rank++)
        for (int64_t row = graph->first_rows[rank]; row < graph->first_rows[rank + 1]; row++) {
            int action = graph->rows[row].action;
            if ((is_send(action) || is_receive(action)) && number_channel(state, rank, row))
                return -1;
        }
    return 0;
}

/* A counting sort of the sends by channel. */
static int queue_sends(matcher *state, int64_t row_count) {
    call_graph *graph = state->graph;
    size_t channel_count = state->channel_numbers.count;
    int32_t send_count = 0;
    map_clear(&state->channel_numbers);
    if (!(state->channels = calloc(channel_count + 1, sizeof(channel)))) return -1;
    for (int64_t row = 0; row < row_count; row++)
        if (is_send(graph->rows[row].action) && graph->links[row] != NO_LINK)
            state->channels[graph->links[row]].sends_end++;
    for (size_t number = 0; number < channel_count; number++) {
        int32_t count = state->channels[number].sends_end;
        state->channels[number] = (channel){send_count, send_count};
        send_count += count;
    }
    if (!(state->sends = malloc((send_count + (size_t)1) * sizeof(int32_t)))) return -1;
    for (int64_t row = 0; row < row_count; row++)
        if (is_send(graph->rows[row].action) && graph->links[row] != NO_LINK) {
            state->sends[state->channels[graph->links[row]].sends_end++] = row;
            graph->links[row] = NO_LINK;
        }
    state->faults->unmatched_sends = send_count;
    return 0;
}

static void take_send(matcher *state, int64_t row) {
    call_graph *graph = state->graph;
    channel *queue = &state->channels[graph->links[row]];
    int32_t send = queue->next_send < queue->sends_end ? state->sends[queue->next_send] : NO_LINK;
    graph->links[row] = send;
    if (send == NO_LINK || graph->rows[row].action == PROBE) return;
    queue->next_send++;
    graph->links[send] = row;
    state->faults->unmatched_sends--;
}

static void check_receive(matcher *state, int64_t index) {
    call_graph *graph = state->graph;
    const call_row *row = &graph->rows[index];
    int32_t send = awaited_send(graph, index), start = graph->links[index];
    if (send == NO_LINK) {
        state->faults->unmatched_receives += row->peer >= 0;
        return;
    }
    if (graph->rows[send].start - row->end > state->faults->worst_inversion_ns)
        state->faults->worst_inversion_ns = graph->rows[send].start - row->end;
    /* After a matched probe, it is MPI_Mrecv that lets a rendezvous go on. */
    if (row->action == END_RECEIVE && graph->rows[start].action == CLAIM &&
        graph->rows[index].function == graph->claimed_receive_function)
        graph->links[send] = index;
}

static void link_receives(matcher *state, int64_t row_count) {
    call_graph *graph = state->graph;
    for (int64_t row = 0; row < row_count; row++) {
        int action = graph->rows[row].action;
        if (is_receive(action) && graph->links[row] != NO_LINK) take_send(state, row);
        if (action == RECEIVE || action == END_RECEIVE) check_receive(state, row);
    }
}

static int32_t meeting_place(const call_row *row) {
    return row->action == STARTUP ? 0 : row->communicator;
}

/* Links each collective to its place in its communicator's order; `counts` become the longest. */
static void count_meetings(call_graph *graph, int32_t *counts, int32_t *seen, int32_t *seen_by) {
    for (int32_t rank = 0; rank < graph->rank_count; rank++)
        for (int64_t row = graph->first_rows[rank]; row < graph->first_rows[rank + 1]; row++) {
            if (!is_meeting(graph->rows[row].action)) continue;
            int32_t place = meeting_place(&graph->rows[row]);
            if (seen_by[place] != rank) seen[place] = 0;
            seen_by[place] = rank;
            graph->links[row] = seen[place]++;
            if (seen[place] > counts[place]) counts[place] = seen[place];
        }
}

static int check_meetings(call_graph *graph, const int32_t *firsts, const int32_t *sizes,
                          match_faults *faults) {
    struct {
        int32_t arrived, kind;
    } *meetings = calloc(graph->meeting_count + 1, sizeof *meetings);
    if (!meetings) return -1;
    for (int64_t index = 0; index < graph->first_rows[graph->rank_count]; index++) {
        const call_row *row = &graph->rows[index];
        if (!is_meeting(row->action)) continue;
        int32_t meeting = graph->links[index] += firsts[meeting_place(row)];
        if (row->action == STARTUP) continue;
        /* MPI_Start and MPI_Startall may start the same collective. */
        int32_t kind = row->action == COLLECTIVE ? row->function : -1;
        if (!meetings[meeting].arrived++) {
            meetings[meeting].kind = kind;
            faults->incomplete_meetings++;
        }
        faults->mixed_meetings += meetings[meeting].kind != kind;
        faults->incomplete_meetings -= meetings[meeting].arrived == sizes[row->communicator];
    }
    free(meetings);
    return 0;
}

static int link_meetings(call_graph *graph, const int32_t *sizes, int32_t count,
                         match_faults *faults) {
    int32_t *firsts = calloc(3 * (size_t)count, sizeof(int32_t));
    if (!firsts) return -1;
    count_meetings(graph, firsts, firsts + count, firsts + 2 * count);
    graph->meeting_count = 0;
    for (int32_t place = 0; place < count; place++) {
        int32_t meetings = firsts[place];
        firsts[place] = graph->meeting_count;
        graph->meeting_count += meetings;
    }
    int status = check_meetings(graph, firsts, sizes, faults);
    free(firsts);
    return status;
}

int match_calls(call_graph *graph, const int32_t *communicator_sizes, int32_t communicator_count,
                int by_request, match_faults *faults) {
    matcher state = {.graph = graph, .faults = faults, .by_request = by_request};
    int64_t row_count = graph->first_rows[graph->rank_count];
    *faults = (match_faults){0};
    int failed = link_requests(graph) || number_channels(&state) || queue_sends(&state, row_count);
    if (!failed) link_receives(&state, row_count);
    map_clear(&state.channel_numbers);
    free(state.channels);
    free(state.sends);
    return failed ? -1 : link_meetings(graph, communicator_sizes, communicator_count, faults);
}
