"""Replays all ranks' MPI calls on an ideal network. It runs in one process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import final

import numpy as np

from pyxphi.analysis.figure import Unavailable
from pyxphi.analysis.mpi.trace import MpiTrace
from pyxphi.analysis.mpi.waits import Waits
from pyxphi.analysis.window import RunInWindow
from pyxphi.errors import UnavailableError


@final
@dataclass(frozen=True)
class Replay:
    trace: MpiTrace
    ideal_ns: int
    relaxed_calls: int  # those that were let pass, as they would deadlock otherwise
    waits: Waits | Unavailable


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
    return Replay(trace, int(finishes.max()), relaxed_calls, waits)
