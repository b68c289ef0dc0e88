#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clock_exchange.h"
#include "control.h"
#include "core/lanes.h"
#include "core/notes.h"
#include "placement.h"
#include "trace.h"

static own_comm world;
static clock_exchange clocks;
static pid_t member; /* a forked child is none */

/* What XPHI_RANKS says. It is no part of the journal, because a rank that has nowhere to write
 * must still answer the others. */
typedef struct {
    int size;      /* by the launcher's variables, or 0 if they give none */
    int on_node;   /* how many of those are on this node, or 0 */
    int wants_mpi; /* they say that MPI must have more than one rank */
    int may_talk;  /* all ranks run under pyxphi, as far as the user has said */
    pid_t host;
} launch;

/* Returns 0 where the other ranks are known not to record. */
static int read_launch(launch *own) {
    const char *text = getenv("XPHI_RANKS");
    return text && sscanf(text, "%d %d %d %d %d", &own->size, &own->on_node, &own->wants_mpi,
                          &own->may_talk, &own->host) == 5;
}

/* Returns whether each rank of this MPI job has a recording of its own. That is not so if the
 * launcher is part of the recorded command, which shows in the process group that it gives to a
 * rank. All ranks must come to the same answer. */
static int has_rank_to_itself(const launch *own, int size) {
    return size == own->size || getpgid(own->host) == getpgrp();
}

static void report_lone_ranks(xphi_journal *journal, const mpi_library *library, int size) {
    char count[16] = "several";
    if (size) snprintf(count, sizeof count, "%d", size);
    xphi_report(journal, XPHI_WRONG_LAUNCHER,
                "the launcher started %s processes, but each is an MPI world of one rank: the "
                "launcher does not belong to the program's MPI (%.40s). Use that MPI's own "
                "mpirun, by its full path if another hides it; give srun the right --mpi; or for "
                "mpi4py set MPI4PY_LIBMPI to the launcher's libmpi",
                count, library->version);
}

static void report_inner_launcher(xphi_journal *journal, int size) {
    xphi_report(journal, XPHI_WRONG_LAUNCHER,
                "MPI has %d ranks, but pyxphi was not started for each; put the launcher first, "
                "as in `mpirun -n %d pyxphi record PROGRAM`",
                size, size);
}

static void report_other_rank(xphi_journal *journal, int size) {
    xphi_report(journal, XPHI_WRONG_LAUNCHER,
                "MPI has %d ranks, which the launcher's variables do not give, and "
                "--no-clock-exchange keeps them from agreeing on one run; leave it out, or set "
                "PYXPHI_RANK, PYXPHI_SIZE and PYXPHI_JOB",
                size);
}

static void leave_untraced(xphi_journal *journal) {
    describe_untraced(journal, "the program's MPI ranks are not the recording's; start "
                               "`pyxphi record` with the program's own launcher");
}

/* Compares MPI's ranks with the launcher's. Returns whether this process may be traced. */
static int check_launch(xphi_journal *journal, const own_comm *all) {
    launch own;
    if (!read_launch(&own) || all->size == own.size) return 1;
    if (all->size == 1) {
        if (own.wants_mpi) report_lone_ranks(journal, all->library, own.size);
        return journal->is_host || !own.wants_mpi;
    }
    if (!has_rank_to_itself(&own, all->size)) return report_inner_launcher(journal, all->size), 0;
    if (own.may_talk) return 1;
    if (!own.size && journal->header->rank == all->rank) return note_size(journal, all->size), 1;
    report_other_rank(journal, all->size);
    return journal->is_host;
}

void check_world(mpi_library *library) {
    xphi_journal *journal = xphi_active();
    if (!journal || is_helper_of_traced_process(journal)) return;
    own_comm all = world_of(library);
    xphi_describe(journal, "/", "mpi_library", library->version);
    xphi_note(journal, "[\"attributes\", \"/\", {\"mpi_rank\": %d}]", all.rank);
    if (!check_launch(journal, &all)) return leave_untraced(journal);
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
    own_comm all = world_of(library);
    xphi_journal *journal = xphi_active();
    launch own;
    if (!read_launch(&own) || !(own.may_talk || is_collective)) return;
    if (all.size == 1 ? own.size != 1 : !has_rank_to_itself(&own, all.size)) return;
    int needs_placing = all.size > 1 && !is_collective;
    /* Across nodes a missing log proves nothing, as each may have a disk of its own. */
    if (needs_placing && own.on_node == all.size && own.size == all.size &&
        !all_ranks_record(journal, all.size))
        return;
    xphi_mpi_begin_own_messages();
    world = duplicate(&all);
    if (!needs_placing || settle_placement(journal, &world)) {
        member = getpid();
        clocks = own.may_talk ? open_clock_exchange(&world) : (clock_exchange){0};
        if (own.may_talk) compare_clocks();
    } else {
        free_comm(&world);
        if (journal) report_inner_launcher(journal, all.size), leave_untraced(journal);
    }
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
