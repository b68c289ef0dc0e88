"""From the rows of one sensor, in one or several ranks' files, to clean readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.power.counters import Counter
from pyxphi.analysis.power.curve import distinct_in_order
from pyxphi.analysis.power.series import Flaw
from pyxphi.analysis.power.thinning import thinned
from pyxphi.sensors.description import Description

Rows = NDArray[Any]

_SLOW_READ_NS = 50_000_000
_LONGEST_PAUSE_NS = 250_000_000  # of a meter whose thread was merely late


@dataclass(frozen=True)
class Readings:
    time_ns: NDArray[np.int64]
    values: NDArray[np.float64]  # joules since the first reading, or watts
    known: NDArray[np.bool_]
    flaws: NDArray[np.uint8]


def clean(sensor: Description, pieces: Sequence[Rows]) -> Readings:
    """There are several pieces where the sensor has changed owner."""
    pieces = sorted((rows for rows in pieces if len(rows)), key=lambda rows: rows["time_ns"][0])
    if not pieces:
        return _nothing()
    if sensor.reading == "cpu_time":
        return _modelled(sensor, pieces)
    if sensor.starts_at_zero:
        return _joined([_counter(sensor, rows) for rows in pieces])
    rows = pieces[0]
    for later in pieces[1:]:
        rows = np.concatenate([rows, later[later["time_ns"] > rows["time_ns"].max()]])
    return _counter(sensor, rows) if sensor.reading == "energy" else _meter(sensor, rows)


def _nothing() -> Readings:
    return Readings(
        np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.bool_), np.zeros(0, np.uint8)
    )


def _raw(sensor: Description, rows: Rows) -> NDArray[Any]:
    return np.asarray(sum(rows[column] for column in sensor.value_columns))


def _in_order(rows: Rows, good: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The indices of the good rows, less any that is not later than all before it."""
    indices = np.flatnonzero(good)
    time_ns = rows["time_ns"][indices]
    is_later = np.ones(len(indices), np.bool_)
    is_later[1:] = time_ns[1:] > np.maximum.accumulate(time_ns)[:-1]
    return indices[is_later]


def _failed_between(good: NDArray[np.bool_], kept: NDArray[np.intp]) -> NDArray[np.bool_]:
    failed = np.zeros(len(kept) + 1, np.bool_)
    failed[np.searchsorted(kept, np.flatnonzero(~good))] = True
    return failed[1:-1]


def _counter(sensor: Description, rows: Rows) -> Readings:
    """A counter's next good reading holds the joules of the failed ones, so those are bridged."""
    raw, time_ns = _raw(sensor, rows), rows["time_ns"]
    # Nobody knows when, during a read that hung, its value was taken.
    good = (rows["status"] == 0) & (rows["read_ns"] <= _slow_read_ns(rows))
    kept = _in_order(rows, good)
    if not len(kept):
        return _nothing()
    time_ns, raw = time_ns[kept], raw[kept]
    counter = Counter(time_ns, raw, sensor.scale, sensor.wraps_at)
    if (is_false := counter.false_readings()).any():
        good[kept[is_false]] = False
        kept, time_ns, raw = kept[~is_false], time_ns[~is_false], raw[~is_false]
        counter = Counter(time_ns, raw, sensor.scale, sensor.wraps_at)
    steps_j, flaws = counter.steps()
    known = flaws == Flaw.NONE
    flaws[known & _is_pause(sensor, time_ns)] = Flaw.NO_READINGS
    flaws[known & _failed_between(good, kept)] = Flaw.FAILED_READS
    return Readings(time_ns, np.append(0.0, np.cumsum(steps_j)), known, flaws)


def _slow_read_ns(rows: Rows) -> float:
    return max(_SLOW_READ_NS, 20 * float(np.median(thinned(rows["read_ns"]))))


def _meter(sensor: Description, rows: Rows) -> Readings:
    raw = _raw(sensor, rows)
    good = rows["status"] == 0
    if sensor.zero_is_failure:
        good &= (raw > 0) & ~_lacks_a_term(sensor, rows, raw, good)
    kept = _in_order(rows, good)
    time_ns = rows["time_ns"][kept]
    failed, paused = _failed_between(good, kept), _is_pause(sensor, time_ns)
    brief_ns = max(3.5 * _usual_interval_ns(time_ns), sensor.update_period_ns or 0)
    known = ~paused & ~(failed & (np.diff(time_ns) > brief_ns))
    flaws = np.select([failed, paused], [Flaw.FAILED_READS, Flaw.NO_READINGS], Flaw.NONE)
    return Readings(time_ns, raw[kept] * sensor.scale, known, flaws.astype(np.uint8))


def _lacks_a_term(
    sensor: Description, rows: Rows, raw: NDArray[Any], good: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The Phi prints a failed connector as 0, but so it does one that the board does not have."""
    lacks = np.zeros(len(rows), np.bool_)
    if sensor.check_column and good.any():
        for column in sensor.value_columns:
            if (rows[column][good] > 0).any():
                lacks |= (rows[column] == 0) & (raw < rows[sensor.check_column])
    return lacks


def _usual_interval_ns(time_ns: NDArray[np.int64]) -> float:
    intervals_ns = thinned(np.diff(time_ns))
    return float(np.quantile(intervals_ns, 0.5, method="lower")) if len(intervals_ns) else 0.0


def _is_pause(sensor: Description, time_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
    usual_ns = max(_usual_interval_ns(time_ns), sensor.update_period_ns or 0)
    return np.asarray(np.diff(time_ns) > max(_LONGEST_PAUSE_NS, 3.5 * usual_ns))


def _joined(counts: Sequence[Readings]) -> Readings:
    """Counts with a zero each. Between two that do not overlap, nothing is known."""
    whole, *others = [each for each in counts if len(each.time_ns)] or [_nothing()]
    for later in others:
        first = int(np.searchsorted(later.time_ns, whole.time_ns[-1], side="right"))
        if first == len(later.time_ns):
            continue
        at_joint_j = np.interp(whole.time_ns[-1], later.time_ns, later.values)
        whole = Readings(
            np.append(whole.time_ns, later.time_ns[first:]),
            np.append(whole.values, later.values[first:] - at_joint_j + whole.values[-1]),
            np.append(whole.known, np.append(False, later.known)[first:]),
            np.append(whole.flaws, np.append(np.uint8(Flaw.NO_READINGS), later.flaws)[first:]),
        )
    return whole


def _modelled(sensor: Description, pieces: Sequence[Rows]) -> Readings:
    """Owners that overlap could not see each other's ranks: their CPU times add, idle power not."""
    time_ns = distinct_in_order([rows["time_ns"] for rows in pieces])
    cpu_steps = np.zeros(len(time_ns) - 1)
    known = np.zeros(len(time_ns) - 1, np.bool_)
    for rows in pieces:
        cpu_steps += np.diff(np.interp(time_ns, rows["time_ns"], _raw(sensor, rows)))
        known |= (time_ns[:-1] >= rows["time_ns"][0]) & (time_ns[1:] <= rows["time_ns"][-1])
    steps_j = (sensor.idle_w or 0) * np.diff(time_ns) / 1e9
    steps_j += (sensor.core_w or 0) * cpu_steps * sensor.scale
    flaws = np.where(known, Flaw.NONE, Flaw.NO_READINGS).astype(np.uint8)
    return Readings(time_ns, np.append(0.0, np.cumsum(steps_j * known)), known, flaws)
