"""The stretch of aligned time that an analysis is about."""

import difflib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.setup import setup_spans
from pyxphi.errors import InputError

Times = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Window:
    """Sorted, disjoint intervals: the whole program, or when any rank is inside `region`."""

    starts_ns: Times
    ends_ns: Times
    region: str | None = None

    @property
    def length_ns(self) -> int:
        return int(self._elapsed_before_ns[-1])

    def overlap_ns(self, start_ns: ArrayLike, end_ns: ArrayLike) -> Times:
        """How much of each interval lies in the window."""
        return self.elapsed_ns(end_ns) - self.elapsed_ns(start_ns)

    def elapsed_ns(self, time_ns: ArrayLike) -> Times:
        """How much of the window has passed at each moment."""
        time_ns = np.asarray(time_ns)
        index = self._interval_at(time_ns)
        starts_ns = self.starts_ns[index]
        inside_ns = np.clip(time_ns, starts_ns, self.ends_ns[index])
        elapsed_ns: Times = inside_ns + (self._elapsed_before_ns[index] - starts_ns)
        return elapsed_ns

    def contains(self, time_ns: ArrayLike) -> NDArray[np.bool_]:
        """Both ends of an interval count as inside."""
        time_ns = np.asarray(time_ns)
        index = self._interval_at(time_ns)
        inside: NDArray[np.bool_] = (self.starts_ns[index] <= time_ns) & (
            time_ns <= self.ends_ns[index]
        )
        return inside

    @cached_property
    def _elapsed_before_ns(self) -> Times:
        return np.concatenate([[0], np.cumsum(self.ends_ns - self.starts_ns)])

    def _interval_at(self, time_ns: Times) -> Any:
        if len(self.starts_ns) == 1:
            return 0
        return np.maximum(np.searchsorted(self.starts_ns, time_ns, side="right") - 1, 0)


def window_of(logs: RunLogs, region: str | None = None) -> Window:
    """The same object each time, so that it can be a key in caches."""
    window: Window = logs.cached(
        ("window", region),
        lambda: _whole_program(logs) if region is None else _inside_region(logs, region),
    )
    return window


def union(starts_ns: Times, ends_ns: Times) -> tuple[Times, Times]:
    """Sorted, disjoint intervals that cover the same time."""
    if not len(starts_ns):
        return starts_ns, ends_ns
    starts_ns, ends_ns = np.sort(starts_ns, kind="stable"), np.sort(ends_ns, kind="stable")
    gap_follows = starts_ns[1:] > ends_ns[:-1]
    return starts_ns[np.r_[True, gap_follows]], ends_ns[np.r_[gap_follows, True]]


def _whole_program(logs: RunLogs) -> Window:
    begin_ns = min(rank.begin_ns for rank in logs.ranks)
    end_ns = max(rank.end_ns for rank in logs.ranks)
    bounds_ns = np.array([begin_ns, *(edge for span in setup_spans(logs) for edge in span), end_ns])
    return Window(bounds_ns[0::2].copy(), bounds_ns[1::2].copy())


def _inside_region(logs: RunLogs, region: str) -> Window:
    starts_ns = ends_ns = np.empty(0, np.int64)
    for rank in logs.ranks:
        is_wanted = rank.log.paths.named(region)
        pieces = [(starts_ns, ends_ns)]
        for events in rank.events() if is_wanted.any() else ():
            wanted = is_wanted[events["path"]]
            pieces.append(union(events["start_ns"][wanted], events["end_ns"][wanted]))
        starts_ns, ends_ns = union(*(np.concatenate(side) for side in zip(*pieces, strict=True)))
    if not len(starts_ns):
        raise InputError(f"the run has no region {region!r}; {_known_regions(logs, region)}")
    return Window(starts_ns, ends_ns, region)


def _known_regions(logs: RunLogs, wanted: str) -> str:
    names = {name for rank in logs.ranks for name in rank.log.paths.name[1:]} - {wanted}
    nearest = difflib.get_close_matches(wanted, names, n=8, cutoff=0)
    return f"it has {', '.join(map(repr, nearest))}" if nearest else "it has no regions at all"
