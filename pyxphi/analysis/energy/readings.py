"""From a sensor's samples to its updates: what it reported, and when.

A sampler that is faster than its sensor sees each value several times. Only the first sighting
is news, and it comes up to one sampling interval after the update.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyxphi.analysis.energy.arrays import Bools, Floats, Ints
from pyxphi.analysis.energy.sensor_clock import update_period_s, update_times_s
from pyxphi.analysis.power.series import PowerSeries
from pyxphi.analysis.power.thinning import thinned
from pyxphi.analysis.profile import NS_PER_S


@dataclass(frozen=True)
class Readings:
    """One row per update, in seconds on the aligned clock.

    A counter's row is its mean power from `start_s` to `end_s`. A power sensor's row is the value
    that appeared at `end_s`, and stands for the time since `start_s`.
    """

    is_counter: bool
    start_s: Floats
    end_s: Floats
    watts: Floats
    spacing_s: float  # the usual length of a row
    update_s: float  # the sensor's own period, as far as it is known
    jitter_s: float  # the range within which the time of an update is uncertain
    window_s: float | None  # what a power reading is known to average over
    step_w: float  # what the readings are rounded to
    gaps_s: Floats  # the starts and the ends of the times without samples, in two rows

    def __len__(self) -> int:
        return len(self.watts)

    @cached_property
    def length_s(self) -> Floats:
        return self.end_s - self.start_s

    @cached_property
    def peak_w(self) -> float:
        """The highest power, leaving out the spikes that a late update of a counter makes."""
        return float(max(np.quantile(thinned(self.watts), 0.98), self.mean_w, 1e-6))

    @cached_property
    def mean_w(self) -> float:
        return float(self.watts @ self.length_s / self.length_s.sum())

    @cached_property
    def may_be_stale(self) -> Bools:
        """The repeated values of a power sensor that mostly changes, and the value after them."""
        repeats = np.append(False, np.diff(self.watts) == 0)
        if self.is_counter or repeats.mean() > 0.5:
            return np.zeros(len(self), dtype=bool)
        return np.asarray(repeats | np.append(False, repeats[:-1]))

    def rows(self, chosen: Bools | Ints, moved_s: Floats | float = 0.0) -> "Readings":
        return replace(
            self,
            start_s=self.start_s[chosen] + moved_s,
            end_s=self.end_s[chosen] + moved_s,
            watts=self.watts[chosen],
        )

    def merged(self, length_s: float) -> "Readings":
        """Adjoining rows joined into rows of about `length_s`, which act like a counter's."""
        block = np.floor(self.end_s / length_s)
        return self.joined(block[1:] == block[:-1])

    def joined(self, with_next: Bools) -> "Readings":
        """`with_next` has an entry for all rows but the last. A gap is never bridged."""
        opens = np.append(True, ~with_next | (self.start_s[1:] != self.end_s[:-1]))
        first = np.flatnonzero(opens)
        start_s, end_s = self.start_s[first], self.end_s[np.append(first[1:], len(self)) - 1]
        watts = np.add.reduceat(self.watts * self.length_s, first) / (end_s - start_s)
        return replace(self, is_counter=True, start_s=start_s, end_s=end_s, watts=watts)


def readings_of(series: PowerSeries) -> Readings | None:
    """None where the series has no interval with a known power."""
    if not series.known.any():
        return None
    time_s = series.time_ns / NS_PER_S
    sampling_s = float(np.median(thinned(np.diff(time_s)[series.known])))
    known_update_s = series.update_period_ns / NS_PER_S if series.update_period_ns else None
    changed = np.flatnonzero((np.diff(series.values) != 0) & series.known) + 1
    period_s = update_period_s(time_s[changed], series.values[changed], sampling_s)

    if period_s is not None:
        update_s, jitter_s = period_s, sampling_s
        seen = changed
        at_s = np.maximum.accumulate(update_times_s(time_s[seen - 1], time_s[seen], period_s))
    elif series.reading == "energy":
        seen = changed
        update_s = known_update_s or sampling_s
        if update_s < sampling_s / 2 and len(changed) > len(time_s) / 2:
            seen = _fresh(changed, series.known, time_s, sampling_s)
        jitter_s = min(update_s, sampling_s)
        at_s = time_s[seen] - np.minimum(time_s[seen] - time_s[seen - 1], update_s) / 2
    else:  # every sample counts, and is up to one update old
        update_s = jitter_s = known_update_s or sampling_s
        seen = np.arange(len(time_s))
        at_s = time_s - update_s / 2

    if series.reading == "energy":
        rows = _counter_rows(series, seen, at_s, time_s, update_s)
    elif period_s is not None:
        rows = _held_rows(series, seen, at_s, time_s, period_s)
    else:
        rows = at_s[:-1][series.known], at_s[1:][series.known], series.values[1:][series.known]
    start_s, end_s, watts = rows
    if not len(watts):
        return None
    is_whole = series.reading == "power" and bool(np.all(watts == np.round(watts)))
    return Readings(
        is_counter=series.reading == "energy",
        start_s=start_s,
        end_s=end_s,
        watts=watts,
        spacing_s=float(np.median(thinned(end_s - start_s))),
        update_s=update_s,
        jitter_s=jitter_s,
        window_s=series.window_ns / NS_PER_S if series.window_ns else None,
        step_w=1.0 if is_whole else 0.0,
        gaps_s=_gaps_s(series),
    )


