/* The start and the end of MPI, and the calls that pyxphi makes for itself. */
#include <unistd.h>

#include "control.h"
#include "shim.h"

static void (*lifecycle_listener)(int moment, mpi_library *library);
static pid_t listening_process;
static _Thread_local thread_state thread;

thread_state *this_thread(void) { return &thread; }

void set_lifecycle_listener(void (*listener)(int moment, mpi_library *library)) {
    listening_process = getpid();
    lifecycle_listener = listener;
}

static void announce(int moment, const mpi_call *call) {
    if (lifecycle_listener && getpid() == listening_process)
        lifecycle_listener(moment, call->library);
}

int on_init(mpi_call *call) {
    int status = pass_on(call);
    if (status == SUCCESS) announce(AFTER_INIT, call);
    return status;
}

int on_finalize(mpi_call *call) {
    announce(BEFORE_FINALIZE, call);
    return pass_on(call);
}

void begin_own_messages(void) { thread.is_own++; }

void end_own_messages(void) { thread.is_own--; }
