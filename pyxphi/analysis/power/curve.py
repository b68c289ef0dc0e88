"""A sensor's energy as a function of time. Every integral of power is a difference on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyxphi.analysis.power.thinning import thinned
from pyxphi.analysis.window import Window

Floats = NDArray[np.float64]

_STEPS_THAT_PROVE_A_RHYTHM = 8
_EDGE_SEGMENTS = 5


@dataclass(frozen=True)
class EnergyCurve:
    """Two piecewise linear functions: joules so far, and time so far for which they are known."""

    knots_ns: Floats
    joules: Floats
    known_knots_ns: Floats
    known_so_far_ns: Floats

    def energy_j(self, starts_ns: ArrayLike, ends_ns: ArrayLike) -> Floats:
        return _rise(self.knots_ns, self.joules, starts_ns, ends_ns)

    def known_ns(self, starts_ns: ArrayLike, ends_ns: ArrayLike) -> Floats:
        return _rise(self.known_knots_ns, self.known_so_far_ns, starts_ns, ends_ns)

    def within(self, window: Window) -> tuple[float, float]:
        """Joules and known nanoseconds. The cost hardly grows with the window's pieces."""
        if len(window.starts_ns) < len(self.knots_ns):
            spans = window.starts_ns, window.ends_ns
            return float(self.energy_j(*spans).sum()), float(self.known_ns(*spans).sum())
        return (
            _rise_within(self.knots_ns, self.joules, window),
            _rise_within(self.known_knots_ns, self.known_so_far_ns, window),
        )

    def held(self, before_ns: int, after_ns: int) -> "EnergyCurve":
        """Continued at both ends with the power there."""
        if len(self.knots_ns) < 2 or not (before_ns or after_ns):
            return self
        first, last = slice(_EDGE_SEGMENTS + 1), slice(-_EDGE_SEGMENTS - 1, None)
        start_ns = self.known_knots_ns[0] - before_ns
        end_ns = self.known_knots_ns[-1] + after_ns
        slopes = self._slope(first), self._slope(last)
        return EnergyCurve(
            *_extended(self.knots_ns, self.joules, start_ns, end_ns, *slopes),
            *_extended(self.known_knots_ns, self.known_so_far_ns, start_ns, end_ns, 1.0, 1.0),
        )

    def _slope(self, knots: slice) -> float:
        slopes = np.diff(self.joules[knots]) / np.diff(self.knots_ns[knots])
        return float(np.quantile(slopes, 0.5, method="lower"))


def counter_curve(
    time_ns: NDArray[np.int64], joules: Floats, known: NDArray[np.bool_], update_ns: int | None
) -> EnergyCurve:
    times = time_ns.astype(np.float64)
    steps = np.where(known, np.diff(joules), 0.0)
    knots = _through_updates(times, steps, known, update_ns) or (times, _so_far(steps, times))
    # A slow counter's first step was drawn from before the first reading on, so that is known too.
    return EnergyCurve(*knots, *_known_time(np.append(knots[0][:1], times[1:]), known))


def meter_curve(
    time_ns: NDArray[np.int64], watts: Floats, known: NDArray[np.bool_], lag_ns: int
) -> EnergyCurve:
    """Moved back to the time that the readings tell of. The last one stands until it was read."""
    times = (time_ns - lag_ns).astype(np.float64)
    if len(times):
        times, watts = np.append(times, time_ns[-1] + 1), np.append(watts, watts[-1])
        known = np.append(known, True)
    steps = (watts[:-1] + watts[1:]) / 2 * (np.diff(times) * known) / 1e9
    return EnergyCurve(times, _so_far(steps, times), *_known_time(times, known))


def difference(wholes: Sequence[EnergyCurve], parts: Sequence[EnergyCurve]) -> EnergyCurve:
    """Known where all the wholes are. A gap in a part leaves that part's joules in the rest."""
    knots = distinct_in_order(
        [times for c in (*wholes, *parts) for times in (c.knots_ns, c.known_knots_ns)]
    )
    starts, ends = knots[:-1], knots[1:]
    known = np.all([2 * whole.known_ns(starts, ends) > ends - starts for whole in wholes], axis=0)
    steps = np.sum([whole.energy_j(starts, ends) for whole in wholes], axis=0)
    steps -= np.sum([part.energy_j(starts, ends) for part in parts], axis=0)
    return EnergyCurve(knots, _so_far(steps * known, knots), *_known_time(knots, known))


