"""The clock of a sensor that updates regularly, and more slowly than it was sampled.

One update is known only to lie between two samples. Hundreds of them on one steady clock are
known far better, and a phase of a few milliseconds needs that.
"""

import numpy as np

from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.power.thinning import thinned

_FEWEST_CHANGES = 8
_FEWEST_LEVELS = 5
_LONGEST_PIECE = 2048
_SHORTEST_PIECE = 12
# An update can show late, when whatever publishes it is busy, but hardly early.
_EARLY_FRACTION = 0.01
_LATE_FRACTIONS = (0.03, 0.12, 0.35)


def update_period_s(seen_s: Floats, values: Floats, sampling_s: float) -> float | None:
    """From the first sighting of each new value; None if they keep no rhythm."""
    # Flipping between a few levels shows the program's rhythm, not the sensor's.
    if len(seen_s) < _FEWEST_CHANGES or len(np.unique(thinned(values))) < _FEWEST_LEVELS:
        return None
    apart_s = np.diff(seen_s)
    shortest_s = float(np.quantile(thinned(apart_s), 0.2, method="lower"))
    alike = np.abs(apart_s - shortest_s) <= max(1.5 * sampling_s, 0.1 * shortest_s)
    period_s = float(apart_s[alike].mean())
    if period_s < 1.5 * sampling_s:
        return None
    ticks = np.maximum(np.round(apart_s / period_s), 1)
    on_time = np.abs(apart_s - ticks * period_s) <= sampling_s + 0.05 * period_s
    if on_time.mean() < 0.7:
        return None
    # A late sighting and the early one after it cancel in the sum only if both are kept.
    return float(apart_s[ticks <= 3].sum() / ticks[ticks <= 3].sum())


def update_times_s(earliest_s: Floats, latest_s: Floats, period_s: float) -> Floats:
    """Each update's time on the steadiest clock that keeps nearly all within their bounds."""
    earliest_s = np.maximum(earliest_s, latest_s - period_s)
    ticks = _count_ticks((earliest_s + latest_s) / 2, period_s)
    times_s = (earliest_s + latest_s) / 2
    pending = np.array_split(np.arange(len(ticks)), len(ticks) // _LONGEST_PIECE + 1)
    while pending:
        piece = pending.pop()
        bounds = ticks[piece], earliest_s[piece], latest_s[piece]
        lines_s = (_steady_line(*bounds, fraction) for fraction in _LATE_FRACTIONS)
        line_s = next((each for each in lines_s if each is not None), None)
        if line_s is not None:
            times_s[piece] = line_s
        elif len(piece) >= 2 * _SHORTEST_PIECE:
            pending += np.array_split(piece, 2)
    return times_s


def _count_ticks(middle_s: Floats, period_s: float) -> Floats:
    """Counts against the phase of the last few updates, so that one late update slips nothing."""
    turns = np.exp(2j * np.pi * middle_s / period_s)
    nearby = np.convolve(turns, np.ones(min(15, len(turns))), mode="same")
    ticks = np.round(middle_s / period_s - np.unwrap(np.angle(nearby)) / (2 * np.pi))
    return np.asarray(ticks - ticks[0])


def _steady_line(
    ticks: Floats, earliest_s: Floats, latest_s: Floats, late_fraction: float
) -> Floats | None:
    ticks = ticks - ticks.mean()
    if not ticks.any():
        return None
    width_s = float(np.median(latest_s - earliest_s))
    period_s = ticks @ (earliest_s + latest_s) / 2 / (ticks @ ticks)
    early, late = (int(fraction * len(ticks)) for fraction in (_EARLY_FRACTION, late_fraction))
    tolerance_s = 0.02 * width_s
    reach_s = 2 * width_s / np.ptp(ticks)
    for _ in range(2):
        periods_s = period_s + np.linspace(-reach_s, reach_s, 41)
        elapsed_s = np.outer(periods_s, ticks)
        low_s = np.partition(earliest_s - elapsed_s, -1 - late, axis=1)[:, -1 - late]
        high_s = np.partition(latest_s - elapsed_s, early, axis=1)[:, early]
        # The centre of all the clocks that fit, or failing that the one that comes nearest.
        room_s = high_s - low_s
        weights = np.maximum(room_s - min(room_s.max() - tolerance_s, 0), 0)
        period_s = float(np.average(periods_s, weights=weights))
        if np.count_nonzero(weights) > 6:
            break
        reach_s /= 6
    if room_s.max() < -tolerance_s:
        return None
    return np.asarray(np.average((low_s + high_s) / 2, weights=weights) + period_s * ticks)
