"""Replays all ranks' MPI calls on an ideal network. It runs in one process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import numpy as np

from pyxphi.analysis.arrays import Ints
from pyxphi.analysis.figure import Unavailable
from pyxphi.analysis.mpi.trace import MpiTrace
from pyxphi.analysis.mpi.waits import Waits
from pyxphi.analysis.window import RankInWindow, RunInWindow
from pyxphi.errors import UnavailableError
from pyxphi.log.tables.mpi import MPI_CALLS


@final
@dataclass(frozen=True)
class Replay:
    trace: MpiTrace
    ideal_ns: int
    relaxed_calls: int  # those that were let pass, as they would deadlock otherwise
    waits: Waits | Unavailable
    after_finalize_ns: Ints  # by rank, its work after it has waited in MPI_Finalize


def why_not_whole(run: RunInWindow) -> Unavailable | None:
    """Says why the ranks' time cannot be compared at all, if so."""
    if missing := run.logs.size - len(run.ranks):
        return Unavailable(
            f"the logs of {missing} of the {run.logs.size} ranks are missing or unreadable",
            "put every rank's file in the run's folder",
        )
    if not run.window.length_ns:
        return Unavailable("the window has no length", "choose another --region")
    return None


def replay_of(
    run: RunInWindow, load_trace: Callable[[], MpiTrace | Unavailable]
) -> Replay | Unavailable:
    if (why := why_not_whole(run)) is not None:
        return why
    if not (trace := load_trace()):
        return trace
    if trace.has_outsiders:
        return Unavailable(
            "the ranks communicated with processes outside MPI_COMM_WORLD",
            "start all processes with one mpirun",
        )
    if trace.has_other_threads:
        return Unavailable(
            "several threads communicated, and the trace does not say which waited for which",
            "make the MPI calls on the thread that starts the recording",
        )
    start_ns = int(run.window.starts_ns[0])
    begins = np.array([rank.begin_ns for rank in run.ranks], np.int64)
    finishes = np.array([rank.scope.ends_ns.max(initial=start_ns) for rank in run.ranks])
    last_rank, end_ns = int(finishes.argmax()), int(finishes.max())
    try:
        relaxed_calls = trace.graph.replay(run.window, begins, finishes)
    except UnavailableError as error:
        return Unavailable.of(error)
    try:
        waits: Waits | Unavailable = Waits(trace, last_rank, end_ns)
    except UnavailableError as error:
        waits = Unavailable.of(error)
    # What a rank does after it has waited in MPI_Finalize cannot begin before all have got there.
    tails_ns = np.array([_useful_after_final_wait_ns(run, rank) for rank in run.ranks])
    ideal_ns = int((finishes - tails_ns).max() + tails_ns.max())
    return Replay(trace, ideal_ns, relaxed_calls, waits, tails_ns)


def _useful_after_final_wait_ns(run: RunInWindow, rank: RankInWindow) -> int:
    if rank.number not in run.logs.setup.final_waits:
        return 0
    left_ns = int(rank.read(MPI_CALLS.name, -1)["end_ns"][0])
    return int(rank.scope.overlap_ns(min(left_ns, rank.end_ns), rank.end_ns))
