"""A sensor's energy as a function of time. Every integral of power is a difference on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pyxphi.analysis.arrays import Floats, Ints
from pyxphi.analysis.power.updates import Updates
from pyxphi.analysis.spans import Spans

_EDGE_ROWS = 5


@dataclass(frozen=True)
class EnergyCurve:
    """The joules so far, linear between knots. It is level outside the time that is `known`."""

    knots_ns: Ints
    joules: Floats
    known: Spans

    def energy_j(self, starts_ns: ArrayLike, ends_ns: ArrayLike) -> Floats:
        starts, ends = np.asarray(starts_ns, np.float64), np.asarray(ends_ns, np.float64)
        curve = self.knots_ns, self.joules
        return np.asarray(np.interp(ends, *curve) - np.interp(starts, *curve))

    def within_j(self, spans: Spans) -> float:
        """The joules in a set of time. The cost hardly grows with its number of pieces."""
        inside_ns = spans.overlap_ns(self.knots_ns[:-1], self.knots_ns[1:])
        return float(np.diff(self.joules) @ (inside_ns / np.diff(self.knots_ns)))


def curve_of(updates: Updates, known: Spans, lag_s: float) -> EnergyCurve:
    """Moves the updates back by `lag_s`, and continues them with the power at their ends."""
    if not updates or not known.length_ns:
        return EnergyCurve(np.zeros(1, np.int64), np.zeros(1), known)
    ends_ns = np.round((np.append(updates.start_s[0], updates.end_s) - lag_s) * 1e9).astype(
        np.int64
    )
    knots_ns = np.unique(np.concatenate([ends_ns, known.starts_ns, known.ends_ns]))
    first_w, last_w = (
        np.quantile(rows, 0.5, method="lower")
        for rows in (updates.watts[:_EDGE_ROWS], updates.watts[-_EDGE_ROWS:])
    )
    rows = np.searchsorted(ends_ns, knots_ns[:-1], side="right")
    watts = np.concatenate([[first_w], updates.watts, [last_w]])[rows]
    steps_j = watts * known.overlap_ns(knots_ns[:-1], knots_ns[1:]) / 1e9
    return EnergyCurve(knots_ns, np.append(0.0, np.cumsum(steps_j)), known)
