/* What each request and each matched message stands for, from its start to its end.
 *
 * Both MPIs hand out one shared handle for all requests that are complete from the start, so a
 * handle may stand for several. MPI may also give a handle to one thread before another has noted
 * the end of its last request. So a thread ends its own requests first, and the oldest first. */
#ifndef XPHI_PMPI_REQUESTS_H
#define XPHI_PMPI_REQUESTS_H

#include <stdlib.h>

#include "request_table.h"
#include "trace.h"

INTERNAL atomic_flag requests_lock; /* of the three below */
INTERNAL request_table requests, claims;
INTERNAL uint32_t latest_request_number;

void move_request(word from, word to);
int on_cancel(mpi_call *call);
int on_request_free(mpi_call *call);

static inline uint32_t next_request_number(void) {
    if (UNLIKELY(!++latest_request_number)) latest_request_number++;
    return latest_request_number;
}

static inline operation as_started(operation part) {
    if (part.action == ACTION_SEND) part.action = ACTION_START_SEND;
    if (part.action == ACTION_RECEIVE) part.action = ACTION_START_RECEIVE;
    if (part.action == ACTION_COLLECTIVE) part.action = ACTION_START_COLLECTIVE;
    /* The receive of a claimed message keeps the claim's number. */
    if (!part.request) part.request = next_request_number();
    return part;
}

/* Records a blocking operation, or one that the request in argument `index` now stands for.
 * It has one part or two; without loops they stay in registers. */
static inline void record_in_mode(mpi_call *call, operation *parts, int part_count, int index) {
    if (call->detail & (STARTED | PERSISTENT)) {
        lock(&requests_lock);
        request *made = add_request(&requests, handle_in(call, index, 0));
        parts[0] = as_started(parts[0]);
        if (part_count > 1) parts[1] = as_started(parts[1]);
        if (LIKELY(made)) {
            made->part_count = part_count;
            made->is_persistent = !!(call->detail & PERSISTENT);
            made->is_active = !made->is_persistent;
            made->is_cancel_requested = 0;
            made->parts[0] = parts[0];
            if (part_count > 1) made->parts[1] = parts[1];
        }
        unlock(&requests_lock);
    }
    if (call->detail & PERSISTENT) {
        record_action(call, ACTION_NOTHING);
        return;
    }
    record(call, &parts[0]);
    if (part_count > 1) record(call, &parts[1]);
}

/* Copies out the parts that were under way. Returns 0 for a request that was never seen. */
static inline int end_request(word handle, request *ended) {
    lock(&requests_lock);
    request_entry **link = link_to_request(&requests, handle);
    if (LIKELY(link)) {
        request *found = &(*link)->request;
        ended->part_count = found->is_active ? found->part_count : 0;
        ended->is_cancel_requested = found->is_cancel_requested;
        ended->parts[0] = found->parts[0];
        if (UNLIKELY(found->part_count > 1)) ended->parts[1] = found->parts[1];
        found->is_active = found->is_cancel_requested = 0;
        if (!found->is_persistent) remove_request(&requests, link);
    }
    unlock(&requests_lock);
    return link != NULL;
}

static inline void remember_claim(word message, operation *claim) {
    lock(&requests_lock);
    claim->request = next_request_number();
    request *made = add_request(&claims, message);
    if (LIKELY(made)) made->parts[0] = *claim;
    unlock(&requests_lock);
}

/* Leaves `claim` as it is for a message that was never seen. */
static inline void take_claim(word message, operation *claim) {
    lock(&requests_lock);
    request_entry **link = link_to_request(&claims, message);
    if (LIKELY(link)) {
        *claim = (*link)->request.parts[0];
        remove_request(&claims, link);
    }
    unlock(&requests_lock);
}

static inline operation activate(word handle) {
    operation started = {.action = ACTION_UNKNOWN, .peer = NO_PEER};
    lock(&requests_lock);
    request_entry **link = link_to_request(&requests, handle);
    if (LIKELY(link)) {
        request *found = &(*link)->request;
        found->is_active = 1;
        started = found->parts[0];
        started.request = found->parts[0].request = next_request_number();
    }
    unlock(&requests_lock);
    return started;
}

static inline int on_start(mpi_call *call) {
    int index = call->detail == ALL, count = index ? int_argument(call, 0) : 1;
    word few[32], *before = LIKELY(count <= 32) ? few : malloc(count * sizeof(word));
    if (UNLIKELY(!before || !call->arguments[index])) count = 0;
    for (int position = 0; position < count; position++)
        before[position] = handle_in(call, index, position);
    int status = run_call(call);
    for (int position = 0; status == SUCCESS && position < count; position++) {
        /* Open MPI swaps the handle of a buffered send that is restarted while still under way. */
        word handle = handle_in(call, index, position);
        if (UNLIKELY(handle != before[position])) move_request(before[position], handle);
        operation started = activate(handle);
        record(call, &started);
    }
    if (UNLIKELY(!call->rows_written)) record_action(call, ACTION_NOTHING);
    if (UNLIKELY(before != few)) free(before);
    return status;
}

#endif
