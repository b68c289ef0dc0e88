/* One intercepted call, the objects that calls refer to, and the handlers of functions.h. */
#ifndef XPHI_PMPI_SHIM_H
#define XPHI_PMPI_SHIM_H

#include "library.h"
#include "lock.h"
#include "recorder/table.h"
#include "row.h"

/* Bits of a call's `detail`. Its lowest byte belongs to the handler. */
enum {
    LOW_BYTE = 0xff,
    BLOCKING = 0, STARTED = 1 << 8, PERSISTENT = 1 << 9,
    POLLS = 1 << 10, CLAIMS = 1 << 11, ONE_BUFFER = 1 << 12, NEIGHBOURS = 1 << 13,
    SAME_GROUP = 1 << 14, NO_PARENT = 1 << 15,
};

/* How many of its requests a call starts or completes. */
enum { ONE, ALL, ANY, SOME };

/* How a collective lays out its arguments. */
enum {
    LIKE_BARRIER, LIKE_BCAST, LIKE_REDUCE, LIKE_ALLREDUCE, LIKE_REDUCE_SCATTER, LIKE_REDUCE_BLOCKS,
    LIKE_GATHER, LIKE_GATHERV, LIKE_ALLGATHER, LIKE_ALLGATHERV, LIKE_SCATTER, LIKE_SCATTERV,
    LIKE_ALLTOALL, LIKE_ALLTOALLV, LIKE_ALLTOALLW,
};

typedef struct {
    uint64_t hash_of_set; /* the same for any order of the same members */
    int size;
    int world_ranks[];
} group;

/* Never freed: a request may outlive the handle. */
typedef struct {
    uint64_t key; /* the same on every member, and found without a message */
    uint32_t id;
    int rank;
    const group *local, *peers; /* two groups only for an intercommunicator */
    _Atomic uint32_t described_in; /* the recording whose log lists it */
} communicator;

/* What a call, or one request of it, sends or receives. */
typedef struct {
    int action;
    int peer, tag;
    uint32_t request;
    int64_t bytes;
    communicator *comm;
} operation;

typedef struct {
    int is_inside_mpi, own_depth;
    int64_t own_start_ticks;
    uint32_t recording; /* the one that `number` and `spin` belong to */
    uint16_t number;
    call_row spin; /* the latest fruitless poll; not yet written while its `request` is above 0 */
    const caller_range *latest_caller;
    word cached_handle;
    communicator *cached_comm;
    uint64_t cache_version;
} thread_state;

typedef struct {
    word arguments[MAX_ARGUMENTS];
    function_id function;
    int is_large;
    int detail;
    int is_traced;
    mpi_library *library;
    void *target;
    thread_state *thread;
    xphi_table *table; /* NULL while nothing is being recorded */
    int64_t start_ticks, end_ticks;
    int rows_written;
} mpi_call;

/* Room for a status of any MPI. */
typedef struct {
    int64_t space[4];
} status_space;

/* Arguments beyond a function's own are leftovers, which it never looks at. */
static inline int pass_on(const mpi_call *call) {
    const word *a = call->arguments;
    return ((int (*)(word, word, word, word, word, word, word, word, word, word, word, word,
                     word))call->target)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8],
                                         a[9], a[10], a[11], a[12]);
}

static inline int int_argument(const mpi_call *call, int index) {
    return (int)call->arguments[index];
}

static inline int int_result(const mpi_call *call, int index) {
    return *(const int *)call->arguments[index];
}

static inline int64_t count_argument(const mpi_call *call, int index) {
    return call->is_large ? (int64_t)call->arguments[index] : int_argument(call, index);
}

static inline word handle_argument(const mpi_call *call, int index) {
    word argument = call->arguments[index];
    return call->library->abi.handle_bytes == 4 ? (uint32_t)argument : argument;
}

