"""Summaries of slices that are too many to keep: shares by bin, and a selection of slices."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyxphi.log.reader import Rows
from pyxphi.report.charts.legend import Legend
from pyxphi.report.slices import Label
from pyxphi.report.timeline.lanes import NO_GROUP, style_of

Span = tuple[int, int]

_TIME_BINS = 1 << 20
_STRETCHES = 4
_LONG_SHARE = 0.2  # of the slices that can be kept
_STEPS_PER_OCTAVE = 8


class Shares:
    """One rank's own time by lane, group and bin. It is exact, whatever the order of the slices."""

    def __init__(self, legend: Legend, lanes: int, span_ns: Span, bins: int) -> None:
        self._legend, self._span_ns, self._bins = legend, span_ns, bins
        # NO_GROUP has a row too, and the span's end a bin.
        self._shape = (lanes, len(legend.groups) + 1, bins + 1)
        self._opened, self._parts = np.zeros((2, int(np.prod(self._shape))))

    def add(self, slices: Rows, labels: list[Label]) -> None:
        used = np.flatnonzero(np.bincount(slices["label"]))
        groups = np.zeros((2, used.max(initial=0) + 1), np.intp)
        for number in used:
            groups[:, number] = style_of(labels[number], self._legend)[1:]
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
        """The shares by [lane, group, bin]. Threads or queues that overlap share the 100 %."""
        shares = self._opened.reshape(self._shape).cumsum(axis=2) + self._parts.reshape(self._shape)
        shares = np.maximum(shares[:, 1:, :-1], 0)
        is_strip = np.array([group.is_strip for group in self._legend.groups])
        for band in (is_strip, ~is_strip):
            shares[:, band] /= np.maximum(shares[:, band].sum(axis=1, keepdims=True), 1)
        percent: NDArray[np.uint8] = np.rint(100 * shares).astype(np.uint8)
        return percent


@dataclass(frozen=True)
class Selection:
    """The slices to keep: every one that touches one of the stretches, and every long one."""

    stretches_ns: list[Span]
    shortest_ns: int

    def keeps(self, slices: Rows) -> NDArray[np.bool_]:
        starts_ns, ends_ns = slices["start_ns"], slices["end_ns"]
        kept: NDArray[np.bool_] = ends_ns - starts_ns >= self.shortest_ns
        for start_ns, end_ns in self.stretches_ns:
            kept |= (ends_ns >= start_ns) & (starts_ns <= end_ns)
        return kept


class Histogram:
    """Counts all ranks' slices by time and by length."""

    def __init__(self, span_ns: Span) -> None:
        self._span_ns = span_ns
        self._bins = min(_TIME_BINS, span_ns[1] - span_ns[0])
        self._starts, self._ends = np.zeros((2, self._bins + 1), np.int64)
        self._lengths = np.zeros(64 * _STEPS_PER_OCTAVE, np.int64)

    @property
    def count(self) -> int:
        return int(self._lengths.sum())

    def add(self, slices: Rows) -> None:
        for counts, column in ((self._starts, "start_ns"), (self._ends, "end_ns")):
            bins = position(slices[column], self._span_ns, self._bins).astype(np.intp)
            np.add.at(counts, bins, 1)
        octaves = np.log2(np.maximum(slices["end_ns"] - slices["start_ns"], 1))
        np.add.at(self._lengths, (octaves * _STEPS_PER_OCTAVE).astype(np.intp), 1)

    def select(self, most_slices: int) -> Selection:
        at_least_as_long = self._lengths[::-1].cumsum()[::-1]
        step = int(np.argmax(at_least_as_long <= _LONG_SHARE * most_slices))
        shortest_ns = int(np.ceil(2 ** (step / _STEPS_PER_OCTAVE)))
        each = (most_slices - int(at_least_as_long[step])) // _STRETCHES
        return Selection(self._stretches(each), shortest_ns)

    def _stretches(self, most_each: int) -> list[Span]:
        """Places the stretches evenly over the slices, so that none shows an idle program."""
        started, ended = np.r_[0, self._starts.cumsum()], np.r_[0, self._ends.cumsum()]
        begin_ns, bin_ns = self._span_ns[0], (self._span_ns[1] - self._span_ns[0]) / self._bins
        stretches, stop = [], 0
        for number in range(_STRETCHES):
            before = max((number + 0.5) / _STRETCHES * self.count - most_each / 2, 0)
            first = max(int(started.searchsorted(before, "right")) - 1, stop)
            last = min(int(started.searchsorted(ended[first] + most_each, "right")) - 1, self._bins)
            start_ns, end_ns = int(np.ceil(first * bin_ns)), int(last * bin_ns) - 1
            if start_ns < end_ns:
                stretches.append((begin_ns + start_ns, begin_ns + end_ns))
                stop = last
        return stretches


def position(time_ns: Rows, span_ns: Span, bins: int) -> NDArray[np.float64]:
    """Converts times to bins from the span's start, clipped to the span."""
    scale = bins / (span_ns[1] - span_ns[0])
    place: NDArray[np.float64] = np.clip((time_ns - span_ns[0]) * scale, 0, bins)
    return place
