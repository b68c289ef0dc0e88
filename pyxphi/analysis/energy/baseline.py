"""What a device draws at rest: the baseline of dynamic energy, and the floor of every state."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.energy.response import Response
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.power.updates import Updates
from pyxphi.log.tables.calibration import Calibration

_SETTLING = 0.1  # the part of an idle window in which the power may still be falling
_FILTER_MEMORY = 5  # in time constants
_LEAST_REST_S = 0.5


@dataclass(frozen=True)
class Baseline:
    watts: float
    low_w: float
    high_w: float
    idle_s: float  # the time that the mean rests on


def baseline_of(
    updates: Updates, response: Response, ranks: Sequence[AlignedRank]
) -> Baseline | None:
    """The mean of the updates that cover nothing but idle time. None if there are not two."""
    first_s, last_s = response.intervals_s(updates)
    first_s -= _FILTER_MEMORY * response.filter_s + 2 * updates.jitter_s
    last_s += 2 * updates.jitter_s
    means_w, idle = [], np.zeros(len(updates), dtype=bool)
    for start_s, end_s in _idle_windows_s(ranks):
        inside = (first_s >= start_s + _SETTLING * (end_s - start_s)) & (last_s <= end_s)
        idle |= inside
        pieces = np.array_split(np.flatnonzero(inside), 3)
        means_w += [updates[piece].mean_w for piece in pieces if len(piece)]
    if len(means_w) < 2:
        return None
    # A node is warmer after a run than before it, and its baseline in between is one or the other.
    low_w, high_w = min(means_w) - updates.rounding_w, max(means_w) + updates.rounding_w
    return Baseline(updates[idle].mean_w, low_w, high_w, float(updates.length_s[idle].sum()))


def floor_w(
    updates: Updates,
    response: Response,
    span_s: tuple[float, float],
    calibration: Calibration | None,
) -> float:
    """The least that the device can draw: 0, unless it was calibrated or seen at rest."""
    means = updates.sustained
    start_s, end_s = response.intervals_s(means)
    blur_s = response.window_s / 2
    at_rest = means[(end_s + blur_s < span_s[0]) | (start_s - blur_s > span_s[1])]
    if not calibration and at_rest.length_s.sum() < _LEAST_REST_S:
        return 0.0
    # Another job may have run at that time, and the device can draw as little as it ever showed.
    levels_w = [np.quantile(means.watts, 0.01), at_rest.watts.min(initial=np.inf)]
    levels_w += [calibration.idle_w] if calibration else []
    return max(float(min(levels_w)), 0.0)


def _idle_windows_s(ranks: Sequence[AlignedRank]) -> list[tuple[float, float]]:
    """When all of `ranks` slept, before and after the program."""
    windows = []
    for side in ("before", "after"):
        keys = f"{side}_start_ns", f"{side}_end_ns"
        if ranks and all(keys[1] in rank.log.attrs("idle") for rank in ranks):
            starts_ns, ends_ns = (
                [rank.align(int(rank.log.attrs("idle")[key])) for rank in ranks] for key in keys
            )
            windows.append((max(starts_ns) / 1e9, min(ends_ns) / 1e9))
    return windows