/* Element `position` of the array of handles that argument `index` points to. */
static inline word handle_in(const mpi_call *call, int index, int position) {
    word array = call->arguments[index];
    return call->library->abi.handle_bytes == 4 ? ((const uint32_t *)array)[position]
                                                : ((const word *)array)[position];
}

/* Only after the call has succeeded: MPI would treat a bad datatype as an error of ours. */
static inline int64_t bytes_of(const mpi_call *call, int64_t count, word datatype) {
    int64_t size = 0;
    if (count > 0) call->library->ask.Type_size_x(datatype, &size);
    return count * size;
}

/* trace.c */
extern thread_state home_state;
extern _Thread_local thread_state guest_state;
extern _Atomic(xphi_table *) calls_table;
void record(mpi_call *call, const operation *what);
void record_action(mpi_call *call, int action);
void record_fruitless_poll(mpi_call *call);
int on_plain(mpi_call *call);   /* detail: the action */
int on_inquiry(mpi_call *call); /* detail: which argument is the flag */

/* Thread-local storage is slow in a library loaded at run time, so the loading thread has none. */
static inline thread_state *this_thread(void) {
    return is_home_thread() ? &home_state : &guest_state;
}

/* Passes the call on between two stamps. If it fails, that is recorded. */
static inline int run_call(mpi_call *call) {
    xphi_table *table = call->table = calls_table;
    call->thread->is_inside_mpi = 1;
    if (table) call->start_ticks = xphi_ticks(table);
    int status = pass_on(call);
    if (table) call->end_ticks = xphi_ticks(table);
    call->thread->is_inside_mpi = 0;
    if (status != SUCCESS) record_action(call, FAILED);
    return status;
}

/* lifecycle.c */
int on_init(mpi_call *call);
int on_finalize(mpi_call *call);

/* communicators.c */
extern _Atomic uint64_t handles_version; /* changes whenever a handle does */
communicator *look_up_communicator(const mpi_call *call, word handle);
int on_new_communicator(mpi_call *call);
int on_free_communicator(mpi_call *call); /* detail: the action */
int on_new_window(mpi_call *call);
int on_fence(mpi_call *call);
int on_free_window(mpi_call *call);

/* Only after the call has succeeded, which shows that the handle is valid. */
static inline communicator *communicator_at(const mpi_call *call, int index) {
    const thread_state *thread = call->thread;
    word handle = handle_argument(call, index);
    int is_cached = thread->cached_handle == handle && thread->cache_version == handles_version;
    return is_cached ? thread->cached_comm : look_up_communicator(call, handle);
}

static inline int world_rank_of(const communicator *comm, int rank) {
    return comm && 0 <= rank && rank < comm->peers->size ? comm->peers->world_ranks[rank]
                                                         : OUTSIDE_PEER;
}

/* requests.c */
typedef struct {
    operation parts[2]; /* as they were started; only MPI_Isendrecv has two */
    int part_count;
    int is_persistent, is_active, is_cancel_requested;
} request;

/* Records a blocking operation, or one that the request in argument `index` now stands for. */
void record_in_mode(mpi_call *call, operation *parts, int part_count, int index);
/* Copies out what a completed handle stood for. Returns 0 for a request that was never seen. */
int end_request(word handle, request *ended);
void remember_claim(word message, operation *claim);
int take_claim(word message, operation *claim);
int on_start(mpi_call *call);
int on_cancel(mpi_call *call);
int on_request_free(mpi_call *call);

/* completion.c */
int on_completion(mpi_call *call);

/* point_to_point.c */
/* Fills in what `status` says of the message that a receive or probe has matched. */
void read_status(const mpi_call *call, const void *status, operation *receive);
int on_send(mpi_call *call);
int on_receive(mpi_call *call);
int on_exchange(mpi_call *call);
int on_probe(mpi_call *call);
int on_claimed_receive(mpi_call *call);

/* collectives.c */
int on_collective(mpi_call *call);

#endif
