"""Time by region, by pair of caller and callee, and as a tree."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.window import RunInWindow
from pyxphi.log.tables.regions import KINDS, NO_PATH

OUTSIDE_REGIONS = "(outside all regions)"

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Times:
    """Calls and time, summed over ranks, and how the ranks' totals spread.

    A recursive call, which is one inside another of the same name, adds nothing to `total_s`.
    """

    calls: int
    recursive_calls: int
    open_calls: int
    total_s: float
    self_s: float
    rank_min_s: float
    rank_mean_s: float
    rank_max_s: float


@dataclass(frozen=True)
class Region(Times):
    self_s_by_kind: Mapping[str, float]

    @property
    def kind(self) -> str:
        """The kind under which most of its self time falls."""
        return max(self.self_s_by_kind, key=self.self_s_by_kind.__getitem__)


class CallEdge(NamedTuple):
    caller: str | None  # None at the top
    callee: str


@dataclass(frozen=True)
class Branch:
    """A region under one chain of callers."""

    name: str
    parent: int | None  # its key in `RegionTree.branches`
    times: Times
    paths: list[int]  # in `RunInWindow.paths`: several where calls recurse or differ in kind


@dataclass(frozen=True)
class RegionTree:
    branches: Mapping[int, Branch]
    outside: Times  # the part of the window in which no thread of a rank was in any region


def flat_profile(run: RunInWindow) -> dict[str, Region]:
    """Returns the regions that ran within the window, the largest self time first."""
    by_kind: dict[str, dict[str, float]] = defaultdict(dict)
    names_and_kinds = zip(run.paths.name, run.paths.kind.tolist(), strict=True)
    for (name, kind), times in sorted(_grouped(run, names_and_kinds).items()):
        by_kind[name][KINDS[kind]] = times.self_s
    regions = sorted(_grouped(run, run.paths.name).items(), key=lambda it: (-it[1].self_s, it[0]))
    return {name: Region(**vars(times), self_s_by_kind=by_kind[name]) for name, times in regions}


def call_edges(run: RunInWindow) -> dict[CallEdge, Times]:
    """Returns what each region did when each other called it, the largest total first."""
    names = run.paths.name
    edges = (
        CallEdge(None if row.parent == NO_PATH else names[row.parent], row.name)
        for row in run.paths.rows
    )
    return dict(sorted(_grouped(run, edges).items(), key=lambda item: -item[1].total_s))


def region_tree(run: RunInWindow) -> RegionTree:
    """Returns the calling tree, in which a recursive call is folded into the outermost one.

    What a recursive call calls hangs under its nearest caller that is not recursive, so that
    siblings never overlap.
    """
    paths, branch_of, parent_for_children = run.paths, [NO_PATH], [NO_PATH]
    first_paths: dict[tuple[int, str], int] = {}
    members = defaultdict(list)
    for path, row in enumerate(paths.rows[1:], start=1):
        parent, caller = parent_for_children[row.parent], row.parent
        if paths.recursive[path]:
            while paths.name[caller] != row.name:
                caller = paths.rows[caller].parent
            branch_of.append(branch_of[caller])
            parent_for_children.append(parent)
        else:
            branch_of.append(first_paths.setdefault((parent, row.name), path))
            parent_for_children.append(branch_of[path])
        members[branch_of[path]].append(path)
    branches = {
        key: Branch(
            paths.name[key], parent_for_children[paths.parent[key]] or None, times, members[key]
        )
        for key, times in _grouped(run, branch_of).items()
    }
    outside_s, total_s = run.outside_s, sum(run.outside_s)
    spread_s = min(outside_s), total_s / len(outside_s), max(outside_s)
    return RegionTree(branches, Times(0, 0, 0, total_s, total_s, *spread_s))


def _grouped(run: RunInWindow, keys: Iterable[_Key]) -> dict[_Key, Times]:
    """Merges the ranks' paths that have the same key. There is a key for each of `run.paths`."""
    numbers: dict[_Key, int] = {}
    group_of = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    sums = np.zeros((5, len(numbers)), np.int64)
    least_ns, most_ns = np.full(len(numbers), np.inf), np.zeros(len(numbers))
    for rank in run.ranks:
        paths, times = run.merged_path_of[rank.number], rank.times
        recursive, groups = run.paths.recursive[paths], group_of[paths]
        calls = times.calls, times.calls * recursive, times.open_calls
        columns = *calls, times.total_ns * ~recursive, times.self_ns
        own = np.array([np.bincount(groups, column, len(numbers)) for column in columns])
        sums += own.astype(np.int64)
        least_ns, most_ns = np.minimum(least_ns, own[3]), np.maximum(most_ns, own[3])
    seconds = np.array([*sums[3:], least_ns, sums[3] / len(run.ranks), most_ns]) / NS_PER_S
    rows = zip(numbers, sums[:3].T.tolist(), seconds.T.tolist(), strict=True)
    return {key: Times(*calls, *times_s) for key, calls, times_s in rows if any(calls + times_s)}
