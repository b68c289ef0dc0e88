"""The power of each state, by least squares on the readings, and how far to trust it.

A *spread* is a matrix whose quadratic form is the square of a 95 % half-width.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.energy.arrays import Bools, Floats
from pyxphi.analysis.energy.noise import Filter, filter_for
from pyxphi.analysis.energy.occupancy import Occupancy
from pyxphi.analysis.energy.quantiles import Z95, student_95
from pyxphi.analysis.energy.readings import Readings
from pyxphi.analysis.energy.response import Response, loads_and_beyond, loads_seen

_SEGMENTS = 16
_LONGEST_FILTER = 10

# Ways in which a state may fail to have one power. Each adds columns to the regression, which take
# up that failure and leave the states' own coefficients as their mean powers.
# "pace": longer calls draw another power than shorter ones, as when the extra time is a stall.
# "shape": the power rises or falls within a call.
Doubt = Literal["pace", "shape"]


@dataclass(frozen=True)
class Fit:
    response: Response
    design: Floats  # filtered, like `target`
    target: Floats
    coefficients: Floats
    watts: Floats  # per state, with the time beyond the program last
    precision: Floats  # the inverse of the covariance of `coefficients`
    misfit: Floats  # filtered residuals in units of the noise, then the prior's residuals

    @property
    def cost(self) -> float:
        return float(self.misfit @ self.misfit)


@dataclass(frozen=True)
class Regression:
    """Readings, the loads that explain them, and a model of the noise.

    A wide normal prior on each power keeps the fit defined where the readings say nothing, and
    makes the interval wide there.
    """

    readings: Readings
    occupancy: Occupancy
    prior_w: Floats  # its standard deviation per state
    noise_w: float
    filter: Filter = field(default_factory=Filter)
    free: float = 1.0  # the degrees of freedom behind `noise_w`
    doubts: tuple[Doubt, ...] = ()
    stale: Bools | None = None  # the readings that are left out

    @property
    def mean_w(self) -> float:
        return self.readings.mean_w

    @property
    def peak_w(self) -> float:
        return self.readings.peak_w

    @cached_property
    def _weight(self) -> Floats:
        # A counter's rows stay in joules, so that the errors at their shared edges cancel.
        if not self.readings.is_counter:
            return np.ones(len(self.readings)) * (True if self.stale is None else ~self.stale)
        relative = self.readings.length_s / self.readings.spacing_s
        return np.asarray(np.minimum(relative, np.sqrt(30 * relative)))

    @cached_property
    def _scale(self) -> Floats:
        return self._weight / self.noise_w

    @cached_property
    def _target(self) -> Floats:
        return self.filter((self.readings.watts - self.mean_w) * self._scale)

    @cached_property
    def _prior_precision(self) -> Floats:
        return np.diag(self.prior_w**-2.0)

    def _columns(self, response: Response) -> Floats:
        readings, occupancy, states = self.readings, self.occupancy, self.occupancy.states
        columns = loads_and_beyond(readings, occupancy, response, len(self.prior_w) - states - 1)
        spare = columns[:, states + 1 :]
        if "pace" in self.doubts:
            loads_seen(readings, occupancy.pace, response, spare[:, : occupancy.pace.states])
        if "shape" in self.doubts:
            step_s = max(readings.jitter_s / 2, min(readings.spacing_s / 4, 0.005))
            variants = (
                response._replace(lag_s=response.lag_s - step_s),
                response._replace(lag_s=response.lag_s + step_s),
                response._replace(blur_s=response.blur_s + 8 * step_s),
            )
            changes = np.hsplit(spare[:, -3 * states :], 3)
            for variant, change in zip(variants, changes, strict=True):
                loads_seen(readings, occupancy, variant, change)
                change -= columns[:, :states]
        return columns

    def doubting(self, doubt: Doubt) -> "Regression":
        states = self.occupancy.states
        added_w = np.resize(
            self.prior_w[:states], self.occupancy.pace.states if doubt == "pace" else 3 * states
        )
        return replace(self, prior_w=np.append(self.prior_w, added_w), doubts=(*self.doubts, doubt))

    def fit(self, response: Response) -> Fit:
        """The best powers of which none is negative."""
        columns = self._columns(response)
        _loops.scale_rows(columns, self._scale)
        design, target = self.filter(columns), self._target
        precision = design.T @ design + self._prior_precision
        pull = design.T @ target
        excess_w: Floats = np.asarray(np.linalg.solve(precision, pull), dtype=np.float64)
        powers = self.occupancy.states + 1
        free = np.ones(len(pull), dtype=bool)
        while excess_w[:powers].min() < -self.mean_w:
            free[:powers] &= excess_w[:powers] >= -self.mean_w
            excess_w = np.where(free, 0.0, -self.mean_w)
            rest = (pull - precision @ excess_w)[free]
            excess_w[free] = np.linalg.solve(precision[np.ix_(free, free)], rest)
        misfit = np.concatenate([target - design @ excess_w, excess_w / self.prior_w])
        watts = self.mean_w + excess_w[:powers]
        return Fit(response, design, target, excess_w, watts, precision, misfit)

    def residual_w(self, fit: Fit) -> Floats:
        return self._residual_w(fit, self._columns(fit.response))

    def _residual_w(self, fit: Fit, columns: Floats) -> Floats:
        return self.readings.watts - self.mean_w - columns @ fit.coefficients

    def with_noise_of(self, fit: Fit, order: int = _LONGEST_FILTER) -> "Regression":
        """The same problem, with the noise that the residuals of `fit` show."""
        columns = self._columns(fit.response)
        residual = self._residual_w(fit, columns)
        usual_w = max(float(np.quantile(np.abs(residual), 0.75)), self.readings.step_w / 2)
        stale = self.readings.may_be_stale & (np.abs(residual) > 4 * usual_w)
        weight = replace(self, stale=stale)._weight
        residual *= weight
        # The quiet readings before and after the program would make the noise look too small.
        during = len(residual) - np.sum(columns[:, self.occupancy.states] > 0.5)
        free = max(during - self.fitted_parameters(fit) - 2, 0.0)
        # Rounding and a sensor's least noise are there even when the residuals hide them, and a
        # few residuals say little of the noise.
        floor_w = max(
            self.peak_w * max(5e-4, 0.3 / (1 + free) ** 2), self.readings.step_w / 12**0.5
        )
        _loops.scale_rows(columns, weight)
        chosen, squares = filter_for(residual, columns, floor_w, self.readings.is_counter, order)
        free = max(free - 2 * len(chosen.memory), 1.0)
        noise_w = max(float(np.sqrt(squares / free)), floor_w)
        return replace(self, filter=chosen, noise_w=noise_w, free=free, stale=stale)

    def fitted_parameters(self, fit: Fit) -> float:
        return float(np.sum(1 - np.diag(np.linalg.inv(fit.precision)) / self.prior_w**2))

    def model_spread(self, fit: Fit) -> Floats:
        """If the noise is as modelled. Loads that flicker within a cell count as misread."""
        covariance = np.linalg.inv(fit.precision)
        length_s = self.readings.spacing_s if self.readings.is_counter else fit.response.window_s
        edge_error = 0.2 * self.occupancy.cell_s / max(length_s, self.occupancy.cell_s)
        gain = len(fit.target) * self.filter.gain / self.noise_w**2
        misread = np.zeros(len(covariance))
        misread[: self.occupancy.states] = self.occupancy.flicker * edge_error**2 * gain
        shrinkage = np.linalg.solve(fit.precision + np.diag(misread), np.diag(misread))
        bias = shrinkage * self.prior_w
        powers = slice(len(fit.watts))
        return np.asarray(student_95(self.free) ** 2 * (covariance + bias @ bias.T)[powers, powers])

    def spread(self, fit: Fit) -> Floats:
        """The widest of the model's spread and two that leave out each part of the run in turn.

        The jackknife shows powers that vary over the run and residuals that the filter missed.
        The other shows powers that rest on a single part, whose constancy nothing confirms.
        """
        segments = min(_SEGMENTS, max(len(fit.target) // 3, 1))
        swing_w = max(
            float(np.ptp(np.quantile(self.readings.watts, [0.02, 0.98]))), self.peak_w / 2
        )
        prior = np.diag((self.prior_w * min(swing_w / 2 / self.peak_w, 1.0)) ** -2.0)
        precision, pull = fit.design.T @ fit.design + prior, fit.design.T @ fit.target
        covariance = np.linalg.inv(precision)
        centre = covariance @ pull

        shifts, lost = [], np.zeros_like(covariance)
        parts = zip(*(np.array_split(x, segments) for x in (fit.design, fit.target)), strict=True)
        for design, target in parts:
            without = np.linalg.inv(precision - design.T @ design)
            shifts.append(without @ (pull - design.T @ target) - centre)
            lost += without - covariance
        powers = slice(len(fit.watts))
        jackknife, lost = (
            (np.array(shifts).T @ np.array(shifts))[powers, powers],
            lost[powers, powers],
        )
        student = student_95(segments - 1)
        return envelope(envelope(self.model_spread(fit), student**2 * jackknife), Z95**2 * lost)


def envelope(first: Floats, second: Floats) -> Floats:
    """A spread that is at least as wide as both in every direction, and at most their sum."""
    both = first + second
    scale = np.sqrt(np.maximum(np.diag(both), 1e-300))
    scales = np.outer(scale, scale)
    sizes, axes = np.linalg.eigh(both / scales)
    kept = sizes > 1e-13 * sizes[-1]
    root, inverse = axes[:, kept] * np.sqrt(sizes[kept]), axes[:, kept] / np.sqrt(sizes[kept])
    # In these coordinates the two add up to the identity, and so have the same axes.
    share, directions = np.linalg.eigh(inverse.T @ (first / scales) @ inverse)
    half = root @ directions * np.sqrt(np.clip(np.maximum(share, 1 - share), 0.5, 1))
    return np.asarray(half @ half.T * scales)
