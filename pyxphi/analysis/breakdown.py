"""Splits each rank's part of a window into useful time, MPI and waiting, by call path."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis._sums import add_overlaps
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.mpi.call_time import (
    NEGLIGIBLE_SHARE,
    MpiTime,
    empty_function_sums,
    paused_mpi_ns,
    require_known_useful_time,
)
from pyxphi.analysis.mpi.setup import Startup, startups
from pyxphi.analysis.mpi.trace import Catalogue, MpiTrace, require_tracing, trace_of
from pyxphi.analysis.mpi.waits import Waits
from pyxphi.analysis.pop.thread_time import ThreadTime, thread_time
from pyxphi.analysis.profile import path_times
from pyxphi.analysis.spans import Spans, Times
from pyxphi.analysis.window import Window, spans_inside
from pyxphi.errors import UnavailableError
from pyxphi.log.tables.mpi import MPI_CALLS
from pyxphi.log.tables.regions import EVENTS, KINDS, NO_PATH

Part = Literal["calls", "useful", "replay", "waits"]

_COMMUNICATION_KINDS = (KINDS.index("halo"), KINDS.index("reduce"))
_NO_TIME = Spans.covering([], [])


@dataclass
class RankTime:
    """All within the rank's scope.

    The arrays hold the first thread's self time by path; path 0 is the time outside all regions.
    """

    rank: AlignedRank
    team: ThreadTime
    useful_ns: float
    path_ns: Times
    path_mpi_ns: Times
    path_waiting_ns: Times | None = None
    path_critical_ns: Times | None = None
    setup_ns: int = 0  # before it began, and in starting and ending MPI
    between_polls_ns: int = 0


class Breakdown:
    """A part that is in `unavailable` must not be used, whatever its attributes hold."""

    def __init__(self, logs: RunLogs, window: Window) -> None:
        self.unavailable: dict[Part, UnavailableError] = {}
        self.runtime_ns = int(window.length_ns)
        self.size = logs.size
        self.ranks: list[RankTime] = []
        self.catalogue, self.function_sums = Catalogue(), empty_function_sums()
        self.traffic: list[NDArray[np.int64]] = []  # rows of sender, receiver, messages, bytes
        self.waits: list[NDArray[np.float64]] = []  # rows of waiter, awaited, seconds by kind
        self.ideal_ns = self.relaxed_calls = 0
        self._trace: MpiTrace | None = None
        self._waits: Waits | None = None
        self._window = window
        scopes = [scope_of(rank, window) for rank in logs.ranks]
        self.absent_ranks = sum(not scope.length_ns for scope in scopes)
        with self._spoiling("useful", "replay", "waits"):
            _require_whole(logs, window)
        with self._spoiling("calls", "replay", "waits"):
            for rank in logs.ranks:
                require_tracing(rank)
        if "calls" in self.unavailable:
            with self._spoiling("useful"):
                self._use_declared_regions(logs, scopes)
            return
        with self._spoiling("replay", "waits"):
            if "replay" not in self.unavailable:
                self._follow_dependencies(logs, scopes)
        self.ranks = [self._use_calls(*pair) for pair in zip(logs.ranks, scopes, strict=True)]
        if window.region is None:
            for time, startup in zip(self.ranks, startups(logs), strict=False):
                _count_prelude_alone(time, startup, window)

    def time_in_calls(self, rank: AlignedRank, scope: Spans) -> Spans:
        """Found anew each time, since it is as large as the rank's trace."""
        return self._sum_calls(rank, scope, empty_function_sums()).spans

    @contextlib.contextmanager
    def _spoiling(self, *parts: Part) -> Iterator[None]:
        try:
            yield
        except UnavailableError as error:
            for part in parts:
                self.unavailable.setdefault(part, UnavailableError(error.reason, error.remedy))

    def _follow_dependencies(self, logs: RunLogs, scopes: Sequence[Spans]) -> None:
        trace = self._trace = trace_of(logs)
        self.catalogue = trace.catalogue
        _require_replayable(trace)
        start_ns = int(self._window.starts_ns[0])
        finishes = np.array([scope.ends_ns.max(initial=start_ns) for scope in scopes])
        last_rank, end_ns = int(finishes.argmax()), int(finishes.max())
        begins = np.array([rank.begin_ns for rank in logs.ranks], np.int64)
        self.relaxed_calls = trace.graph.replay(self._window, begins, finishes)
        self.ideal_ns = int(finishes.max())
        with self._spoiling("waits"):
            self._waits = Waits(trace, last_rank, end_ns)

    def _use_calls(self, rank: AlignedRank, scope: Spans) -> RankTime:
        mpi = self._sum_calls(rank, scope, self.function_sums)
        self.traffic.append(_pairs(rank.number, mpi.by_receiver))
        useful_ns = scope.length_ns - mpi.spans.length_ns - self._check_rank(rank, scope, mpi)
        sets = [mpi.spans]
        if self._waits and self.size > 1:
            waiting, seconds = self._waits.of_rank(rank.number, scope)
            self.waits.append(_pairs(rank.number, seconds))
            sets += [
                waiting,
                self._waits.critical_path_on(rank.number, rank.begin_ns, self._window),
            ]
        path_ns, path_mpi_ns, *with_waits = _self_times(rank, self._window, scope, sets)
        team = thread_time(rank, scope, mpi.spans)
        time = RankTime(rank, team, max(useful_ns, 0), path_ns, path_mpi_ns)
        time.setup_ns, time.between_polls_ns = mpi.sums.setup_ns, mpi.sums.between_polls_ns
        if self._window.region is None:
            time.setup_ns += _overlap_ns(self._window, 0, rank.begin_ns)
        if self._waits:
            time.path_waiting_ns, time.path_critical_ns = with_waits or (path_ns * 0, path_ns)
        return time

    def _sum_calls(self, rank: AlignedRank, scope: Spans, function_sums: Times) -> MpiTime:
        trace = self._trace
        batches = trace.batches(rank.number) if trace else self.catalogue.renumbered_batches(rank)
        return MpiTime(batches, rank.log.length(MPI_CALLS.name), scope, self.size, function_sums)

    def _check_rank(self, rank: AlignedRank, scope: Spans, mpi: MpiTime) -> float:
        """Returns the rank's MPI time within pauses."""
        paused_ns = 0.0
        with self._spoiling("useful", "replay", "waits"):
            require_known_useful_time(rank, mpi, scope, self.runtime_ns, is_alone=self.size == 1)
            paused_ns = paused_mpi_ns(rank, scope, self.runtime_ns)
        with self._spoiling("replay", "waits"):
            if paused_ns:
                raise UnavailableError(
                    f"rank {rank.number} called MPI while the recording was paused",
                    "choose a --region that lies outside the pause",
                )
            if mpi.sums.unknown_ns > NEGLIGIBLE_SHARE * self.runtime_ns:
                raise UnavailableError(
                    f"rank {rank.number} spent {mpi.sums.unknown_ns / 1e9:.3g} s in MPI calls "
                    "whose partners the trace does not name",
                    "choose a --region without them; docs/mpi-tracing.md lists them",
                )
        return paused_ns

    def _use_declared_regions(self, logs: RunLogs, scopes: Sequence[Spans]) -> None:
        declared = [np.isin(rank.log.paths.kind, _COMMUNICATION_KINDS) for rank in logs.ranks]
        if self.size > 1 and not any(paths.any() for paths in declared):
            cause = self.unavailable["calls"]
            raise UnavailableError(
                f"{cause.reason}, and no region is of kind halo or reduce", cause.remedy
            )
        for rank, scope, communicates in zip(logs.ranks, scopes, declared, strict=True):
            (path_ns,) = _self_times(rank, self._window, scope, [])
            mpi_ns = path_ns * communicates
            team = thread_time(rank, scope, _NO_TIME)
            useful_ns = float(scope.length_ns - mpi_ns.sum())
            self.ranks.append(RankTime(rank, team, useful_ns, path_ns, mpi_ns))


