/* The start and the end of MPI. */
#include <unistd.h>

#include "control.h"
#include "trace.h"

static void (*lifecycle_listener)(int moment, mpi_library *library);
static pid_t listening_process;

void set_lifecycle_listener(void (*listener)(int moment, mpi_library *library)) {
    listening_process = getpid();
    lifecycle_listener = listener;
}

static void announce(int moment, const mpi_call *call) {
    if (lifecycle_listener && getpid() == listening_process && !call->thread->is_inside_mpi)
        lifecycle_listener(moment, call->library);
}

static int run_as(mpi_call *call, int action) {
    call->detail = action;
    return call->is_traced ? on_plain(call) : pass_on(call);
}

int on_init(mpi_call *call) {
    int status = run_as(call, STARTUP);
    if (status == SUCCESS) announce(AFTER_INIT, call);
    return status;
}

int on_finalize(mpi_call *call) {
    announce(BEFORE_FINALIZE, call);
    return run_as(call, SETUP);
}
