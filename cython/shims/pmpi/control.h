/* What the Python side may ask of the shim. */
#ifndef XPHI_PMPI_CONTROL_H
#define XPHI_PMPI_CONTROL_H

#include "library.h"
#include "recorder/table.h"

enum { AFTER_INIT, BEFORE_FINALIZE };

/* Called without the GIL, on the thread that starts or ends MPI, and never in a forked child. */
void set_lifecycle_listener(void (*listener)(int moment, mpi_library *library));

/* Puts the shim's names in the global scope. Returns NULL, or why they will not be used. */
const char *publish_names(void);
/* Until the next call, objects that get loaded see only the names that `library` has (NULL: all).
 * mpi4py refers weakly to newer functions, and would use any that the shim seemed to offer. */
void offer_only_names_of(mpi_library *library);

void begin_own_messages(void);
void end_own_messages(void);

/* The thread that starts tracing is thread 0. */
void start_tracing(xphi_table *calls, xphi_table *communicators, xphi_table *threads);
void stop_tracing(void);

typedef struct {
    int64_t start_ticks, end_ticks, calls, ticks_in_calls;
} pause_summary;

void pause_tracing(void);
pause_summary resume_tracing(void);

#endif