def breakdown_of(logs: RunLogs, window: Window) -> Breakdown:
    return logs.cached(("breakdown", window), lambda: Breakdown(logs, window))


def _require_whole(logs: RunLogs, window: Window) -> None:
    if missing := logs.size - len(logs.ranks):
        raise UnavailableError(
            f"the logs of {missing} of the {logs.size} ranks are missing or unreadable",
            "put every rank's file in the run's folder",
        )
    if not window.length_ns:
        raise UnavailableError("the window has no length", "choose another --region")


def _require_replayable(trace: MpiTrace) -> None:
    if trace.has_outsiders:
        raise UnavailableError(
            "the ranks communicated with processes outside MPI_COMM_WORLD",
            "start all processes with one mpirun",
        )
    if trace.has_other_threads:
        raise UnavailableError(
            "several threads communicated, and the trace does not say which waited for which",
            "make the MPI calls on the thread that starts the recording",
        )


def _pairs(rank: int, by_partner: NDArray[Any]) -> NDArray[Any]:
    """The rows that are not all zero, each after the rank's number and its own."""
    partners = np.flatnonzero(by_partner.any(axis=1))
    return np.column_stack([np.full_like(partners, rank), partners, by_partner[partners]])


def _overlap_ns(window: Window, start_ns: int, end_ns: int) -> int:
    return int(window.overlap_ns([start_ns], [end_ns])[0])


