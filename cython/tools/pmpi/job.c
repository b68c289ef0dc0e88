#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock_exchange.h"
#include "control.h"
#include "core/lanes.h"
#include "core/notes.h"
#include "trace.h"

static own_comm world;
static clock_exchange clocks;
static pid_t member; /* a forked child is none */

/* XPHI_RANKS holds how many ranks record, and whether they compare clocks. It is no part of the
 * journal, because a rank that has nowhere to write must still answer the others. */
static int recording_ranks(int *compares_clocks) {
    const char *text = getenv("XPHI_RANKS");
    int size = 0;
    return text && sscanf(text, "%d %d", &size, compares_clocks) == 2 ? size : 0;
}

static void report_other_size(xphi_journal *journal, const mpi_library *library, int size,
                              int expected_size) {
    if (size == 1)
        xphi_report(journal, XPHI_WRONG_LAUNCHER,
                    "the launcher started %d processes, but each is an MPI world of one rank: the "
                    "launcher does not belong to the program's MPI (%.40s). Use that MPI's own "
                    "mpirun, give srun the right --mpi, or for mpi4py set MPI4PY_LIBMPI to the "
                    "launcher's libmpi",
                    expected_size, library->version);
    else if (journal->is_host)
        xphi_report(journal, XPHI_WRONG_LAUNCHER,
                    "MPI has %d ranks, but the launcher's variables gave %d; start the recording "
                    "with pyxphi.record() after MPI has started",
                    size, expected_size);
    else
        xphi_report(
            journal, XPHI_WRONG_LAUNCHER,
            "MPI has %d ranks, but pyxphi was started for %d; put the launcher first, as in "
            "`mpirun -n %d pyxphi record PROGRAM`",
            size, expected_size, size);
}

void check_world(mpi_library *library) {
    xphi_journal *journal = xphi_active();
    if (!journal || is_helper_of_traced_process(journal)) return;
    own_comm all = world_of(library);
    int compares_clocks, expected_size = recording_ranks(&compares_clocks);
    xphi_describe(journal, "/", "mpi_library", library->version);
    xphi_note(journal, "[\"attributes\", \"/\", {\"mpi_rank\": %d}]", all.rank);
    int is_other_job = expected_size && all.size != expected_size;
    if (is_other_job) report_other_size(journal, library, all.size, expected_size);
    if (is_other_job && !journal->is_host)
        return describe_untraced(journal, "the program's MPI ranks are not the recording's; start "
                                          "`pyxphi record` with the program's own launcher");
    claim_trace(journal);
    /* The thread that starts MPI is the rank's first, even if it marks nothing. */
    xphi_lane_of_thread(journal, NULL);
}

static void compare_clocks(void) {
    clock_offsets_row row = measure_clock(&clocks, &world);
    xphi_journal *journal = xphi_active();
    if (journal && !is_helper_of_traced_process(journal))
        xphi_append(xphi_table_named(journal, TABLE_CLOCK_OFFSETS), &row);
}

void join_job(mpi_library *library, int is_collective) {
    int compares_clocks = 0, expected_size = recording_ranks(&compares_clocks);
    own_comm all = world_of(library);
    if (all.size != expected_size || !(compares_clocks || is_collective)) return;
    xphi_mpi_begin_own_messages();
    member = getpid();
    world = duplicate(&all);
    clocks = compares_clocks ? open_clock_exchange(&world) : (clock_exchange){0};
    if (compares_clocks) compare_clocks();
    xphi_mpi_end_own_messages();
}

int leave_job(int is_well, int stays_in_mpi) {
    if (member != getpid()) return is_well;
    xphi_mpi_begin_own_messages();
    int all_stay = all_agree(&world, is_well, is_well);
    if (all_stay && clocks.measurers.library) {
        compare_clocks();
        close_clock_exchange(&clocks);
    }
    if (all_stay) all_stay = all_agree(&world, stays_in_mpi, 1);
    xphi_mpi_end_own_messages();
    if (!all_stay) member = 0;
    return all_stay;
}

void part_from_job(void) {
    if (member != getpid()) return;
    member = 0;
    xphi_mpi_begin_own_messages();
    all_agree(&world, 1, 1);
    free_comm(&world);
    xphi_mpi_end_own_messages();
}
