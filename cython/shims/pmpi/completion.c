/* The waits and tests. Each request that a call completes gets a row of its own. */
#include <stdlib.h>

#include "shim.h"

enum { FEW = 16 };

/* MPI overwrites a handle as it completes it, and the program may have asked for no statuses. */
typedef struct {
    int count;
    int requests_index, statuses_index;
    word *handles;
    char *statuses;
    void *allocated;
    word few_handles[FEW];
    status_space few_statuses[FEW];
} completion;

static int prepare(mpi_call *call, completion *state) {
    static const int wait_statuses_index[] = {[ONE] = 1, [ALL] = 2, [ANY] = 3, [SOME] = 4};
    int kind = call->detail & LOW_BYTE, has_flag = (call->detail & POLLS) && kind != SOME;
    state->count = kind == ONE ? 1 : int_argument(call, 0);
    state->requests_index = kind != ONE;
    state->statuses_index = wait_statuses_index[kind] + has_flag;
    state->handles = state->few_handles;
    state->statuses = (char *)state->few_statuses;
    state->allocated = NULL;
    if (state->count <= 0 || !call->arguments[state->requests_index]) return 0;
    if (state->count > FEW) {
        state->allocated = malloc(state->count * (sizeof(word) + sizeof(status_space)));
        if (!state->allocated) return 0;
        state->handles = state->allocated;
        state->statuses = (char *)(state->handles + state->count);
    }
    for (int position = 0; position < state->count; position++)
        state->handles[position] = handle_in(call, state->requests_index, position);
    word *statuses = &call->arguments[state->statuses_index];
    if (*statuses == call->library->abi.status_ignore) *statuses = (word)state->statuses;
    state->statuses = (char *)*statuses;
    return 1;
}

static int was_cancelled(const mpi_call *call, const request *ended, const void *status) {
    int is_cancelled = 0;
    if (ended->is_cancel_requested) call->library->ask.Test_cancelled(status, &is_cancelled);
    return is_cancelled;
}

static void record_end(mpi_call *call, word handle, const void *status) {
    request ended;
    if (handle == call->library->abi.request_null) return;
    if (!end_request(handle, &ended)) {
        record_action(call, UNKNOWN);
        return;
    }
    for (int part = 0; ended.is_active && part < ended.part_count; part++) {
        operation *what = &ended.parts[part];
        if (what->action == NOTHING) continue;
        if (was_cancelled(call, &ended, status)) {
            what->action = CANCELLED;
        } else if (what->action == START_RECEIVE) {
            what->action = END_RECEIVE;
            read_status(call, status, what);
        } else if (what->action == START_SEND) {
            what->action = END_SEND;
        } else if (what->action == START_COLLECTIVE) {
            what->action = END_COLLECTIVE;
        }
        record(call, what);
    }
}

/* Returns whether a test has found nothing. */
static int record_outcome(mpi_call *call, const completion *state) {
    int kind = call->detail & LOW_BYTE;
    if ((call->detail & POLLS) && !int_result(call, kind == SOME ? 2 : state->statuses_index - 1))
        return 1;
    const int *positions = kind == SOME  ? (const int *)call->arguments[3]
                           : kind == ANY ? (const int *)call->arguments[2]
                                         : NULL;
    int count = kind == SOME ? int_result(call, 2) : kind == ANY ? 1 : state->count;
    for (int index = 0; index < count; index++) {
        int position = positions ? positions[index] : index;
        if (0 <= position && position < state->count)
            record_end(call, state->handles[position],
                       state->statuses + (size_t)index * call->library->abi.status_bytes);
    }
    return 0;
}

static void forget_ended(const mpi_call *call, const completion *state) {
    request ended;
    for (int position = 0; position < state->count; position++)
        if (handle_in(call, state->requests_index, position) != state->handles[position])
            end_request(state->handles[position], &ended);
}

int on_completion(mpi_call *call) {
    completion state;
    if (!prepare(call, &state)) {
        call->detail = state.count > 0 ? UNKNOWN : NOTHING;
        return on_plain(call);
    }
    int status = run_call(call);
    if (status != SUCCESS)
        forget_ended(call, &state);
    else if (record_outcome(call, &state))
        record_fruitless_poll(call);
    else if (!call->rows_written)
        record_action(call, NOTHING);
    free(state.allocated);
    return status;
}
