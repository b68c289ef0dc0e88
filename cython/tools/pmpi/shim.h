/* One intercepted call, and the objects that calls refer to.
 *
 * The handlers of frequent calls are in headers, so that exports.c can compile each such call into
 * one straight run of code. Between Python and MPI the caches are cold, and jumps cost the most. */
#ifndef XPHI_PMPI_SHIM_H
#define XPHI_PMPI_SHIM_H

#include <sched.h>

#include "core/open_calls.h"
#include "core/ring.h"
#include "routes.h"
#include "tables/mpi.h"

/* Declared so, a variable is reached in one instruction. */
#define INTERNAL extern __attribute__((visibility("hidden")))

/* The layer's own tables are locked for a few instructions, and never across a call into MPI. */
static inline void lock(atomic_flag *flag) {
    while (UNLIKELY(atomic_flag_test_and_set_explicit(flag, memory_order_acquire))) sched_yield();
}

static inline void unlock(atomic_flag *flag) {
    atomic_flag_clear_explicit(flag, memory_order_release);
}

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
    int as_in_world; /* how many of the first members have their rank in the world */
    int world_ranks[];
} group;

/* Never freed: a request may outlive the handle. */
typedef struct {
    uint64_t key; /* the same on every member, and found without a message */
    uint32_t id;
    int rank;
    int peers_as_in_world; /* how many of the first peers have the same rank in the world */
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
    int is_inside_mpi;
    int own_depth;
    xphi_journal *journal; /* the next three hold while it and its epoch stay */
    xphi_table *calls;
    xphi_open_call *open_call; /* never NULL while there is a table of calls */
    int is_paused;
    uint32_t epoch;
    uint16_t number;
    uint8_t is_spinning;
    caller_range latest_caller; /* a copy, which saves a cache miss */
    word cached_handle;
    communicator *cached_comm;
    uint64_t cache_version;
    word sized_datatype; /* the latest predefined one, or 0 */
    int64_t datatype_bytes;
    uint32_t recording; /* the serial of the journal that `number` and `spin` belong to */
    /* The latest fruitless poll. It is not yet written while its `request` is above 0. */
    mpi_calls_row spin;
    int64_t own_start_ticks;
} thread_state;

typedef struct {
    word arguments[MAX_ARGUMENTS];
    function_id function;
    int argument_count, form;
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
static inline int pass_on(mpi_call *call) {
    const word *a = call->arguments;
    if (call->argument_count <= 6)
        return ((int (*)(word, word, word, word, word, word))call->target)(a[0], a[1], a[2], a[3],
                                                                           a[4], a[5]);
    if (call->argument_count == 7)
        return ((int (*)(word, word, word, word, word, word, word))call->target)(
            a[0], a[1], a[2], a[3], a[4], a[5], a[6]);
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
    return call->form & LARGE_COUNT_FORM ? (int64_t)call->arguments[index]
                                         : int_argument(call, index);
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
    thread_state *thread = call->thread;
    if (UNLIKELY(count <= 0)) return 0;
    if (LIKELY(datatype == thread->sized_datatype)) return count * thread->datatype_bytes;
    int64_t size = 0;
    call->library->ask.Type_size_x(datatype, &size);
    /* Any other handle may be freed, and come back as another type. */
    const mpi_abi *abi = &call->library->abi;
    if (abi->predefined_types_start <= datatype && datatype < abi->predefined_types_end)
        thread->sized_datatype = datatype, thread->datatype_bytes = size;
    return count * size;
}

INTERNAL _Thread_local thread_state own_state;

/* Hides the address from the compiler, which would otherwise ask the loader for it at each use. */
static inline thread_state *this_thread(void) {
    thread_state *thread = &own_state;
    __asm__("" : "+r"(thread));
    return thread;
}

/* lifecycle.c; the detail is the action */
int on_init(mpi_call *call);
int on_finalize(mpi_call *call);
int on_spawn(mpi_call *call);

/* sessions.c */
void remember_session(word handle);
int on_session_finalize(mpi_call *call); /* detail: the action */
int has_comm_world(const mpi_library *library);
/* Returns 0 if there is no such group. Otherwise the caller frees it. */
int ask_world_group(const mpi_library *library, word *group);

/* pcontrol.c */
int on_pcontrol(mpi_call *call);

/* communicators.c */
INTERNAL _Atomic uint64_t handles_version; /* changes whenever a handle does */
communicator *look_up_communicator(const mpi_library *library, thread_state *thread, word handle);
int on_new_communicator(mpi_call *call);
int on_free_communicator(mpi_call *call); /* detail: the action */
int on_new_window(mpi_call *call);
int on_fence(mpi_call *call);
int on_free_window(mpi_call *call);

/* Only after the call has succeeded, which shows that the handle is valid. */
static inline communicator *communicator_at(const mpi_call *call, int index) {
    thread_state *thread = call->thread;
    word handle = handle_argument(call, index);
    if (LIKELY(thread->cached_handle == handle) && LIKELY(thread->cache_version == handles_version))
        return thread->cached_comm;
    return look_up_communicator(call->library, thread, handle);
}

static inline int world_rank_of(const communicator *comm, int rank) {
    if (UNLIKELY(!comm) || UNLIKELY(rank < 0)) return OUTSIDE_PEER;
    if (LIKELY(rank < comm->peers_as_in_world)) return rank;
    return rank < comm->peers->size ? comm->peers->world_ranks[rank] : OUTSIDE_PEER;
}

#endif
