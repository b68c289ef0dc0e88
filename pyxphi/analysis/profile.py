"""Time by region: the flat profile and the butterfly."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis import _loops
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.window import Window, window_of
from pyxphi.log.contents import ROOT_PATH, CallPaths, reading
from pyxphi.log.tables.regions import KINDS, NO_PATH

NS_PER_S = 1e9


@dataclass(frozen=True)
class PathTimes:
    """Arrays indexed by path. Times are clipped to the window."""

    calls: NDArray[np.int64]  # those that overlap the window
    open_calls: NDArray[np.int64]
    total_ns: NDArray[np.int64]
    self_ns: NDArray[np.int64]


@dataclass
class RegionTimes:
    """Summed over ranks. A call inside another of the same name adds to `calls` and `self_ns`."""

    name: str
    total_ns_by_rank: NDArray[np.int64]  # in the order of `logs.ranks`
    calls: int = 0
    recursive_calls: int = 0
    open_calls: int = 0
    self_ns: int = 0
    is_offload: bool = False
    self_ns_by_kind: dict[str, int] = field(default_factory=lambda: defaultdict(int))

    @property
    def total_ns(self) -> int:
        return int(self.total_ns_by_rank.sum())

    @property
    def kind(self) -> str:
        """The kind under which most of its own time falls."""
        return max(self.self_ns_by_kind, key=self.self_ns_by_kind.__getitem__)


@dataclass
class CallEdge:
    """What `callee` did when `caller` called it; `caller` is None at the top."""

    caller: str | None
    callee: str
    calls: int = 0
    recursive_calls: int = 0
    total_ns: int = 0
    self_ns: int = 0


def path_times(rank: AlignedRank, window: Window) -> PathTimes:
    return _path_times_in_each(rank, [window])[0]


def merged_paths(logs: RunLogs) -> tuple[CallPaths, dict[int, NDArray[np.int64]]]:
    """The calling tree of all ranks together, and by rank, where each of its paths is in that."""
    node_of = {ROOT_PATH: 0}
    node_of_path = {}
    for rank in logs.ranks:
        nodes = [0]
        for row in rank.log.paths.rows[1:]:
            nodes.append(node_of.setdefault(row._replace(parent=nodes[row.parent]), len(node_of)))
        node_of_path[rank.number] = np.array(nodes, np.int64)
    return CallPaths(list(node_of)), node_of_path


def flat_profile(logs: RunLogs, window: Window) -> list[RegionTimes]:
    """The regions that ran within the window, the largest self time first."""
    return logs.cached(("flat profile", window), lambda: _sum_by_name(logs, window))


def _sum_by_name(logs: RunLogs, window: Window) -> list[RegionTimes]:
    regions: dict[str, RegionTimes] = {}
    for index, rank in enumerate(logs.ranks):
        # A region's energy needs the whole program's times too, and one pass gives both.
        paths, times = rank.log.paths, _path_times_in_each(rank, [window, window_of(logs)])[0]
        for path in np.flatnonzero(times.calls | times.total_ns):
            name, calls = paths.name[path], int(times.calls[path])
            if name not in regions:
                regions[name] = RegionTimes(name, np.zeros(len(logs.ranks), np.int64))
            region = regions[name]
            region.calls += calls
            region.open_calls += int(times.open_calls[path])
            region.self_ns += int(times.self_ns[path])
            region.self_ns_by_kind[KINDS[paths.kind[path]]] += int(times.self_ns[path])
            region.is_offload |= bool(paths.offload[path])
            if paths.recursive[path]:
                region.recursive_calls += calls
            else:
                region.total_ns_by_rank[index] += times.total_ns[path]
    return sorted(regions.values(), key=lambda region: -region.self_ns)


def butterfly(logs: RunLogs, window: Window) -> list[CallEdge]:
    """Recursive calls are counted apart, and their time lies in the outermost call's total."""
    edges: dict[tuple[str | None, str], CallEdge] = {}
    for rank in logs.ranks:
        paths, times = rank.log.paths, path_times(rank, window)
        for path in np.flatnonzero(times.calls | times.total_ns):
            parent = paths.parent[path]
            key = (None if parent == NO_PATH else paths.name[parent], paths.name[path])
            edge = edges.setdefault(key, CallEdge(*key))
            edge.self_ns += int(times.self_ns[path])
            if paths.recursive[path]:
                edge.recursive_calls += int(times.calls[path])
            else:
                edge.calls += int(times.calls[path])
                edge.total_ns += int(times.total_ns[path])
    return sorted(edges.values(), key=lambda edge: -edge.total_ns)


def _path_times_in_each(rank: AlignedRank, windows: list[Window]) -> list[PathTimes]:
    known: dict[Window, PathTimes] = rank.cached("path times", dict)
    paths = rank.log.paths
    wanted = {each: np.zeros((len(paths), 3), np.int64) for each in windows if each not in known}
    with reading(rank.log.path):
        for events in rank.events() if wanted else ():
            for window, sums in wanted.items():
                _loops.add_path_sums(events, window, sums)
    known |= {window: _times_of(paths, sums) for window, sums in wanted.items()}
    return [known[window] for window in windows]


def _times_of(paths: CallPaths, sums: NDArray[np.int64]) -> PathTimes:
    calls, open_calls, total_ns = sums.T.copy()
    children_ns = np.zeros_like(total_ns)
    np.add.at(children_ns, paths.parent, total_ns)
    # Negative only where a parent's rows were dropped, which the run's summary shows.
    return PathTimes(calls, open_calls, total_ns, np.maximum(total_ns - children_ns, 0))
