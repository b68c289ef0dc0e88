"""Sets of time, as sorted and disjoint intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyxphi.analysis import _loops

Times = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Spans:
    """Lookups are quickest for moments that come nearly in order."""

    starts_ns: Times
    ends_ns: Times

    def __post_init__(self) -> None:
        for name in ("starts_ns", "ends_ns"):
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.int64))

    @staticmethod
    def covering(starts_ns: ArrayLike, ends_ns: ArrayLike) -> "Spans":
        """The union of any intervals, less those that have no length."""
        starts, ends = np.asarray(starts_ns, np.int64), np.asarray(ends_ns, np.int64)
        if not (is_real := ends > starts).all():
            starts, ends = starts[is_real], ends[is_real]
        return Spans(*union(starts, ends))

    @staticmethod
    def union(*parts: "Spans") -> "Spans":
        return Spans.covering(*_concatenated(parts))

    @cached_property
    def lengths_before_ns(self) -> Times:
        """One more than there are intervals: the last is the whole length."""
        lengths_ns = np.zeros(len(self.starts_ns) + 1, np.int64)
        np.subtract(self.ends_ns, self.starts_ns, out=lengths_ns[1:])
        return np.cumsum(lengths_ns, out=lengths_ns)

    @property
    def length_ns(self) -> int:
        return int(self.lengths_before_ns[-1])

    def overlap_ns(self, starts_ns: ArrayLike, ends_ns: ArrayLike) -> Times:
        """How much of each interval lies in the set."""
        starts, ends = np.asarray(starts_ns, np.int64), np.asarray(ends_ns, np.int64)
        if starts.shape != ends.shape:
            starts, ends = np.broadcast_arrays(starts, ends)
        overlaps_ns = np.empty(ends.shape, np.int64)
        _loops.fill_overlaps(self, starts.reshape(-1), ends.reshape(-1), overlaps_ns.reshape(-1))
        return overlaps_ns

    def length_before_ns(self, times_ns: Times) -> Times:
        """How much of the set lies before each moment."""
        lengths_ns = np.empty(len(times_ns), np.int64)
        _loops.fill_lengths_before(self, times_ns, lengths_ns)
        return lengths_ns

    def contains(self, times_ns: ArrayLike) -> NDArray[np.bool_]:
        """Marks the times that lie in an interval, of which both ends count as inside."""
        times = np.asarray(times_ns, np.int64)
        is_inside = np.empty(times.shape, np.bool_)
        _loops.fill_contained(self, times.reshape(-1), is_inside.reshape(-1).view(np.uint8))
        return is_inside

    def __and__(self, other: "Spans") -> "Spans":
        no_room = np.empty(0, np.int64)
        starts, ends = np.empty((2, _loops.intersect(self, other, no_room, no_room)), np.int64)
        _loops.intersect(self, other, starts, ends)
        return Spans(starts, ends)


def union(starts_ns: Times, ends_ns: Times) -> tuple[Times, Times]:
    """Sorted, disjoint intervals that cover the same moments; the same arrays if they are so."""
    if np.all(starts_ns[1:] > ends_ns[:-1]):
        return starts_ns, ends_ns
    starts_ns, ends_ns = np.sort(starts_ns, kind="stable"), np.sort(ends_ns, kind="stable")
    gap_follows = starts_ns[1:] > ends_ns[:-1]
    return starts_ns[np.r_[True, gap_follows]], ends_ns[np.r_[gap_follows, True]]


def merged(parts: Iterable[Spans]) -> Spans:
    """The union of many sets, in a time that does not grow with the square of their number.

    It keeps intervals that have no length.
    """
    pending: list[Spans] = []
    for part in parts:
        pending.append(part)
        if sum(len(each.starts_ns) for each in pending[1:]) > len(pending[0].starts_ns):
            pending = [Spans(*union(*_concatenated(pending)))]
    return pending[0] if len(pending) == 1 else Spans(*union(*_concatenated(pending)))


def _concatenated(parts: Iterable[Spans]) -> tuple[Times, Times]:
    nothing = np.empty(0, np.int64)
    return (
        np.concatenate([nothing, *(part.starts_ns for part in parts)]),
        np.concatenate([nothing, *(part.ends_ns for part in parts)]),
    )