def distinct_in_order(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """As `np.unique`, and many times as fast on parts that are sorted already."""
    merged = np.sort(np.concatenate(parts), kind="stable")
    return np.asarray(merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]])


def _known_time(times: Floats, known: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """It needs knots only where a gap begins or ends."""
    firsts = np.flatnonzero(np.append(True, known[1:] != known[:-1])[: len(known)])
    knots = np.append(times[firsts], times[-1:])
    return knots, _so_far(np.diff(knots) * known[firsts], knots)


def _through_updates(
    times: Floats, steps: Floats, known: NDArray[np.bool_], declared_ns: int | None
) -> tuple[Floats, Floats] | None:
    """Knots for a counter that updates more slowly than it was read, and None for any other.

    Each step is spread over the time since the update before it, in which it was really drawn.
    """
    stepped = np.flatnonzero(steps)
    if len(stepped) < 2:
        return None
    sampling_ns = np.median(thinned(np.diff(times)))
    updates_ns = (times[stepped] + times[stepped + 1]) / 2
    period_ns = np.median(thinned(np.diff(updates_ns)))
    is_known_as_slow = declared_ns is not None and declared_ns > 1.5 * sampling_ns
    if period_ns < 1.5 * sampling_ns:
        return None
    if not is_known_as_slow and len(stepped) < _STEPS_THAT_PROVE_A_RHYTHM:
        return None
    # The first reading was up to a period old, and a step never reaches back into a gap.
    earliest_ns = times[0] - min(period_ns, declared_ns or period_ns)
    gap_ends_ns = np.maximum.accumulate(np.where(known, earliest_ns, times[1:]))[stepped]
    previous_ns = np.append(-np.inf, updates_ns[:-1])
    after_pause = updates_ns - previous_ns > 2.5 * period_ns
    starts_ns = np.where(
        after_pause, np.minimum(updates_ns - period_ns, times[stepped]), previous_ns
    )
    starts_ns = np.maximum(starts_ns, np.maximum(gap_ends_ns, previous_ns))
    after = np.cumsum(steps[stepped])
    knots = np.column_stack([starts_ns, updates_ns]).ravel()
    joules = np.column_stack([np.append(0.0, after[:-1]), after]).ravel()
    # In a killed run, the step that was under way never showed.
    unseen_ns = times[-1] - updates_ns[-1]
    is_under_way = is_known_as_slow and unseen_ns < min(period_ns, declared_ns or 0) + sampling_ns
    unseen_j = is_under_way * unseen_ns * steps[stepped[-1]] / (updates_ns[-1] - starts_ns[-1])
    knots, joules = np.append(knots, times[-1]), np.append(joules, after[-1] + unseen_j)
    if times[0] < knots[0]:
        knots, joules = np.append(times[0], knots), np.append(0.0, joules)
    distinct = np.append(True, np.diff(knots) > 0)
    return knots[distinct], joules[distinct]


def _so_far(steps: Floats, knots: Floats) -> Floats:
    return np.append(0.0, np.cumsum(steps))[: len(knots)]


def _extended(
    knots: Floats, values: Floats, start: float, end: float, first_slope: float, last_slope: float
) -> tuple[Floats, Floats]:
    if start < knots[0]:
        values = np.append(values[0] - first_slope * (knots[0] - start), values)
        knots = np.append(start, knots)
    if end > knots[-1]:
        values = np.append(values, values[-1] + last_slope * (end - knots[-1]))
        knots = np.append(knots, end)
    return knots, values


def _rise(knots: Floats, values: Floats, starts_ns: ArrayLike, ends_ns: ArrayLike) -> Floats:
    starts, ends = np.asarray(starts_ns, np.float64), np.asarray(ends_ns, np.float64)
    if not len(knots):
        return np.zeros(np.broadcast(starts, ends).shape)
    return np.asarray(np.interp(ends, knots, values) - np.interp(starts, knots, values))


def _rise_within(knots: Floats, values: Floats, window: Window) -> float:
    knots_ns = knots.astype(np.int64)
    shares = window.overlap_ns(knots_ns[:-1], knots_ns[1:]) / np.maximum(np.diff(knots_ns), 1)
    return float(np.sum(np.diff(values) * shares))
