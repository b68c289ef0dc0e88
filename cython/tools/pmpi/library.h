/* The MPI libraries in this process, and which of them a caller was linked with.
 *
 * The layer is built without mpi.h, so that one binary serves every MPI. Each MPI argument is an
 * integer or a pointer, and on x86-64 and aarch64 Linux each takes one register or stack slot:
 * it can be received and passed on as a `word`. The upper half of a 32-bit argument is garbage. */
#ifndef XPHI_PMPI_LIBRARY_H
#define XPHI_PMPI_LIBRARY_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;

enum { MAX_ARGUMENTS = 13, SUCCESS = 0, UNDEFINED = -32766 };

typedef enum {
#define CALL(name, ...) F_##name,
#define CALLS CALL
#include "functions.h"
    FUNCTION_COUNT
} function_id;

/* The bits that tell a function's four names apart. */
enum { LARGE_COUNT_FORM = 1, PROFILING_FORM = 2, FORM_COUNT = 4 };

/* What mpi.h would have said. */
typedef struct {
    enum { STANDARD_KIND, MPICH_KIND, OPEN_MPI_KIND } kind;
    int handle_bytes, status_bytes, status_source_index, status_tag_index;
    int any_source, any_tag, proc_null, cart, graph, dist_graph;
    word predefined_types_start, predefined_types_end; /* handles in this range are never freed */
    word in_place, status_ignore, byte, comm_world, comm_null, request_null;
} mpi_abi;

/* What the layer calls on its own account. */
typedef struct {
    int (*Bcast)(void *, int, word, int, word);
    int (*Comm_dup)(word, word *);
    int (*Comm_free)(word *);
    int (*Comm_size)(word, int *);
    int (*Comm_split)(word, int, int, word *);
    int (*Irecv)(void *, int, word, int, int, word, word *);
    int (*Isend)(const void *, int, word, int, int, word, word *);
    int (*Test)(word *, int *, word);
    int (*Cartdim_get)(word, int *);
    int (*Comm_group)(word, word *);
    int (*Comm_rank)(word, int *);
    int (*Comm_remote_group)(word, word *);
    int (*Comm_test_inter)(word, int *);
    int (*Dist_graph_neighbors_count)(word, int *, int *, int *);
    int (*Get_elements_x)(const void *, word, int64_t *);
    int (*Graph_neighbors_count)(word, int, int *);
    int (*Group_free)(word *);
    int (*Group_size)(word, int *);
    int (*Group_translate_ranks)(word, int, const int *, word, int *);
    int (*Initialized)(int *);
    int (*Test_cancelled)(const void *, int *);
    int (*Topo_test)(word, int *);
    int (*Type_size_x)(word, int64_t *);
} mpi_queries;

typedef struct {
    void *handle; /* RTLD_NEXT for one in the global scope, so that other tools see calls too */
    void *identity;
    mpi_abi abi;
    _Atomic(void *) functions[FUNCTION_COUNT][FORM_COUNT]; /* found on first use */
    int is_known;
    char version[256];
    mpi_queries ask;
} mpi_library;

/* The first library of a known kind that was called. Calls to any other are only passed on. */
extern _Atomic(mpi_library *) traced_library;

/* A shared object that has called MPI. `library` is NULL if it links none, as libffi does. */
typedef struct caller_range {
    uintptr_t start, end;
    mpi_library *library;
    int is_mpi_itself; /* its calls are parts of others, which the layer need not know */
    struct caller_range *next;
} caller_range;

static inline int is_in_range(const caller_range *range, const void *caller) {
    return range && (uintptr_t)caller - range->start < range->end - range->start;
}

/* NULL for code that lies in no shared object, as a JIT compiler's does. */
const caller_range *range_of(const void *caller);
/* For callers that link no MPI themselves: the real one if there is one, or else a stub. */
mpi_library *default_library(void);
/* The library that a shared object will use once it is loaded; NULL if there is none. */
mpi_library *library_of_file(const char *path);
void *find_function(mpi_library *library, function_id function, int form);

static inline void *library_function(mpi_library *library, function_id function, int form) {
    void *address = library->functions[function][form];
    return __builtin_expect(!!address, 1) ? address : find_function(library, function, form);
}

void *library_symbol(const mpi_library *library, const char *name);
int is_in_layer(const void *address);
/* Finds the extent of the loaded object that holds an address. Returns 0 if there is none. */
int find_object_range(uintptr_t address, uintptr_t *start, uintptr_t *end);

/* weak_names.c */
void withdraw_missing_names(const void *caller, const mpi_library *library);

/* Fills `version`, and `abi`, `ask` and `is_known` if the library is of a known kind. */
void identify_library(mpi_library *library);

#endif
