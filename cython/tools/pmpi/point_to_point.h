/* Sends, receives and probes. */
#ifndef XPHI_PMPI_POINT_TO_POINT_H
#define XPHI_PMPI_POINT_TO_POINT_H

#include "requests.h"

static const operation NO_OPERATION = {.action = ACTION_NOTHING, .peer = NO_PEER};

/* The buffer is arguments 0 to 2, the destination and the tag are 3 and 4. */
static inline operation send_of(const mpi_call *call, communicator *comm) {
    int destination = int_argument(call, 3);
    if (UNLIKELY(destination == call->library->abi.proc_null)) return NO_OPERATION;
    return (operation){
        .action = ACTION_SEND,
        .peer = world_rank_of(comm, destination),
        .tag = int_argument(call, 4),
        .bytes = bytes_of(call, count_argument(call, 1), handle_argument(call, 2)),
        .comm = comm,
    };
}

/* The tag follows the source in every call that has them. */
static inline operation receive_of(const mpi_call *call, int source_index, communicator *comm) {
    const mpi_abi *abi = &call->library->abi;
    int source = int_argument(call, source_index), tag = int_argument(call, source_index + 1);
    if (UNLIKELY(source == abi->proc_null)) return NO_OPERATION;
    return (operation){
        .action = ACTION_RECEIVE,
        .peer = source == abi->any_source ? ANY_PEER : world_rank_of(comm, source),
        .tag = tag == abi->any_tag ? ANY_TAG : tag, .comm = comm,
    };
}

/* Asking MPI would take its global lock, and cost more than the rest of the tracing. */
static inline int64_t received_bytes(const mpi_library *library, const void *status) {
    const uint32_t *halves = status;
    if (LIKELY(library->abi.kind == MPICH_KIND)) return halves[0] | (int64_t)(halves[1] >> 1) << 32;
    if (LIKELY(library->abi.kind == OPEN_MPI_KIND)) return ((const int64_t *)status)[2];
    int64_t bytes = 0;
    library->ask.Get_elements_x(status, library->abi.byte, &bytes);
    return bytes;
}

/* Fills in what `status` says of the message that a receive or probe has matched. */
static inline void read_status(const mpi_call *call, const void *status, operation *receive) {
    const mpi_library *library = call->library;
    const int *fields = status;
    if (UNLIKELY(receive->action == ACTION_NOTHING)) return;
    if (receive->peer == ANY_PEER)
        receive->peer = world_rank_of(receive->comm, fields[library->abi.status_source_index]);
    if (receive->tag == ANY_TAG) receive->tag = fields[library->abi.status_tag_index];
    receive->bytes = received_bytes(library, status);
}

static inline void *insist_on_status(mpi_call *call, int index, void *spare) {
    if (call->arguments[index] == call->library->abi.status_ignore)
        call->arguments[index] = (word)spare;
    return (void *)call->arguments[index];
}

static inline int is_blocking(const mpi_call *call) {
    return !(call->detail & (STARTED | PERSISTENT));
}

static inline int on_send(mpi_call *call) {
    int result = run_call(call);
    if (UNLIKELY(result != SUCCESS)) return result;
    operation send = send_of(call, communicator_at(call, 5));
    record_in_mode(call, &send, 1, 6);
    return result;
}

static inline int on_receive(mpi_call *call) {
    status_space spare;
    const void *status = is_blocking(call) ? insist_on_status(call, 6, &spare) : NULL;
    int result = run_call(call);
    if (UNLIKELY(result != SUCCESS)) return result;
    operation receive = receive_of(call, 3, communicator_at(call, 5));
    if (status) read_status(call, status, &receive);
    record_in_mode(call, &receive, 1, 6);
    return result;
}

static inline int on_exchange(mpi_call *call) {
    int source_index = call->detail & ONE_BUFFER ? 5 : 8, last_index = source_index + 3;
    status_space spare;
    const void *status = is_blocking(call) ? insist_on_status(call, last_index, &spare) : NULL;
    int result = run_call(call);
    if (UNLIKELY(result != SUCCESS)) return result;
    communicator *comm = communicator_at(call, source_index + 2);
    operation parts[] = {send_of(call, comm), receive_of(call, source_index, comm)};
    if (status) read_status(call, status, &parts[1]);
    record_in_mode(call, parts, 2, last_index);
    return result;
}

static inline int on_probe(mpi_call *call) {
    int polls = !!(call->detail & POLLS), claims = !!(call->detail & CLAIMS);
    status_space spare;
    const void *status = insist_on_status(call, 3 + polls + claims, &spare);
    int result = run_call(call);
    if (UNLIKELY(result != SUCCESS)) return result;
    if (polls && !int_result(call, 3)) {
        record_fruitless_poll(call);
        return result;
    }
    operation found = receive_of(call, 0, communicator_at(call, 2));
    if (found.action != ACTION_NOTHING) {
        read_status(call, status, &found);
        found.action = claims ? ACTION_CLAIM : ACTION_PROBE;
    }
    if (claims) remember_claim(handle_in(call, 3 + polls, 0), &found);
    record(call, &found);
    return result;
}

static inline int on_claimed_receive(mpi_call *call) {
    operation receive = {.action = ACTION_UNKNOWN, .peer = NO_PEER};
    if (call->arguments[3]) take_claim(handle_in(call, 3, 0), &receive);
    int result = run_call(call);
    if (UNLIKELY(result != SUCCESS)) return result;
    if (receive.action == ACTION_CLAIM) receive.action = ACTION_RECEIVE;
    record_in_mode(call, &receive, 1, 4);
    return result;
}

#endif
