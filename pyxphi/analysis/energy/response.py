"""How a sensor's readings follow the true power, and what may be expected of that."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.energy.occupancy import Curves
from pyxphi.analysis.energy.readings import Readings

_CLOCK_ERROR_S = 0.001
_LONGEST_UNANNOUNCED_WINDOW_S = 1.5


class Response(NamedTuple):
    lag_s: float  # from the middle of what a reading covers to the moment it appears
    window_s: float  # what a power reading averages over; 0 for a counter
    blur_s: float  # the range over which the lag varies from reading to reading

    @property
    def delay_s(self) -> float:
        return self.lag_s - self.window_s / 2


@dataclass(frozen=True)
class Range:
    """Bounds on (delay, window, blur), in seconds."""

    low: Floats
    high: Floats

    def at(self, fractions: Floats) -> Response:
        return with_delay(*(self.low + fractions * (self.high - self.low)))

    def clip(self, response: Response) -> Response:
        window_s = min(max(response.window_s, self.low[1]), self.high[1])
        delay_s = min(max(response.lag_s - window_s / 2, self.low[0]), self.high[0])
        return with_delay(delay_s, window_s, min(max(response.blur_s, self.low[2]), self.high[2]))

    def holds(self, response: Response) -> bool:
        return math.dist(self.clip(response), response) < 1e-9


def with_delay(delay_s: float, window_s: float, blur_s: float) -> Response:
    return Response(float(delay_s + window_s / 2), float(window_s), float(blur_s))


@dataclass(frozen=True)
class Expectation:
    nominal: Response
    likely: Range  # believed until the readings rule it out
    possible: Range  # believed only when the readings speak for it

    @property
    def reach_s(self) -> float:
        """How far back a reading can look."""
        return float(self.possible.high @ [1, 1, 0.5])


def expectation_of(readings: Readings) -> Expectation:
    update_s, jitter_s = readings.update_s, readings.jitter_s
    if readings.is_counter:
        window_s, likely_s, possible_s = 0.0, (0.0, 0.0), (0.0, 0.0)
    elif readings.window_s:
        window_s = readings.window_s
        likely_s = 0.9 * window_s, 1.1 * window_s
        possible_s = 0.0, max(2 * window_s, _LONGEST_UNANNOUNCED_WINDOW_S)
    else:
        window_s, likely_s = update_s, (0.0, 1.25 * update_s)
        possible_s = 0.0, max(3 * update_s, _LONGEST_UNANNOUNCED_WINDOW_S)
    earliest_s = -jitter_s / 2 - _CLOCK_ERROR_S
    likely_delay_s = min(update_s, 0.1 + update_s / 10) + jitter_s / 2 + _CLOCK_ERROR_S
    return Expectation(
        nominal=with_delay(0.0, window_s, jitter_s),
        likely=Range(
            np.array([earliest_s, likely_s[0], 0.0]),
            np.array([likely_delay_s, likely_s[1], 2 * jitter_s]),
        ),
        possible=Range(
            np.array([earliest_s - jitter_s, possible_s[0], 0.0]),
            np.array([max(4 * update_s, 0.1), possible_s[1], max(4 * update_s, 0.1)]),
        ),
    )


def loads_seen(
    readings: Readings, occupancy: Curves, response: Response, loads: Floats | None = None
) -> Floats:
    """Each state's mean load in what each reading covers; in `loads`, if that is given."""
    loads = np.empty((len(readings), occupancy.states)) if loads is None else loads
    start_s, shift_s = readings.start_s, -response.lag_s
    if not readings.is_counter:
        window_s = max(response.window_s, occupancy.cell_s)
        start_s, shift_s = readings.end_s - window_s, shift_s + window_s / 2
    occupancy.fill_means(loads, start_s, readings.end_s, shift_s, response.blur_s)
    return loads


def loads_and_beyond(
    readings: Readings, occupancy: Curves, response: Response, spare_columns: int = 0
) -> Floats:
    """`loads_seen`, and the load of one more state: before and after the program."""
    states = occupancy.states
    columns = np.empty((len(readings), states + 1 + spare_columns))
    loads_seen(readings, occupancy, response, columns[:, :states])
    _loops.fill_beyond(columns, states)
    return columns
