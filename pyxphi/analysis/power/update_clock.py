"""When a sensor updated, from its own timestamps or from the readings that first showed it."""

import numpy as np
from scipy import ndimage

from pyxphi.analysis.arrays import Floats, Ints

_FEWEST_CHANGES = 8
_FEWEST_LEVELS = 5
_NEIGHBOURS = 128  # updates over which two clocks keep a steady offset
_EARLY_PERCENT = 5


def update_period_s(seen_s: Floats, values: Floats, sampling_s: float) -> float | None:
    """The period of a sensor that is slower than the sampler, from when each new value was seen."""
    # Flipping between a few levels shows the program's rhythm, not the sensor's.
    if len(seen_s) < _FEWEST_CHANGES or len(np.unique(values)) < _FEWEST_LEVELS:
        return None
    apart_s = np.diff(seen_s)
    shortest_s = float(np.quantile(apart_s, 0.2, method="lower"))
    alike = np.abs(apart_s - shortest_s) <= max(1.5 * sampling_s, 0.1 * shortest_s)
    period_s = float(apart_s[alike].mean())
    if period_s < 1.5 * sampling_s:
        return None
    # An update that repeats the last value is not seen, so an interval may be several periods.
    ticks = np.maximum(np.round((apart_s - sampling_s / 2) / period_s), 1)
    return float(apart_s[ticks <= 3].sum() / ticks[ticks <= 3].sum())


def update_times_s(
    time_s: Floats, stamp_us: Ints, seen: Ints, period_s: float, sampling_s: float
) -> tuple[Floats, float]:
    """The times of the updates that the readings `seen` showed, and their standard error."""
    before_s, seen_s, jitter_s = time_s[seen - 1], time_s[seen], min(period_s, sampling_s) / 12**0.5
    times_s = _by_stamps_s(stamp_us[seen], seen_s, sampling_s)
    if times_s is None and period_s > 1.5 * sampling_s:
        times_s = _by_rhythm_s(before_s, seen_s, period_s, sampling_s)
    if times_s is None:
        return seen_s - np.minimum(seen_s - before_s, period_s) / 2, jitter_s
    return times_s, jitter_s / min(len(seen), _NEIGHBOURS) ** 0.5


def _by_stamps_s(stamp_us: Ints, seen_s: Floats, sampling_s: float) -> Floats | None:
    """The hardware's timestamps on our clock. None if they do not advance as our clock does."""
    if len(stamp_us) < 2 or stamp_us.min() <= 0 or np.diff(stamp_us).min() <= 0:
        return None
    stamp_s = (stamp_us - stamp_us[0]) / 1e6
    if abs(np.median(np.diff(seen_s) - np.diff(stamp_s))) > sampling_s:
        return None
    return _on_our_clock(stamp_s, seen_s, sampling_s)


def _by_rhythm_s(
    before_s: Floats, seen_s: Floats, period_s: float, sampling_s: float
) -> Floats | None:
    """The times of updates on a steady clock. None if they keep no rhythm.

    One update is known only to lie between the reading before it and the one that showed it. A
    hundred of them on one clock are known far better, and a phase of a few milliseconds needs that.
    """
    if len(seen_s) < _FEWEST_CHANGES:
        return None
    # Counting ticks against the phase of nearby updates slips none where one is late, but needs
    # several readings per period. Counting the fewest that fit in each interval needs only two.
    turns = ndimage.uniform_filter1d(np.exp(2j * np.pi * seen_s / period_s), 15)
    by_phase = np.round(seen_s / period_s - np.unwrap(np.angle(turns)) / (2 * np.pi))
    fewest = np.ceil((before_s[1:] - seen_s[:-1]) / period_s - 0.15).clip(1)
    clocks = []
    for ticks in (by_phase - by_phase[0], np.append(0, np.cumsum(fewest))):
        own_s = ticks * (seen_s[-1] - seen_s[0]) / max(ticks[-1], 1)
        times_s = _on_our_clock(own_s, seen_s, sampling_s)
        is_on_time = (before_s - sampling_s / 5 < times_s) & (times_s < seen_s + sampling_s / 5)
        clocks.append((is_on_time.mean(), times_s))
    on_time, times_s = max(clocks, key=lambda clock: clock[0])
    return times_s if on_time > 0.6 else None


def _on_our_clock(own_s: Floats, seen_s: Floats, sampling_s: float) -> Floats:
    """An update can be seen late but hardly early, so the earliest sightings give the offset."""
    size = min(_NEIGHBOURS, len(own_s))
    offsets_s = ndimage.percentile_filter(seen_s - own_s, _EARLY_PERCENT, size)
    waited_s = sampling_s * (size * _EARLY_PERCENT // 100 + 1) / (size + 1)
    return np.asarray(own_s + ndimage.uniform_filter1d(offsets_s, size) - waited_s)
