"""Splits each rank's part of a window into useful time, MPI and waiting, by call path."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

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
from pyxphi.analysis.mpi.trace import Catalogue, MpiTrace, require_tracing, scratch_array, trace_of
from pyxphi.analysis.mpi.waits import Waits, critical_path, find_waits
from pyxphi.analysis.pop.thread_time import ThreadTime, thread_time
from pyxphi.analysis.profile import path_times
from pyxphi.analysis.spans import Spans, Times
from pyxphi.analysis.window import Window
from pyxphi.errors import UnavailableError
from pyxphi.log.schema import KINDS, NO_PATH

Part = Literal["calls", "useful", "replay", "waits"]

_COMMUNICATION_KINDS = (KINDS.index("halo"), KINDS.index("reduce"))
_NO_TIME = Spans.covering([], [])


@dataclass
class RankTime:
    """`scope` is the rank's own part of the window: its run, or its instances of the region.

    The arrays hold the first thread's self time by path; path 0 is the time outside all regions.
    """

    rank: AlignedRank
    scope: Spans
    team: ThreadTime
    useful_ns: float
    path_ns: Times
    path_mpi_ns: Times
    path_waiting_ns: Times | None = None
    path_critical_ns: Times | None = None
    setup_ns: int = 0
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
        self.waits: Waits | None = None
        self.ideal_ns = self.relaxed_calls = 0
        self._trace: MpiTrace | None = None
        self._path: dict[int, Spans] = {}
        self._window = Spans.covering(window.starts_ns, window.ends_ns)
        scopes = [_scope_of(rank, window) & self._window for rank in logs.ranks]
        with self._spoiling("useful", "replay", "waits"):
            _require_whole(logs, window)
        with self._spoiling("calls", "replay", "waits"):
            for rank in logs.ranks:
                require_tracing(rank)
        if "calls" in self.unavailable:
            with self._spoiling("useful"):
                self._use_declared_regions(logs, window, scopes)
            return
        with self._spoiling("replay", "waits"):
            if "replay" not in self.unavailable:
                self._follow_dependencies(logs, scopes)
        self.ranks = [self._use_calls(*pair) for pair in zip(logs.ranks, scopes, strict=True)]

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
        self.relaxed_calls = trace.graph.replay(
            self._window.starts_ns,
            self._window.ends_ns,
            self._window.lengths_before_ns,
            np.array([rank.begin_ns for rank in logs.ranks], np.int64),
            finishes,
            scratch_array(len(trace.rows), np.int64),
        )
        self.ideal_ns = int(finishes.max())
        with self._spoiling("waits"):
            self.waits = find_waits(trace)
            self._path = critical_path(self.waits, last_rank, start_ns, end_ns)

    def _use_calls(self, rank: AlignedRank, scope: Spans) -> RankTime:
        trace = self._trace
        batches = trace.batches(rank.number) if trace else self.catalogue.renumbered_batches(rank)
        mpi = MpiTime(batches, scope, self.size, self.function_sums)
        peers = np.flatnonzero(mpi.by_receiver[:, 0])
        senders = np.full_like(peers, rank.number)
        self.traffic.append(np.column_stack([senders, peers, mpi.by_receiver[peers]]))
        useful_ns = scope.length_ns - mpi.spans.length_ns - self._check_rank(rank, scope, mpi)
        sets = [scope, mpi.spans]
        if self.waits:
            own = self.waits.span_of(rank.number)
            waiting = Spans.covering(self.waits.starts_ns[own], self.waits.ends_ns[own])
            lived = Spans.covering([rank.begin_ns], [rank.end_ns]) & self._window
            sets += [waiting & scope, self._path.get(rank.number, _NO_TIME) & lived]
        path_ns, path_mpi_ns, *with_waits = _self_times(rank, sets, _needs_paths(rank, self.size))
        team = thread_time(rank, scope, mpi.spans)
        time = RankTime(rank, scope, team, max(useful_ns, 0), path_ns, path_mpi_ns)
        time.setup_ns, time.between_polls_ns = mpi.sums.setup_ns, mpi.sums.between_polls_ns
        if with_waits:
            time.path_waiting_ns, time.path_critical_ns = with_waits
        return time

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

    def _use_declared_regions(self, logs: RunLogs, window: Window, scopes: Sequence[Spans]) -> None:
        declared = [np.isin(rank.log.paths.kind, _COMMUNICATION_KINDS) for rank in logs.ranks]
        if self.size > 1 and not any(paths.any() for paths in declared):
            cause = self.unavailable["calls"]
            raise UnavailableError(
                f"{cause.reason}, and no region is of kind halo or reduce", cause.remedy
            )
        for rank, scope, communicates in zip(logs.ranks, scopes, declared, strict=True):
            if window.region is None and len(rank.log.threads) <= 1:
                path_ns = path_times(rank, window).self_ns.astype(np.int64)
                path_ns[NO_PATH] = scope.length_ns - path_ns[NO_PATH + 1 :].sum()
            else:
                (path_ns,) = _self_times(rank, [scope])
            mpi_ns = path_ns * communicates
            team = thread_time(rank, scope, _NO_TIME)
            useful_ns = float(scope.length_ns - mpi_ns.sum())
            self.ranks.append(RankTime(rank, scope, team, useful_ns, path_ns, mpi_ns))


def breakdown_of(logs: RunLogs, window: Window) -> Breakdown:
    parts: Breakdown = logs.cached(("breakdown", window), lambda: Breakdown(logs, window))
    return parts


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


def _needs_paths(rank: AlignedRank, size: int) -> bool:
    """A lone rank waits for nobody, so its regions need not be read a second time for that."""
    return size > 1 or bool(rank.log.paths.offload.any()) or bool(rank.log.tables("counters/"))


def _scope_of(rank: AlignedRank, window: Window) -> Spans:
    if window.region is None:
        return Spans.covering([rank.begin_ns], [rank.end_ns])
    is_wanted = rank.log.paths.named(window.region)
    pieces = []
    for events in rank.events() if is_wanted.any() else ():
        events = events[is_wanted[events["path"]]]
        pieces.append(Spans.covering(events["start_ns"], events["end_ns"]))
    return Spans.union(*pieces)


def _self_times(rank: AlignedRank, sets: Sequence[Spans], reads_events: bool = True) -> list[Times]:
    """For each set, how much of it the first thread spent in each path and not in its children."""
    parents = rank.log.paths.parent
    totals = [np.zeros(len(parents), np.int64) for _ in sets]
    for events in rank.events() if reads_events else ():
        columns = events["start_ns"], events["end_ns"], events["path"], events["thread"]
        for spans, total in zip(sets, totals, strict=True):
            add_overlaps(spans, *columns, total)
    for spans, total in zip(sets, totals, strict=True):
        total[NO_PATH] = spans.length_ns
        np.subtract.at(total, parents[NO_PATH + 1 :], total[NO_PATH + 1 :].copy())
    return [np.maximum(total, 0) for total in totals]
