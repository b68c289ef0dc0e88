"""From a sensor's readings to its updates: what it reported, when, and how surely.

A sampler that is faster than its sensor reads each value several times, and only the first of those
is news. Totals and regions are both computed from these updates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pyxphi.analysis.arrays import Bools, Floats, Ints
from pyxphi.analysis.power.readings import Readings, usual_interval_ns
from pyxphi.analysis.power.update_clock import update_period_s, update_times_s
from pyxphi.log.tables.power import Description

_ROW_FIELDS = ("start_s", "end_s", "time_s", "mean_over_s", "watts", "is_late")
_LATE_INTERVALS = 2.5
_SUSTAINED_UPDATES = 4


@dataclass(frozen=True)
class Updates:
    """A row per update, in seconds on the aligned clock, before any response is allowed for.

    A counter's row is its mean power between two updates. A meter's row is the value that it
    showed, and stands for the time that is nearer to this update than to another.
    """

    start_s: Floats
    end_s: Floats
    time_s: Floats  # the moment of a meter's update; the middle of any other row
    mean_over_s: Floats  # the row's length if its power is a mean over it, and else 0
    watts: Floats
    is_late: Bools  # the quality flag: the value may be older than its time says
    is_counter: bool
    period_s: float  # the sensor's own, as far as it is known
    sampling_s: float
    jitter_s: float  # the standard deviation of the error in an update's time

    def __len__(self) -> int:
        return len(self.watts)

    def __getitem__(self, rows: Bools | Ints) -> "Updates":
        return replace(self, **{name: getattr(self, name)[rows] for name in _ROW_FIELDS})

    @cached_property
    def length_s(self) -> Floats:
        return self.end_s - self.start_s

    @property
    def spacing_s(self) -> float:
        """The usual time between two rows that are not merged."""
        return max(self.period_s, self.sampling_s)

    @cached_property
    def mean_w(self) -> float:
        return float(self.watts @ self.length_s / self.length_s.sum())

    @cached_property
    def adjoins_next(self) -> Bools:
        """Whether each row, other than the last, ends where the next begins."""
        return np.asarray(self.end_s[:-1] == self.start_s[1:])

    @cached_property
    def rounding_w(self) -> float:
        """How far a value may be off because the meter shows whole watts."""
        return 0.5 * (not self.is_counter and bool(np.all(self.watts == np.round(self.watts))))

    @property
    def sustained(self) -> "Updates":
        """Means of several updates, since one of a counter may lack joules that the next has."""
        return self.merged(np.arange(len(self)) // _SUSTAINED_UPDATES)

    def bridging_late_updates(self) -> "Updates":
        """A counter's late update takes joules from one row to the next, so those are joined."""
        return self.merged(np.cumsum(~np.append(False, self.is_late[:-1] & self.is_counter)))

    def merged(self, bins: Ints) -> "Updates":
        """Joins adjoining rows of the same bin into their mean. Rows of bin -1 stay as they are."""
        opens = np.append(True, (np.diff(bins) != 0) | (bins[1:] < 0) | ~self.adjoins_next)
        if opens.all():
            return self
        firsts = np.flatnonzero(opens)
        lasts = np.append(firsts[1:], len(self)) - 1
        start_s, end_s, is_alone = self.start_s[firsts], self.end_s[lasts], firsts == lasts
        return replace(
            self[lasts],
            start_s=start_s,
            time_s=np.where(is_alone, self.time_s[lasts], (start_s + end_s) / 2),
            mean_over_s=np.where(is_alone, self.mean_over_s[lasts], end_s - start_s),
            watts=np.add.reduceat(self.watts * self.length_s, firsts) / (end_s - start_s),
            is_late=self.is_late[lasts] & (is_alone | self.is_counter),
        )


_NO_ROWS = np.zeros(0)
_NONE = Updates(
    _NO_ROWS, _NO_ROWS, _NO_ROWS, _NO_ROWS, _NO_ROWS, _NO_ROWS > 0, False, 1.0, 0.0, 0.0
)


def concatenated(parts: Sequence[Updates]) -> Updates:
    """One sensor's blocks as one, with the period of the longest."""
    parts = [_NONE, *parts]
    rows: dict[str, Any] = {
        n: np.concatenate([getattr(each, n) for each in parts]) for n in _ROW_FIELDS
    }
    return replace(max(parts, key=len), **rows)


