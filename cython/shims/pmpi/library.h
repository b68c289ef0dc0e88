/* The MPI libraries in this process, and which of them a caller was linked with.
 *
 * The shim is built without mpi.h, so that one binary serves every MPI. Each MPI argument is an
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

extern const char *const function_names[FUNCTION_COUNT];

/* What mpi.h would have said. */
typedef struct {
    enum { STANDARD_KIND, MPICH_KIND, OPEN_MPI_KIND } kind;
    int handle_bytes, status_bytes, status_source_index, status_tag_index;
    int any_source, any_tag, proc_null, cart, graph, dist_graph;
    word predefined_types_start, predefined_types_end; /* handles in this range are never freed */
    word in_place, status_ignore, byte, comm_world, comm_null, request_null;
} mpi_abi;

/* What the shim asks MPI on its own account. All of these are local calls. */
typedef struct {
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
    void *handle;
    void *identity;
    mpi_abi abi;
    _Atomic(void *) functions[FUNCTION_COUNT][2]; /* plain and large-count, found on first use */
    int is_known;
    char version[96];
    mpi_queries ask;
} mpi_library;

/* The first library of a known kind that was called. Calls to any other are only passed on. */
extern _Atomic(mpi_library *) traced_library;

/* A shared object that has called MPI. `library` is NULL if it links none, as libffi does. */
typedef struct caller_range {
    uintptr_t start, end;
    mpi_library *library;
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
void *find_function(mpi_library *library, function_id function, int is_large);

static inline void *library_function(mpi_library *library, function_id function, int is_large) {
    void *address = library->functions[function][is_large];
    return __builtin_expect(!!address, 1) ? address : find_function(library, function, is_large);
}

/* The version text of a real MPI that was called but is not traced; NULL if there is none. */
const char *untraced_library_version(void);

/* Fills `version`, and `abi`, `ask` and `is_known` if the library is of a known kind. */
void identify_library(mpi_library *library);

#endif
