/* The rare turns in a request's life. */
#include "requests.h"

atomic_flag requests_lock = ATOMIC_FLAG_INIT;
request_table requests, claims;
uint32_t latest_request_number;

static int take_request(word handle, request *taken) {
    lock(&requests_lock);
    request_entry **link = link_to_request(&requests, handle);
    if (link) {
        *taken = (*link)->request;
        remove_request(&requests, link);
    }
    unlock(&requests_lock);
    return link != NULL;
}

void move_request(word from, word to) {
    request moved;
    if (!take_request(from, &moved)) return;
    lock(&requests_lock);
    request *place = add_request(&requests, to);
    if (place) *place = moved;
    unlock(&requests_lock);
}

int on_cancel(mpi_call *call) {
    /* Beforehand, because another thread may be waiting for this request. */
    if (call->arguments[0]) {
        lock(&requests_lock);
        request_entry **link = link_to_request(&requests, handle_in(call, 0, 0));
        if (link) (*link)->request.is_cancel_requested = 1;
        unlock(&requests_lock);
    }
    return on_plain(call);
}

int on_request_free(mpi_call *call) {
    request freed = {0};
    if (call->arguments[0]) take_request(handle_in(call, 0, 0), &freed);
    int status = run_call(call);
    if (status != SUCCESS) return status;
    operation *first = &freed.parts[0];
    if (freed.is_active && freed.is_cancel_requested && first->action == ACTION_START_RECEIVE) {
        first->action = ACTION_CANCELLED;
        record(call, first);
    } else {
        record_action(call, ACTION_NOTHING);
    }
    return status;
}
