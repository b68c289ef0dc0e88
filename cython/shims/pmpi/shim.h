/* One intercepted call, and the handlers that functions.h names. */
#ifndef XPHI_PMPI_SHIM_H
#define XPHI_PMPI_SHIM_H

#include "library.h"

typedef struct {
    int is_own; /* depth of own_messages() */
} thread_state;

typedef struct {
    word arguments[MAX_ARGUMENTS];
    function_id function;
    int is_large;
    int detail;
    mpi_library *library;
    void *target;
    thread_state *thread;
} mpi_call;

thread_state *this_thread(void);

/* Arguments beyond a function's own are zeros, which it never looks at. */
static inline int pass_on(const mpi_call *call) {
    const word *a = call->arguments;
    return ((int (*)(word, word, word, word, word, word, word, word, word, word, word, word,
                     word))call->target)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8],
                                         a[9], a[10], a[11], a[12]);
}

int on_init(mpi_call *call);
int on_finalize(mpi_call *call);

#endif