def _count_prelude_alone(time: RankTime, startup: Startup, window: Window) -> None:
    """Before MPI, a rank's useful time is its prelude, as if all ranks had begun at once.

    The window may lack the prelude of a rank that began early, and holds its loading of MPI.
    """
    begin_ns = time.rank.begin_ns
    gain_ns = startup.start_ns - begin_ns - _overlap_ns(window, begin_ns, startup.call_ns)
    time.useful_ns += gain_ns
    time.setup_ns -= gain_ns
    time.path_mpi_ns[NO_PATH] = max(time.path_mpi_ns[NO_PATH] - gain_ns, 0)


def scope_of(rank: AlignedRank, window: Window) -> Spans:
    """The rank's own part of the window: its run, or its instances of the region."""
    if window.region is None:
        return Spans.covering([rank.begin_ns], [rank.end_ns]) & window
    return spans_inside(rank, window.region)


def _self_times(
    rank: AlignedRank, window: Window, scope: Spans, others: Sequence[Spans]
) -> list[Times]:
    """For `scope` and each other set, the first thread's time in each path less its children."""
    parents, sets = rank.log.paths.parent, [scope, *others]
    totals = [np.zeros(len(parents), np.int64) for _ in sets]
    unknown = [pair for pair in zip(sets, totals, strict=True) if pair[0].length_ns]
    if (in_scope_ns := _times_from_profile(rank, window, scope)) is not None:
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


def _times_from_profile(rank: AlignedRank, window: Window, scope: Spans) -> Times | None:
    """Each path's time in the scope, where the profile implies it and so saves a pass."""
    if len(rank.log.threads) > 1:
        return None
    total_ns = path_times(rank, window).total_ns
    if window.region is None or scope.length_ns == window.length_ns:
        return total_ns
    if rank.log.dropped_rows(EVENTS.name):
        return None
    # One thread's calls nest: a path lies within the region, or holds it, or is apart from it.
    parents, is_within = rank.log.paths.parent, rank.log.paths.named(window.region)
    for path in range(1, len(parents)):
        is_within[path] |= is_within[parents[path]]
    total_ns = total_ns * is_within
    for path in range(len(parents) - 1, NO_PATH, -1):
        if not is_within[parents[path]]:
            total_ns[parents[path]] += total_ns[path]
    return total_ns
