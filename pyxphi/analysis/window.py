"""The stretch of aligned time that an analysis is about, and each rank's time within it."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.arrays import NS_PER_S, Bools, Ints
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.mpi.setup import Setup
from pyxphi.analysis.spans import Spans, merged, union
from pyxphi.errors import InputError
from pyxphi.log.contents import ROOT_PATH, CallPaths, reading
from pyxphi.log.tables.regions import NO_PATH


class AbsentRegionError(InputError):
    """The run never entered the region that was named."""


@dataclass(frozen=True, eq=False)
class Window(Spans):
    """The whole program, or when any rank is inside `region`. It has at least one interval."""

    region: str | None = None

    @property
    def length_s(self) -> float:
        return self.length_ns / NS_PER_S


@dataclass(frozen=True)
class PathTimes:
    """A rank's calls and time in a window, as arrays by call path."""

    calls: Ints  # those that overlap the window
    open_calls: Ints
    total_ns: Ints
    self_ns: Ints

    @property
    def ran(self) -> Bools:
        return np.asarray((self.calls | self.total_ns) > 0)


@dataclass(frozen=True, eq=False)
class RankInWindow(AlignedRank):
    """What every analysis of one rank starts from."""

    window: Window
    scope: Spans  # its own part of the window: its run, or its instances of the region
    times: PathTimes
    program_times: PathTimes  # in the whole program, whatever the window


@dataclass(frozen=True, eq=False)
class RunInWindow:
    logs: RunLogs
    program: Window
    window: Window
    ranks: list[RankInWindow]

    @cached_property
    def paths(self) -> CallPaths:
        """The calling tree of all ranks together."""
        return self._merged_paths[0]

    @cached_property
    def merged_path_of(self) -> dict[int, Ints]:
        """By rank, where each of its own paths is in `paths`."""
        return self._merged_paths[1]

    @cached_property
    def _merged_paths(self) -> tuple[CallPaths, dict[int, Ints]]:
        numbers, by_rank = {ROOT_PATH: NO_PATH}, {}
        for rank in self.ranks:
            own = [NO_PATH]
            for row in rank.log.paths.rows[1:]:
                own.append(numbers.setdefault(row._replace(parent=own[row.parent]), len(numbers)))
            by_rank[rank.number] = np.array(own, np.int64)
        return CallPaths(list(numbers)), by_rank

    @cached_property
    def outside_s(self) -> list[float]:
        """By rank, the part of the window in which none of its threads was in a region."""
        has_threads = any(len(rank.log.threads) > 1 for rank in self.ranks)
        return list((self.logs.map if has_threads else map)(_outside_s, self.ranks))

    def by_node(self) -> Iterator[list[RankInWindow]]:
        by_number = {rank.number: rank for rank in self.ranks}
        return ([by_number[rank.number] for rank in own] for own in self.logs.nodes.values())


def run_in_window(logs: RunLogs, region: str | None) -> RunInWindow:
    """Finds the window, and times every rank's call paths in it."""
    program = window = whole_program(logs)
    if region is None:
        scopes = [Spans.covering([rank.begin_ns], [rank.end_ns]) & window for rank in logs.ranks]
    else:
        scopes = list(logs.map(partial(_spans_inside, region), logs.ranks))
        if not len((inside := merged(scopes)).starts_ns):
            hint = _known_regions(logs, region)
            raise AbsentRegionError(f"the run has no region {region!r}; {hint}")
        window = Window(inside.starts_ns, inside.ends_ns, region)
    all_times = logs.map(partial(_path_times, list(dict.fromkeys([window, program]))), logs.ranks)
    ranks = [
        RankInWindow(
            rank.log, rank.number, rank.clock, rank.node, window, scope, times[0], times[-1]
        )
        for rank, scope, times in zip(logs.ranks, scopes, all_times, strict=True)
    ]
    return RunInWindow(logs, program, window, ranks)


def whole_program(logs: RunLogs, setup: Setup | None = None) -> Window:
    """Returns the time from the first rank's start to the last one's end, less MPI's setup."""
    setup = setup or logs.setup
    begin_ns = min(rank.begin_ns for rank in logs.ranks)
    end_ns = max(rank.end_ns for rank in logs.ranks)
    bounds_ns = np.array([begin_ns, *(edge for span in setup.spans for edge in span), end_ns])
    starts_ns, ends_ns = bounds_ns[0::2], bounds_ns[1::2]
    kept = np.flatnonzero(ends_ns > starts_ns) if np.any(ends_ns > starts_ns) else [0]
    return Window(starts_ns[kept], ends_ns[kept])


def spans_of(rank: AlignedRank, is_wanted: Bools) -> Spans:
    """Returns when any thread of the rank is on a wanted path. An interval may have no length."""
    starts_ns, ends_ns, count = np.empty(0, np.int64), np.empty(0, np.int64), 0
    for events in rank.events() if is_wanted.any() else ():
        for side in (starts_ns, ends_ns):  # in place, since these can be the largest arrays of all
            if count + len(events) > len(side):
                side.resize(count + count // 8 + len(events), refcheck=False)
        with reading(rank.log.path):
            count = _loops.cover(events, is_wanted.view(np.uint8), starts_ns, ends_ns, count)
    for side in (starts_ns, ends_ns):
        side.resize(count, refcheck=False)
    return Spans(*union(starts_ns, ends_ns))


def _outside_s(rank: RankInWindow) -> float:
    is_top = rank.log.paths.depth == 0
    inside_ns = int(rank.times.total_ns[is_top].sum())
    if len(rank.log.threads) > 1:  # their regions may overlap
        inside_ns = (spans_of(rank, is_top) & rank.window).length_ns
    return max(rank.window.length_ns - inside_ns, 0) / NS_PER_S


def _spans_inside(region: str, rank: AlignedRank) -> Spans:
    return spans_of(rank, rank.log.paths.named(region))


def _path_times(windows: list[Window], rank: AlignedRank) -> list[PathTimes]:
    """Times a rank's paths in each of the windows, in one pass over its events."""
    paths = rank.log.paths
    all_sums = np.zeros((len(windows), len(paths), 3), np.int64)
    with reading(rank.log.path):
        for events in rank.events():
            for window, sums in zip(windows, all_sums, strict=True):
                _loops.add_path_sums(events, window, sums)
    found = []
    for calls, open_calls, total_ns in all_sums.transpose(0, 2, 1).copy():
        self_ns = total_ns.copy()
        np.subtract.at(self_ns, paths.parent, total_ns)
        # It is negative only where a parent's rows were dropped, which the caveats show.
        found.append(PathTimes(calls, open_calls, total_ns, np.maximum(self_ns, 0)))
    return found


def _known_regions(logs: RunLogs, wanted: str) -> str:
    names = {name for rank in logs.ranks for name in rank.log.paths.name[1:]} - {wanted}
    nearest = difflib.get_close_matches(wanted, names, n=8, cutoff=0)
    return f"it has {', '.join(map(repr, nearest))}" if nearest else "it has no regions at all"
