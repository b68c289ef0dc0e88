"""What stands in for slices that are too many to keep: shares by bin, and a choice of slices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyxphi.log.reader import Rows
from pyxphi.report.timeline.slices import NO_GROUP, Labels

Span = tuple[int, int]

_CELLS = 1 << 20
_STRETCHES = 4
_LONG_SHARE = 0.2  # of the slices that can be kept
_STEPS_PER_OCTAVE = 8


class Shares:
    """One rank's own time by lane, group and bin. It is exact, whatever the order of the slices."""

    def __init__(self, labels: Labels, lanes: int, span_ns: Span, bins: int) -> None:
        self._labels, self._span_ns, self._bins = labels, span_ns, bins
        # NO_GROUP has a row too, and the span's end a bin.
        self._shape = (lanes, len(labels.legend.groups) + 1, bins + 1)
        self._opened, self._parts = np.zeros((2, int(np.prod(self._shape))))

    def add(self, slices: Rows) -> None:
        used = np.flatnonzero(np.bincount(slices["label"]))
        groups = np.zeros((2, used.max(initial=0) + 1), np.intp)
        for number in used:
            label = self._labels.all[number]
            groups[:, number] = label.group, label.parent_group
        first_rows = slices["lane"].astype(np.intp) * self._shape[1] - NO_GROUP
        own, parents = ((first_rows + each[slices["label"]]) * self._shape[2] for each in groups)
        for column, sign in (("start_ns", 1.0), ("end_ns", -1.0)):
            place = position(slices[column], self._span_ns, self._bins)
            whole = place.astype(np.intp)
            part = sign * (whole - place)
            np.add.at(self._opened, own + whole, sign)
            np.add.at(self._parts, own + whole, part)
            np.subtract.at(self._opened, parents + whole, sign)
            np.subtract.at(self._parts, parents + whole, part)

    def percent(self) -> NDArray[np.uint8]:
        """[lane, group, bin]. Where threads or queues overlap, they share the 100 %."""
        shares = self._opened.reshape(self._shape).cumsum(axis=2) + self._parts.reshape(self._shape)
        shares = np.maximum(shares[:, 1:, :-1], 0)
        is_strip = np.array([group.is_strip for group in self._labels.legend.groups])
        for band in (is_strip, ~is_strip):
            shares[:, band] /= np.maximum(shares[:, band].sum(axis=1, keepdims=True), 1)
        percent: NDArray[np.uint8] = np.rint(100 * shares).astype(np.uint8)
        return percent


@dataclass(frozen=True)
class Choice:
    """Every slice that touches one of the stretches is kept, and every long one."""

    stretches_ns: list[Span]
    shortest_ns: int

    def keeps(self, slices: Rows) -> NDArray[np.bool_]:
        starts_ns, ends_ns = slices["start_ns"], slices["end_ns"]
        kept: NDArray[np.bool_] = ends_ns - starts_ns >= self.shortest_ns
        for start_ns, end_ns in self.stretches_ns:
            kept |= (ends_ns >= start_ns) & (starts_ns <= end_ns)
        return kept


class Census:
    """Counts all ranks' slices by time and by length."""

    def __init__(self, span_ns: Span) -> None:
        self._span_ns = span_ns
        self._cells = min(_CELLS, span_ns[1] - span_ns[0])
        self._starts, self._ends = np.zeros((2, self._cells + 1), np.int64)
        self._lengths = np.zeros(64 * _STEPS_PER_OCTAVE, np.int64)

    @property
    def count(self) -> int:
        return int(self._lengths.sum())

    def add(self, slices: Rows) -> None:
        for counts, column in ((self._starts, "start_ns"), (self._ends, "end_ns")):
            cells = position(slices[column], self._span_ns, self._cells).astype(np.intp)
            np.add.at(counts, cells, 1)
        octaves = np.log2(np.maximum(slices["end_ns"] - slices["start_ns"], 1))
        np.add.at(self._lengths, (octaves * _STEPS_PER_OCTAVE).astype(np.intp), 1)

    def choose(self, most_slices: int) -> Choice:
        at_least_as_long = self._lengths[::-1].cumsum()[::-1]
        step = int(np.argmax(at_least_as_long <= _LONG_SHARE * most_slices))
        shortest_ns = int(np.ceil(2 ** (step / _STEPS_PER_OCTAVE)))
        each = (most_slices - int(at_least_as_long[step])) // _STRETCHES
        return Choice(self._stretches(each), shortest_ns)

    def _stretches(self, most_each: int) -> list[Span]:
        """Spread evenly over the slices, not over time, so that none shows an idle program."""
        started, ended = np.r_[0, self._starts.cumsum()], np.r_[0, self._ends.cumsum()]
        begin_ns, cell_ns = self._span_ns[0], (self._span_ns[1] - self._span_ns[0]) / self._cells
        stretches, stop = [], 0
        for number in range(_STRETCHES):
            before = max((number + 0.5) / _STRETCHES * self.count - most_each / 2, 0)
            first = max(int(started.searchsorted(before, "right")) - 1, stop)
            last = min(
                int(started.searchsorted(ended[first] + most_each, "right")) - 1, self._cells
            )
            start_ns, end_ns = int(np.ceil(first * cell_ns)), int(last * cell_ns) - 1
            if start_ns < end_ns:
                stretches.append((begin_ns + start_ns, begin_ns + end_ns))
                stop = last
        return stretches


def position(time_ns: Rows, span_ns: Span, bins: int) -> NDArray[np.float64]:
    """In bins from the span's start, and never outside it."""
    scale = bins / (span_ns[1] - span_ns[0])
    place: NDArray[np.float64] = np.clip((time_ns - span_ns[0]) * scale, 0, bins)
    return place
