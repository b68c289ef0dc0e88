/* The calls that start and end MPI or further processes, and those of the Python binding. */
#include "control.h"
#include "core/notes.h"
#include "core/resources.h"
#include "job.h"
#include "trace.h"

int on_init(mpi_call *call) {
    if (!call->is_traced) return pass_on(call);
    /* Whether this process is traced is known only afterwards. */
    xphi_journal *journal = xphi_active();
    call->start_ticks = journal ? xphi_ticks(journal) : 0;
    call->thread->is_inside_mpi = 1;
    int status = pass_on(call);
    call->thread->is_inside_mpi = 0;
    xphi_read_resources(journal); /* The program's window leaves MPI's start and end out. */
    call->end_ticks = journal ? xphi_ticks(journal) : 0;
    if (status != SUCCESS) return status;
    if (call->function == F_MPI_Session_init) remember_session(handle_in(call, 2, 0));
    check_for_bypass();
    check_world(call->library);
    call->table = journal ? calls_table(call->thread) : NULL;
    record_action(call, call->detail);
    /* Starting a session is not collective, so the ranks cannot meet there. */
    if (call->detail == ACTION_STARTUP) join_job(call->library, 0);
    return status;
}

int on_finalize(mpi_call *call) {
    if (!call->is_traced) return pass_on(call);
    check_for_bypass(); /* Again, for the libraries that were loaded since. */
    xphi_read_resources(xphi_active());
    leave_job(1, 0);
    return on_plain(call);
}

int on_spawn(mpi_call *call) {
    xphi_journal *journal = xphi_active();
    if (journal)
        xphi_report(journal, XPHI_SPAWNED_RANKS,
                    "the processes that MPI_Comm_spawn starts are not recorded, so their regions "
                    "and time are missing; start them all with the launcher, as `pyxphi record -m "
                    "mpi4py.futures` does for MPIPoolExecutor");
    return on_plain(call);
}

void xphi_mpi_join(const char *path, int is_collective) {
    mpi_library *library = library_of_file(path);
    if (!library || !library->is_known) return;
    check_world(library);
    join_job(library, is_collective);
}

int xphi_mpi_leave(int is_well) {
    if (traced_library) check_for_bypass();
    return leave_job(is_well, 1);
}

void xphi_mpi_part(void) { part_from_job(); }