def _fresh(changed: Ints, known: Bools, time_s: Floats, sampling_s: float) -> Ints:
    """Leaves out the values of a quick counter that may be stale, by no one knows how much.

    Those are one after which it stood still, and one read just after the whole node had stalled.
    """
    moved_on = np.append(np.diff(changed) == 1, True)
    on_time = time_s[changed] - time_s[changed - 1] < 2.5 * sampling_s
    ends_a_stretch = ~np.append(known, False)[changed]
    return np.asarray(changed[moved_on & on_time | ends_a_stretch])


def _stretches(series: PowerSeries) -> list[tuple[int, int]]:
    """The first and last sample of each stretch without a gap."""
    edges = np.flatnonzero(np.diff(np.concatenate([[False], series.known, [False]])))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _gaps_s(series: PowerSeries) -> Floats:
    """The times that the sensor's total leaves out."""
    knots_s = series.curve.known_knots_ns / NS_PER_S
    is_gap = np.concatenate([[True], np.diff(series.curve.known_so_far_ns) == 0, [True]])
    edges_s = np.concatenate([[-np.inf], knots_s, [np.inf]])
    return np.array([edges_s[:-1][is_gap], edges_s[1:][is_gap]])


def _counter_rows(
    series: PowerSeries, seen: Ints, at_s: Floats, time_s: Floats, update_s: float
) -> tuple[Floats, Floats, Floats]:
    rows = [np.empty((3, 0))]
    for first, last in _stretches(series):
        inside = slice(*np.searchsorted(seen, [first + 1, last + 1]))
        edges_s, joules = at_s[inside], series.values[seen[inside]]
        if len(edges_s) < 3 or edges_s[0] - time_s[first] > 2 * update_s:
            # The age of the first value is unknown, so it is used only when there is little else.
            edges_s = np.append(time_s[first] - update_s / 2, edges_s)
            joules = np.append(series.values[first], joules)
        if time_s[last] - edges_s[-1] > 3 * update_s:  # the counter stood still
            edges_s = np.append(edges_s, time_s[last] - update_s / 2)
            joules = np.append(joules, joules[-1])
        distinct = np.append(np.diff(edges_s) > 0, True)
        edges_s, joules = edges_s[distinct], joules[distinct]
        rows.append(np.array([edges_s[:-1], edges_s[1:], np.diff(joules) / np.diff(edges_s)]))
    start_s, end_s, watts = np.concatenate(rows, axis=1)
    return start_s, end_s, watts


def _held_rows(
    series: PowerSeries, seen: Ints, at_s: Floats, time_s: Floats, period_s: float
) -> tuple[Floats, Floats, Floats]:
    """A row per tick of the sensor's clock, also for the updates that repeated the last value."""
    rows = [np.empty((3, 0))]
    for first, last in _stretches(series):
        inside = slice(*np.searchsorted(seen, [first + 1, last + 1]))
        changes_s = at_s[inside] if inside.stop > inside.start else time_s[first : first + 1]
        before = np.ceil((changes_s[0] - time_s[first]) / period_s)
        after = np.floor((time_s[last] - changes_s[-1]) / period_s) + 1
        knots_s = np.concatenate(
            [[changes_s[0] - before * period_s], changes_s, [changes_s[-1] + after * period_s]]
        )
        values = np.resize(
            np.append(series.values[first], series.values[seen[inside]]), len(changes_s) + 1
        )
        held = np.round(np.diff(knots_s) / period_s).astype(np.int64)
        held[1:] = np.maximum(held[1:], 1)
        ticks_s = np.interp(np.arange(held.sum()), np.append(0, np.cumsum(held)), knots_s)
        row = np.array([ticks_s[:-1], ticks_s[1:], np.repeat(values, held)[1:]])
        rows.append(row[:, row[1] > row[0]])
    start_s, end_s, watts = np.concatenate(rows, axis=1)
    return start_s, end_s, watts
