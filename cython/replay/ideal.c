/* Replays the calls of each rank's first thread on a network without latency or transfer time.
 *
 * Time is measured along the window, so what lies outside it takes none. A rank runs until it needs
 * a call that has not been reached, and is woken when it is. */
#include <stdlib.h>

#include "graph.h"

enum { RENDEZVOUS_BYTES = 32768, NOBODY = -1 };

typedef struct {
    int64_t row, call_end_row, checked_row; /* the call it is in; `call_end_row` is 0 between two */
    int64_t now;                            /* on the ideal network */
    int64_t real_now;                       /* the same point of its program, along the window */
    int64_t interval;
    int64_t *waits_in; /* the head of the list of sleepers that it is in */
    int32_t next_sleeper;
    int has_finished;
} rank_state;

typedef struct {
    int64_t latest_arrival, sleepers;
    int32_t missing;
} instance_state;

_Static_assert(sizeof(instance_state) <= INSTANCE_SCRATCH_BYTES, "the scratch is too small");

typedef struct {
    const call_graph *graph;
    const interval_set *window;
    /* When each row's call starts. Until that is known it heads a list of sleepers, and is < 0. */
    int64_t *starts;
    int64_t *finishes;
    rank_state *ranks;
    instance_state *instances;
    int32_t *runnable, runnable_count;
} replay;

static int64_t list_headed_by(int32_t rank) { return -2 - (int64_t)rank; }
static int32_t head_of(int64_t list) { return -2 - list; }
static int64_t later(int64_t first, int64_t second) { return first > second ? first : second; }

static int64_t along_window(const interval_set *window, rank_state *rank, int64_t time) {
    if (!window->count) return 0;
    while (rank->interval + 1 < window->count && window->starts[rank->interval + 1] <= time)
        rank->interval++;
    int64_t start = window->starts[rank->interval], end = window->ends[rank->interval];
    return window->lengths_before[rank->interval] + later(0, (time < end ? time : end) - start);
}

/* Moves a rank's program on to a real time, and returns how far that is along the window. */
static int64_t advance(const replay *state, rank_state *rank, int64_t time) {
    int64_t length = later(0, along_window(state->window, rank, time) - rank->real_now);
    rank->real_now += length;
    return length;
}

static void wake(replay *state, int64_t sleepers) {
    for (int32_t rank = head_of(sleepers); rank != NOBODY; rank = state->ranks[rank].next_sleeper) {
        state->ranks[rank].waits_in = NULL;
        state->runnable[state->runnable_count++] = rank;
    }
}

static void sleep_in(replay *state, int32_t number, int64_t *sleepers) {
    state->ranks[number].next_sleeper = head_of(*sleepers);
    state->ranks[number].waits_in = sleepers;
    *sleepers = list_headed_by(number);
}

static void finish_before(replay *state, int32_t number, int64_t time) {
    rank_state *rank = &state->ranks[number];
    if (rank->has_finished || time < state->finishes[number]) return;
    rank->now += advance(state, rank, state->finishes[number]);
    rank->has_finished = 1;
    state->finishes[number] = rank->now;
}

static void enter_call(replay *state, int32_t number) {
    const call_graph *graph = state->graph;
    rank_state *rank = &state->ranks[number];
    finish_before(state, number, graph->rows[rank->row].start_ns);
    rank->now += advance(state, rank, graph->rows[rank->row].start_ns);
    rank->checked_row = rank->row;
    rank->call_end_row = end_of_call(graph, rank->row, graph->first_rows[number + 1]);
    for (int64_t row = rank->row; row < rank->call_end_row; row++) {
        if (graph->rows[row].thread) continue;
        wake(state, state->starts[row]);
        state->starts[row] = rank->now;
        if (!is_instance(graph->rows[row].action)) continue;
        instance_state *instance = &state->instances[graph->links[row]];
        instance->latest_arrival = later(instance->latest_arrival, rank->now);
        if (!--instance->missing) wake(state, instance->sleepers);
    }
}

