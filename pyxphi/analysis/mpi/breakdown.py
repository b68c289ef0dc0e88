"""Splits each rank's part of a window into useful time, MPI and waiting, by call path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis._sums import add_overlaps
from pyxphi.analysis.arrays import Floats, Ints
from pyxphi.analysis.figure import Figure, Unavailable, Value
from pyxphi.analysis.logs import map_here
from pyxphi.analysis.mpi.call_time import CallTime
from pyxphi.analysis.mpi.replay import Replay, why_not_whole
from pyxphi.analysis.mpi.setup import Setup, Startup
from pyxphi.analysis.mpi.trace import MpiTrace, may_call_mpi, why_untraced
from pyxphi.analysis.mpi.waits import Waits
from pyxphi.analysis.pop.thread_time import ThreadTime, thread_time
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import RankInWindow, RunInWindow
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_PAUSES, Action
from pyxphi.log.tables.regions import EVENTS, KINDS, NO_PATH

_COMMUNICATION_KINDS = (KINDS.index("halo"), KINDS.index("reduce"))
_MOST_SETUP_ROWS = 64
_NO_MESSAGES = Unavailable(
    "the ranks sent no MPI message, so any waiting for each other was not seen",
    'if they talk through NCCL, Gloo or sockets, mark those calls with kind="halo" or "reduce"',
)


@dataclass(frozen=True)
class RankTime:
    """One rank's time within its scope.

    The `path_` arrays hold its first thread's self time by path, and path 0 is the time outside all
    regions. Waiting and the critical path are known only where `Breakdown.waits` is.
    """

    useful_ns: Figure
    team: ThreadTime
    path_ns: Ints
    path_mpi_ns: Ints
    path_waiting_ns: Ints
    path_critical_ns: Ints
    setup_ns: int = 0  # before it began, and in starting and ending MPI
    between_polls_ns: int = 0
    by_function: Mapping[str, Sequence[int]] = field(default_factory=dict)  # as in `CallTime`
    traffic: Ints | None = None  # rows of sender, receiver, messages and bytes
    why_not_replayable: Unavailable | None = None


@dataclass(frozen=True)
class Breakdown:
    ranks: list[RankTime]  # in the order of `RunInWindow.ranks`
    why_untraced: Unavailable | None  # then regions of kind halo and reduce stand in for MPI
    useful_ns: Floats | Unavailable  # by rank
    replay: Replay | Unavailable
    waits: list[Floats] | Unavailable  # for each rank, rows of waiter, awaited and seconds by kind


def breakdown_of(run: RunInWindow, replay: Replay | Unavailable) -> Breakdown:
    logs, whole = run.logs, why_not_whole(run)
    untraced = _first([why_untraced(rank) for rank in run.ranks])
    if untraced is None and logs.size > 1 and logs.complete and not any(map(_talks, run.ranks)):
        untraced = _NO_MESSAGES
    wait_rows: list[Floats] = []
    if untraced is None:
        waiting = _waiting(run, replay.waits if replay else replay, wait_rows)
        # Sending a replay's waits to other processes would take longer than summing them here.
        trace, map_ = (replay.trace, map_here) if replay else (None, logs.map)
        ranks = list(map_(partial(_from_calls, logs.size, logs.running, trace), run.ranks, waiting))
        ranks = list(map(partial(_without_final_wait, logs.setup), ranks, run.ranks))
        if run.window.region is None and logs.setup.startups:
            ranks = list(map(_with_even_launch, ranks, run.ranks, logs.setup.startups))
    else:
        ranks = list(logs.map(_from_declared_regions, run.ranks))
        if whole is None and may_call_mpi(logs) and not _communicates(run.paths.kind).any():
            reason = f"{untraced.reason}, and no region is of kind halo or reduce"
            whole = Unavailable(reason, untraced.remedy)
    unknown = _first([whole, *(time.useful_ns for time in ranks)])
    useful_ns = np.array([time.useful_ns.value for time in ranks], float)
    faults = [each for time in ranks for each in (time.useful_ns, time.why_not_replayable)]
    no_replay = _first([replay, *faults])
    no_waits = _first([replay and replay.waits, *faults])
    return Breakdown(
        ranks,
        untraced,
        useful_ns if unknown is None else unknown,
        replay if no_replay is None else no_replay,
        wait_rows if no_waits is None else no_waits,
    )


def _first(results: Sequence[object]) -> Unavailable | None:
    return next((each for each in results if isinstance(each, Unavailable)), None)


def _talks(rank: RankInWindow) -> bool:
    """Whether a rank has made any MPI call but those that start and end MPI."""
    actions = rank.log.read(MPI_CALLS.name, 0, _MOST_SETUP_ROWS + 1)["action"]
    is_setup = np.isin(actions, (Action.STARTUP, Action.SETUP, Action.OWN))
    return rank.is_imported or rank.log.has(MPI_PAUSES.name) or not is_setup.all()


def _waiting(
    run: RunInWindow, waits: Waits | Unavailable, rows: list[Floats]
) -> Iterator[list[Spans]]:
    """Yields when each rank waited and when it was on the critical path, and adds to `rows`.

    These sets are as large as the trace, so each is made only when its rank's turn has come.
    """
    for rank in run.ranks:
        if waits and run.logs.size > 1:
            waiting, seconds = waits.of_rank(rank.number, rank.scope)
            rows.append(_pairs(rank.number, seconds))
            yield [waiting, waits.critical_path_on(rank.number, rank.begin_ns, run.window)]
        else:
            yield []


def _from_calls(
    world_size: int,
    running: set[int],
    trace: MpiTrace | None,
    rank: RankInWindow,
    waits: list[Spans],
) -> RankTime:
    calls = CallTime(rank, world_size, trace)
    path_ns, path_mpi_ns, *with_waits = _self_times(rank, [calls.spans, *waits])
    waiting_ns, critical_ns = with_waits or (path_ns * 0, path_ns)
    before_ns = rank.window.overlap_ns(0, rank.begin_ns) if rank.window.region is None else 0
    return RankTime(
        useful_ns=calls.useful_ns(rank.number in running),
        team=thread_time(rank, rank.scope, calls.spans),
        path_ns=path_ns,
        path_mpi_ns=path_mpi_ns,
        path_waiting_ns=waiting_ns,
        path_critical_ns=critical_ns,
        setup_ns=calls.sums.setup_ns + int(before_ns),
        between_polls_ns=calls.sums.between_polls_ns,
        by_function=calls.by_function,
        traffic=_pairs(rank.number, calls.by_receiver),
        why_not_replayable=calls.why_not_replayable(),
    )


def _from_declared_regions(rank: RankInWindow) -> RankTime:
    (path_ns,) = _self_times(rank, [])
    mpi_ns = path_ns * _communicates(rank.log.paths.kind)
    useful_ns = Value(float(rank.scope.length_ns - mpi_ns.sum()))
    team = thread_time(rank, rank.scope, Spans.covering([], []))
    return RankTime(useful_ns, team, path_ns, mpi_ns, path_ns * 0, path_ns)


def _communicates(kinds: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isin(kinds, _COMMUNICATION_KINDS)


def _pairs(rank: int, by_partner: NDArray[Any]) -> NDArray[Any]:
    """Returns the rows that are not all zero, each after the rank's number and its own."""
    partners = np.flatnonzero(by_partner.any(axis=1))
    return np.column_stack([np.full_like(partners, rank), partners, by_partner[partners]])


