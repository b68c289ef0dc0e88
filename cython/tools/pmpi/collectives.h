/* Collectives. Their `bytes` are those of this rank's send buffer, or of its receive buffer where
 * it only receives. MPI ignores some arguments on some ranks, and those are never read here. */
#ifndef XPHI_PMPI_COLLECTIVES_H
#define XPHI_PMPI_COLLECTIVES_H

#include "requests.h"

/* A root, where there is one, is the argument before the communicator. */
static const struct {
    int comm_index, has_root;
} LAYOUTS[] = {
    [LIKE_BARRIER] = {0, 0},        [LIKE_BCAST] = {4, 1},         [LIKE_REDUCE] = {6, 1},
    [LIKE_ALLREDUCE] = {5, 0},      [LIKE_REDUCE_SCATTER] = {5, 0}, [LIKE_REDUCE_BLOCKS] = {5, 0},
    [LIKE_GATHER] = {7, 1},         [LIKE_GATHERV] = {8, 1},       [LIKE_ALLGATHER] = {6, 0},
    [LIKE_ALLGATHERV] = {7, 0},     [LIKE_SCATTER] = {7, 1},       [LIKE_SCATTERV] = {8, 1},
    [LIKE_ALLTOALL] = {6, 0},       [LIKE_ALLTOALLV] = {8, 0},     [LIKE_ALLTOALLW] = {8, 0},
};

static inline int64_t count_in(const mpi_call *call, int index, int position) {
    word array = call->arguments[index];
    return call->form & LARGE_COUNT_FORM ? ((const int64_t *)array)[position]
                                         : ((const int *)array)[position];
}

/* A count followed by its datatype. */
static inline int64_t block_bytes(const mpi_call *call, int count_index) {
    word datatype = handle_argument(call, count_index + 1);
    return bytes_of(call, count_argument(call, count_index), datatype);
}

static inline int64_t vector_bytes(const mpi_call *call, int counts_index, int type_index,
                                   int length) {
    int64_t count = 0;
    for (int position = 0; position < length; position++)
        count += count_in(call, counts_index, position);
    return bytes_of(call, count, handle_argument(call, type_index));
}

static inline int64_t typed_vector_bytes(const mpi_call *call, int counts_index, int length) {
    int64_t bytes = 0;
    for (int position = 0; position < length; position++)
        bytes += bytes_of(call, count_in(call, counts_index, position),
                          handle_in(call, counts_index + 2, position));
    return bytes;
}

static inline int count_neighbours(const mpi_library *library, word handle, int rank) {
    int topology = UNDEFINED, count = 0, unused;
    library->ask.Topo_test(handle, &topology);
    if (topology == library->abi.cart) {
        library->ask.Cartdim_get(handle, &count);
        return 2 * count;
    }
    if (topology == library->abi.graph) library->ask.Graph_neighbors_count(handle, rank, &count);
    if (topology == library->abi.dist_graph)
        library->ask.Dist_graph_neighbors_count(handle, &unused, &count, &unused);
    return count;
}

static inline int64_t collective_bytes(const mpi_call *call, const communicator *comm,
                                       int is_root) {
    int shape = call->detail & LOW_BYTE, peers = comm->peers->size;
    int in_place = call->arguments[0] == call->library->abi.in_place;
    if (call->detail & NEIGHBOURS)
        peers = count_neighbours(call->library, handle_argument(call, LAYOUTS[shape].comm_index),
                                 comm->rank);
    switch (shape) {
        case LIKE_BCAST: return block_bytes(call, 1);
        case LIKE_REDUCE:
        case LIKE_ALLREDUCE: return block_bytes(call, 2);
        case LIKE_REDUCE_BLOCKS: return block_bytes(call, 2) * comm->local->size;
        case LIKE_REDUCE_SCATTER: return vector_bytes(call, 2, 3, comm->local->size);
        case LIKE_GATHER:
        case LIKE_ALLGATHER: return block_bytes(call, in_place ? 4 : 1);
        case LIKE_GATHERV:
        case LIKE_ALLGATHERV:
            if (!in_place) return block_bytes(call, 1);
            return bytes_of(call, count_in(call, 4, comm->rank), handle_argument(call, 6));
        case LIKE_SCATTER: return is_root ? block_bytes(call, 1) * peers : block_bytes(call, 4);
        case LIKE_SCATTERV: return is_root ? vector_bytes(call, 1, 3, peers) : block_bytes(call, 5);
        case LIKE_ALLTOALL: return block_bytes(call, in_place ? 4 : 1) * peers;
        case LIKE_ALLTOALLV:
            return in_place ? vector_bytes(call, 5, 7, peers) : vector_bytes(call, 1, 3, peers);
        case LIKE_ALLTOALLW: return typed_vector_bytes(call, in_place ? 5 : 1, peers);
        default: return 0;
    }
}

static inline operation collective_of(const mpi_call *call, int comm_index, int has_root) {
    communicator *comm = communicator_at(call, comm_index);
    operation collective = {
        .action = comm ? ACTION_COLLECTIVE : ACTION_UNKNOWN, .peer = NO_PEER, .comm = comm};
    if (!comm) return collective;
    int is_inter = comm->peers != comm->local, is_root = 0;
    if (has_root) {
        int root = int_argument(call, comm_index - 1);
        /* On the root's side of an intercommunicator, a rank says MPI_ROOT or MPI_PROC_NULL. */
        if (root < 0) {
            if (root != call->library->abi.proc_null)
                collective.peer = comm->local->world_ranks[comm->rank];
            return collective;
        }
        collective.peer = world_rank_of(comm, root);
        is_root = !is_inter && root == comm->rank;
    }
    collective.bytes = collective_bytes(call, comm, is_root);
    return collective;
}

static inline int on_collective(mpi_call *call) {
    int result = run_call(call), shape = call->detail & LOW_BYTE;
    if (UNLIKELY(result != SUCCESS)) return result;
    int comm_index = LAYOUTS[shape].comm_index;
    operation collective = collective_of(call, comm_index, LAYOUTS[shape].has_root);
    /* A persistent collective has an info argument before its request. */
    record_in_mode(call, &collective, 1, comm_index + (call->detail & PERSISTENT ? 2 : 1));
    return result;
}

#endif
