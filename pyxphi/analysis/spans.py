"""Sets of time that may be empty and can be intersected, as sorted and disjoint intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyxphi.analysis.window import Times, union

__all__ = ["Spans", "Times"]


@dataclass(frozen=True, eq=False)
class Spans:
    starts_ns: Times
    ends_ns: Times

    @classmethod
    def covering(cls, starts_ns: ArrayLike, ends_ns: ArrayLike) -> "Spans":
        """The union of any intervals."""
        starts, ends = np.asarray(starts_ns, np.int64), np.asarray(ends_ns, np.int64)
        is_real = ends > starts
        return cls(*union(starts[is_real], ends[is_real]))

    @classmethod
    def union(cls, *parts: "Spans") -> "Spans":
        return cls.covering(
            np.concatenate([np.empty(0, np.int64), *(part.starts_ns for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.ends_ns for part in parts)]),
        )

    @cached_property
    def lengths_before_ns(self) -> Times:
        """One more than there are intervals: the last is the whole length."""
        return np.append(0, np.cumsum(self.ends_ns - self.starts_ns))

    @property
    def length_ns(self) -> int:
        return int(self.lengths_before_ns[-1])

    def before_ns(self, times_ns: Times) -> Times:
        """How much of the set lies before each time."""
        if not len(self.starts_ns):
            return np.zeros(len(times_ns), np.int64)
        begun = self.starts_ns.searchsorted(times_ns, side="right")
        unspent = np.maximum(self.ends_ns[begun - 1] - times_ns, 0) * (begun > 0)
        before: Times = self.lengths_before_ns[begun] - unspent
        return before

    def overlap_ns(self, starts_ns: Times, ends_ns: Times) -> Times:
        return self.before_ns(ends_ns) - self.before_ns(starts_ns)

    def contains(self, times_ns: Times) -> NDArray[np.bool_]:
        ended = self.ends_ns.searchsorted(times_ns, side="left")
        inside: NDArray[np.bool_] = self.starts_ns.searchsorted(times_ns, side="right") > ended
        return inside

    def __and__(self, other: "Spans") -> "Spans":
        first = other.ends_ns.searchsorted(self.starts_ns, side="right")
        counts = other.starts_ns.searchsorted(self.ends_ns, side="left") - first
        own = np.repeat(np.arange(len(counts)), counts)
        theirs = np.arange(len(own)) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        return Spans(
            np.maximum(self.starts_ns[own], other.starts_ns[theirs]),
            np.minimum(self.ends_ns[own], other.ends_ns[theirs]),
        )