def _without_final_wait(setup: Setup, time: RankTime, rank: RankInWindow) -> RankTime:
    """A wait in MPI_Finalize is one for a slower rank, and no cost of ending MPI."""
    waited_ns = int(rank.scope.overlap_ns(*setup.final_waits.get(rank.number, (0, 0))))
    return replace(time, setup_ns=max(time.setup_ns - waited_ns, 0))


def _with_even_launch(time: RankTime, rank: RankInWindow, startup: Startup) -> RankTime:
    """Makes a rank's useful time before MPI its prelude, as if all ranks had begun at once.

    The window may lack the prelude of a rank that began early, and holds its loading of MPI.
    """
    in_window_ns = int(rank.window.overlap_ns(startup.begin_ns, startup.call_ns))
    gain_ns = startup.start_ns - startup.begin_ns - in_window_ns
    mpi_ns = time.path_mpi_ns.copy()
    mpi_ns[NO_PATH] = max(mpi_ns[NO_PATH] - gain_ns, 0)
    useful_ns = time.useful_ns + gain_ns
    return replace(time, useful_ns=useful_ns, setup_ns=time.setup_ns - gain_ns, path_mpi_ns=mpi_ns)


def _self_times(rank: RankInWindow, others: Sequence[Spans]) -> list[Ints]:
    """Returns the first thread's self time by path, within the scope and within each other set."""
    parents, sets = rank.log.paths.parent, [rank.scope, *others]
    totals = [np.zeros(len(parents), np.int64) for _ in sets]
    unknown = [pair for pair in zip(sets, totals, strict=True) if pair[0].length_ns]
    if (in_scope_ns := _times_from_profile(rank)) is not None:
        totals[0][:] = in_scope_ns
        unknown = [pair for pair in unknown if pair[1] is not totals[0]]
    for events in rank.events() if unknown else ():
        columns = events["start_ns"], events["end_ns"], events["path"], events["thread"]
        for spans, total in unknown:
            add_overlaps(spans, *columns, total)
    for spans, total in zip(sets, totals, strict=True):
        total[NO_PATH] = spans.length_ns
        np.subtract.at(total, parents[NO_PATH + 1 :], total[NO_PATH + 1 :].copy())
    return [np.maximum(total, 0) for total in totals]


def _times_from_profile(rank: RankInWindow) -> Ints | None:
    """Returns each path's time in the scope, where the profile implies it and so saves a pass."""
    window, paths = rank.window, rank.log.paths
    if len(rank.log.threads) > 1:
        return None
    if window.region is None or rank.scope.length_ns == window.length_ns:
        return rank.times.total_ns
    if rank.log.dropped_rows(EVENTS.name):
        return None
    # One thread's calls nest: a path lies within the region, or holds it, or is apart from it.
    is_within = paths.inside(paths.named(window.region))
    total_ns = rank.times.total_ns * is_within
    for path in range(len(paths) - 1, NO_PATH, -1):
        if not is_within[paths.parent[path]]:
            total_ns[paths.parent[path]] += total_ns[path]
    return total_ns