def updates_of(sensor: Description, readings: Readings) -> Updates:
    """Finds the updates in a block of readings."""
    if not readings.known.any():
        return _NONE
    time_s, values, is_counter = readings.time_ns / 1e9, readings.values, sensor.reading != "power"
    sampling_s = usual_interval_ns(readings.time_ns) / 1e9
    is_new = (np.diff(values) != 0) | (np.diff(readings.stamp_us) != 0)
    if sensor.reading == "cpu_time":  # which is exact at the moment that it is read
        seen = np.flatnonzero(readings.known) + 1
        at_s, period_s, jitter_s = time_s[seen], 0.0, 0.0
    else:
        seen = np.flatnonzero(is_new & readings.known) + 1
        period_s = _period_s(sensor, readings, seen, sampling_s)
        at_s, jitter_s = update_times_s(time_s, readings.stamp_us, seen, period_s, sampling_s)

    parts, spacing_s = [], max(period_s, sampling_s)
    for first, last in stretches(readings.known):
        inside = slice(*np.searchsorted(seen, [first + 1, last + 1]))
        # The first value was there before it was read, for a time that only its successor tells.
        first_s = min([time_s[first], *(at_s[inside][:1] - period_s)])
        changes_s = np.maximum.accumulate(np.append(first_s, at_s[inside]))
        firsts, lasts = np.append(first, seen[inside]), np.append(seen[inside] - 1, last)
        rows = _counter_rows if is_counter else _meter_rows
        parts.append(rows(changes_s, values[firsts], time_s[lasts], spacing_s))
    start_s, end_s, middle_s, watts, is_late = np.concatenate(parts, axis=1)
    mean_over_s = (end_s - start_s) * is_counter
    timing = period_s or sampling_s, sampling_s, jitter_s
    return Updates(start_s, end_s, middle_s, mean_over_s, watts, is_late > 0, is_counter, *timing)


def _period_s(sensor: Description, readings: Readings, seen: Ints, sampling_s: float) -> float:
    """The period that the readings show, or else the announced one unless they contradict it."""
    found_s = update_period_s(readings.time_ns[seen] / 1e9, readings.values[seen], sampling_s)
    announced_s = (sensor.update_period_ns or 0) / 1e9 or sampling_s
    is_quick = 1.5 * len(seen) > len(readings.known)
    # A counter's only step is left where it was seen, since nothing confirms that it is slow.
    is_single_step = sensor.reading == "energy" and len(seen) < 2
    return found_s or (min(announced_s, sampling_s) if is_quick or is_single_step else announced_s)


def stretches(known: Bools) -> list[tuple[int, int]]:
    """The first and the last reading of each stretch without a gap."""
    edges = np.flatnonzero(np.diff(np.concatenate([[False], known, [False]])))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _counter_rows(changes_s: Floats, joules: Floats, lasts_s: Floats, spacing_s: float) -> Floats:
    """The rows between the changes of a counter, each of whose values was last read at `lasts_s`.

    A value that stood for several periods gets a row of 0 W. The end of that row may be late, and
    so may a value that was first read after a pause of the sampler, or just before the next.
    """
    is_late = changes_s - np.append(changes_s[0], lasts_s[:-1]) > _LATE_INTERVALS * spacing_s
    is_late[:-1] |= np.diff(changes_s) < spacing_s / 2
    ends_s = np.minimum(lasts_s, np.append(changes_s[1:] - spacing_s, np.inf))
    stills = np.flatnonzero((ends_s - changes_s > 1.5 * spacing_s) | (len(joules) == 1))
    edges_s = np.insert(changes_s, stills + 1, ends_s[stills])
    is_late = np.insert(is_late, stills + 1, True)
    joules = np.insert(joules, stills + 1, joules[stills])
    distinct = np.append(np.diff(edges_s) > 0, True)
    edges_s, joules, is_late = edges_s[distinct], joules[distinct], is_late[distinct]
    start_s, end_s = edges_s[:-1], edges_s[1:]
    watts = np.diff(joules) / (end_s - start_s)
    return np.array([start_s, end_s, (start_s + end_s) / 2, watts, is_late[1:]])


def _meter_rows(changes_s: Floats, watts: Floats, lasts_s: Floats, spacing_s: float) -> Floats:
    """A row per tick of the meter's clock, also for the ticks that repeated the last value."""
    held = np.round(np.diff(changes_s) / spacing_s).astype(np.int64)
    held = np.append(held, max((lasts_s[-1] - changes_s[-1]) // spacing_s, 0) + 1).astype(np.int64)
    knots_s = np.append(changes_s, changes_s[-1] + held[-1] * spacing_s)
    held = np.where(np.diff(knots_s) > 0, np.maximum(held, 1), 0)
    ticks_s = np.interp(np.arange(held.sum()), np.append(0, np.cumsum(held)), knots_s)
    edges_s = np.concatenate(
        [
            ticks_s[:1] - spacing_s / 2,
            (ticks_s[1:] + ticks_s[:-1]) / 2,
            ticks_s[-1:] + spacing_s / 2,
        ]
    )
    watts = np.repeat(watts, held)
    # In a meter whose value mostly changes, a repeat may be an update that was missed.
    repeats = np.append(False, np.diff(watts) == 0)
    is_late = (repeats | np.append(False, repeats[:-1])) & (repeats.mean() < 0.5)
    return np.array([edges_s[:-1], edges_s[1:], ticks_s, watts, is_late])
