"""A sensor's power while every rank that shares it sleeps."""

from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.energy.readings import Readings
from pyxphi.analysis.energy.response import Response

_SETTLING = 0.1  # the part of an idle window in which the power may still be falling


@dataclass(frozen=True)
class Baseline:
    watts: float
    low_w: float
    high_w: float
    idle_s: float  # the time that the mean rests on


def baseline_of(
    readings: Readings, response: Response, windows_s: list[tuple[float, float]]
) -> Baseline | None:
    """From the readings that cover nothing but idle time. None if there are not two of them."""
    last_s = readings.end_s - response.delay_s + response.blur_s / 2
    first_s = last_s - np.maximum(readings.length_s, response.window_s) - response.blur_s
    means_w, idle = [], np.zeros(len(readings), dtype=bool)
    for start_s, end_s in windows_s:
        inside = (first_s >= start_s + _SETTLING * (end_s - start_s)) & (last_s <= end_s)
        idle |= inside
        pieces = np.array_split(np.flatnonzero(inside), 3)
        means_w += [readings.rows(piece).mean_w for piece in pieces if len(piece)]
    if len(means_w) < 2:
        return None
    # A node is warmer after a run than before it, and its baseline in between is one or the other.
    watts, rounding_w = readings.rows(idle).mean_w, readings.step_w / 2
    idle_s = float(readings.length_s[idle].sum())
    return Baseline(watts, min(means_w) - rounding_w, max(means_w) + rounding_w, idle_s)
