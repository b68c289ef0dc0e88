"""How a sensor's readings follow the true power, and what is known of that beforehand."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.energy.occupancy import Curves
from pyxphi.analysis.power.series import Sensor
from pyxphi.analysis.power.updates import Updates

_CLOCK_ERROR_S = 0.001
_LONGEST_WINDOW_S = 1.5  # unless a longer one is announced
_CALIBRATED_SCALES = 6  # how far the readings may move a calibrated response
_FEWEST_CHANGES = 8
_SHORTEST_MEAN_S = 1e-4
_PRIOR_DEGREES_OF_FREEDOM = 4  # Student's heavy tails let the readings overrule what is announced


class Response(NamedTuple):
    """A reading is the filtered power's mean over `window_s`, and shows `delay_s` after that."""

    delay_s: float
    window_s: float  # 0 for a counter, whose window is the time since its last update
    filter_s: float  # the time constant of a first-order low-pass filter

    @property
    def lag_s(self) -> float:
        """The mean age of the power that a reading shows."""
        return self.delay_s + self.window_s / 2 + self.filter_s

    def intervals_s(self, updates: Updates) -> tuple[Floats, Floats]:
        """The start and the end of the time over which each row averages the filtered power."""
        middle_s = updates.time_s - (self.delay_s + self.window_s / 2)
        window_s = max(self.window_s, _SHORTEST_MEAN_S)
        half_s = np.where(updates.mean_over_s > 0, updates.mean_over_s, window_s) / 2
        return middle_s - half_s, middle_s + half_s

    def seen(self, curves: Curves, updates: Updates) -> Floats:
        """The curves as the sensor would show them, a row per update."""
        return curves.means(*self.intervals_s(updates), self.filter_s)


@dataclass(frozen=True)
class FoundResponse:
    """What the fit found out about the sensor itself. The ranges are 95 % intervals."""

    follows: str  # "device" or "host"
    readings: int
    period_s: float
    resolution_s: float
    delay_s: float
    delay_range_s: list[float]
    window_s: float | None
    window_range_s: list[float] | None
    filter_s: float
    filter_range_s: list[float]
    calibrated: bool
    power_depends_on_call_length: bool
    power_changes_within_calls: bool

    @property
    def lag_s(self) -> float:
        return Response(self.delay_s, self.window_s or 0.0, self.filter_s).lag_s


@dataclass(frozen=True)
class Prior:
    """Independent Student's t distributions of the delay, window and filter, within bounds."""

    centre: Floats
    scale: Floats
    low: Floats
    high: Floats
    shapes: list[tuple[float, float]]  # the windows and filters from which a search starts

    @property
    def nominal(self) -> Response:
        return Response(*self.centre.tolist())

    def residuals(self, response: Response | Floats) -> Floats:
        """The roots of each parameter's deviance, as least squares takes them."""
        nu, distance = _PRIOR_DEGREES_OF_FREEDOM, (np.array(response) - self.centre) / self.scale
        return np.asarray(np.sign(distance) * np.sqrt((nu + 1) * np.log1p(distance**2 / nu)))

    def clipped(self, parameters: Floats) -> Response:
        return Response(*np.clip(parameters, self.low, self.high).tolist())

    def deviance(self, response: Response | Floats) -> Floats:
        """Returns the prior's deviance of one response, or of each in an array."""
        return np.asarray(np.sum(self.residuals(response) ** 2, axis=-1))


def prior_of(sensor: Sensor, updates: Updates) -> Prior:
    """The prior from a calibration, or else from what the sensor's back end announces."""
    is_free = np.array([True, not updates.is_counter, True])
    if known := sensor.calibration:
        centre = np.array([known.delay_s, known.window_s, known.filter_s]) * is_free
        errors_s = np.array([known.delay_error_s, known.window_error_s, known.filter_error_s])
        # A calibration was made at another time, and perhaps on another node of the same kind.
        scale = errors_s / 2 + 0.02 * np.abs(centre) + _CLOCK_ERROR_S / 4
        low = np.maximum(centre - _CALIBRATED_SCALES * scale, [-np.inf, 0, 0])
        high = (centre + _CALIBRATED_SCALES * scale) * is_free
        return Prior(centre, scale, low, high, [(centre[1], centre[2])])

    period_s, announced_s = updates.period_s, (sensor.description.window_ns or 0) / 1e9
    age_s = min(period_s, updates.sampling_s) + _CLOCK_ERROR_S  # of an update when it is read
    window_s, longest_s = (announced_s or period_s / 2) * is_free[1], max(4 * period_s, 0.1)
    delay_scale_s, filter_scale_s = 0.2 * min(period_s, 0.1) + age_s / 2, 0.1 * period_s + age_s / 4
    scale = np.array([delay_scale_s, announced_s / 4 or period_s / 2, filter_scale_s])
    high = np.array([longest_s, max(3 * window_s, _LONGEST_WINDOW_S), longest_s]) * is_free
    # A long delay can line up a few changes of the power with the edges of any region, by chance.
    # Means of several updates must agree, since one mistimed update can dwarf all real changes.
    if _changes_rarely(updates) and _changes_rarely(updates.sustained):
        high[::2] = 3 * scale[::2]
    shapes = [(window_s, 0.0)]
    for shape in (0.0, 0.0), (0.0, filter_scale_s), (period_s, 0.0), (1.0, 0.0):
        if not (updates.is_counter or np.allclose(shape, shapes[0], rtol=0.01)):
            shapes.append(shape)
    return Prior(np.array([0.0, window_s, 0.0]), scale, np.array([-age_s, 0.0, 0.0]), high, shapes)


def _changes_rarely(updates: Updates) -> bool:
    """Whether a few steps make up nearly all of the power's variation."""
    squares = np.diff(updates.watts) ** 2
    return bool(squares.sum() ** 2 <= _FEWEST_CHANGES * squares @ squares)