/* Returns 0 if the rank has to sleep first. */
static int await_row(replay *state, int32_t number, int64_t index) {
    const call_graph *graph = state->graph;
    const mpi_calls_row *row = &graph->rows[index];
    rank_state *rank = &state->ranks[number];
    if (row->thread) return 1;
    int is_rendezvous = row->action == ACTION_SEND && row->bytes >= RENDEZVOUS_BYTES;
    int32_t other = is_rendezvous ? graph->links[index] : awaited_send(graph, index);
    int32_t instance_number = awaited_instance(graph, index);
    if (other != NO_LINK) {
        if (state->starts[other] < 0) return sleep_in(state, number, &state->starts[other]), 0;
        rank->now = later(rank->now, state->starts[other]);
    } else if (instance_number != NO_LINK) {
        instance_state *instance = &state->instances[instance_number];
        if (row->function == graph->reduce_function && row->peer != number) return 1;
        rank->now = later(rank->now, instance->latest_arrival);
        if (instance->missing) return sleep_in(state, number, &instance->sleepers), 0;
    }
    return 1;
}

static void run_rank(replay *state, int32_t number) {
    const call_graph *graph = state->graph;
    rank_state *rank = &state->ranks[number];
    while (rank->row < graph->first_rows[number + 1]) {
        if (graph->rows[rank->row].thread) {
            rank->row++;
            continue;
        }
        if (!rank->call_end_row) enter_call(state, number);
        for (; rank->checked_row < rank->call_end_row; rank->checked_row++)
            if (!await_row(state, number, rank->checked_row)) return;
        int64_t real_length = advance(state, rank, graph->rows[rank->row].end_ns);
        if (graph->rows[rank->row].action == ACTION_FIXED) rank->now += real_length;
        rank->row = rank->call_end_row;
        rank->call_end_row = 0;
    }
    finish_before(state, number, INT64_MAX);
}

/* The rules can deadlock where the real MPI did not, as when it buffers a large send. Of the
 * sleepers, the one whose call really ended first cannot have waited for what it awaits here. */
static int release_a_sleeper(replay *state) {
    const mpi_calls_row *rows = state->graph->rows;
    rank_state *ranks = state->ranks;
    int32_t chosen = NOBODY;
    for (int32_t number = 0; number < state->graph->rank_count; number++)
        if (ranks[number].waits_in &&
            (chosen == NOBODY || rows[ranks[number].row].end_ns < rows[ranks[chosen].row].end_ns))
            chosen = number;
    if (chosen == NOBODY) return 0;
    int32_t before = head_of(*ranks[chosen].waits_in);
    if (before == chosen) {
        *ranks[chosen].waits_in = list_headed_by(ranks[chosen].next_sleeper);
    } else {
        while (ranks[before].next_sleeper != chosen) before = ranks[before].next_sleeper;
        ranks[before].next_sleeper = ranks[chosen].next_sleeper;
    }
    ranks[chosen].waits_in = NULL;
    ranks[chosen].checked_row++;
    state->runnable[state->runnable_count++] = chosen;
    return 1;
}

static void prepare(replay *state, const int64_t *begins) {
    const call_graph *graph = state->graph;
    for (int32_t instance = 0; instance < graph->instance_count; instance++) {
        state->instances[instance].sleepers = list_headed_by(NOBODY);
    }
    for (int64_t row = 0; row < graph->first_rows[graph->rank_count]; row++) {
        state->starts[row] = list_headed_by(NOBODY);
        if (is_instance(graph->rows[row].action) && !graph->rows[row].thread)
            state->instances[graph->links[row]].missing++;
    }
    for (int32_t number = 0; number < graph->rank_count; number++) {
        rank_state *rank = &state->ranks[number];
        rank->row = graph->first_rows[number];
        rank->now = advance(state, rank, begins[number]);
        state->runnable[state->runnable_count++] = number;
    }
}

int replay_ideally(const call_graph *graph, const interval_set *window, const int64_t *begins,
                   int64_t *finishes, int64_t *row_scratch, void *instance_scratch,
                   int64_t *relaxed_calls) {
    replay state = {
        .graph = graph, .window = window, .starts = row_scratch, .finishes = finishes,
        .ranks = calloc(graph->rank_count + 1, sizeof(rank_state)),
        .instances = instance_scratch,
        .runnable = calloc(graph->rank_count + 1, sizeof(int32_t)),
    };
    int has_memory = state.ranks && state.runnable;
    if (has_memory) {
        prepare(&state, begins);
        for (*relaxed_calls = 0;; ++*relaxed_calls) {
            while (state.runnable_count) run_rank(&state, state.runnable[--state.runnable_count]);
            if (!release_a_sleeper(&state)) break;
        }
    }
    free(state.ranks);
    free(state.runnable);
    return has_memory ? 0 : -1;
}
