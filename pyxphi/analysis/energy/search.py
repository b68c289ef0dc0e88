"""Finds the responses that could explain a sensor's readings.

A loop makes the fit periodic in the delay, so it has many local minima. The search scans for them
and refines them with a quick model, which has few terms and a simple noise.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import optimize, special
from scipy.linalg import lapack

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.energy.activity import Activity
from pyxphi.analysis.energy.response import Prior, Response
from pyxphi.analysis.power.updates import Updates

# The rise in deviance at which a likelihood-ratio test of three parameters rejects at 1 %.
RULED_OUT = float(special.chdtri(3, 0.01))
# No real sensor has exactly this response, so this part of the evidence may be put down to that.
_MISFIT = 0.1
# Errors in sampled loads favour the response that needs the smallest differences in power.
_SAMPLED_MISFIT = 0.5
_STRETCHES, _STRETCH_ROWS = 6, 64
_FEWEST_DELAYS, _MOST_DELAYS, _STEP_PER_CALL = 48, 256, 0.5
_MOST_REFINED = 6
_FILTER_PARTS = np.array([1 / 16, 1 / 4, 1 / 2])  # of a delay
_MERGED = 1.5  # a row that is this many times the updates' spacing holds several of them
_MERGED_WEIGHT = 1e-6  # of such a row, when the stretches are ranked
_PROMISING = 0.6  # the part of the best start's evidence that another needs to be refined
_DISTINCT = 0.1  # of the prior's scale
_BLIND = 16  # the factor by which a response that hides the phases raises a power's variance
_LEAST_NOISE = 2e-3  # of the mean power
_DRIFT_SIZE, _CALL_LENGTH_SIZE = 0.01, 0.002  # beside a power, which the ridge hardly holds back


@dataclass(frozen=True)
class Candidates:
    minima: list[Response]
    blind: list[Response]  # under which the readings would hide the phases of a loop
    temperature: float  # by which a difference in the deviance of all the readings is divided


@dataclass(frozen=True)
class _QuickModel:
    """Ridge regression, with residuals that follow a first-order autoregression."""

    updates: Updates
    activity: Activity
    drifts: bool = False  # the powers may drift, and depend on the length of a call
    correlation: float = 0.0

    def residuals(self, response: Response | None) -> Floats:
        """Returns the fit's residuals, in units of the mean power.

        With no response, all states draw the same.
        """
        if response is None:
            return np.asarray(self._target - self._target.mean())
        design = response.seen(self.activity.loads, self.updates)
        if self.drifts:
            interiors = response.seen(self.activity.calls[0], self.updates)
            per_call = _CALL_LENGTH_SIZE * self.activity.call_shapes(design, interiors)[0]
            design = np.hstack([design, self.activity.drifts(design, self._cosines), per_call])
        design = self._whitened(design)
        gram = design.T @ design
        gram.flat[:: len(gram) + 1] += _LEAST_NOISE**2
        excess = lapack.dposv(gram, self._target @ design)[1]
        return np.concatenate([self._target - design @ excess, _LEAST_NOISE * excess])

    @cached_property
    def _cosines(self) -> Floats:
        return _DRIFT_SIZE * self.activity.cosines(self.updates.time_s)

    @cached_property
    def _target(self) -> Floats:
        return self._whitened(self.updates.watts[:, None] / (self.updates.mean_w or 1) - 1)[:, 0]

    @cached_property
    def _carried(self) -> Floats:
        """The part of each row's residual that is expected in the next."""
        return np.where(self.updates.adjoins_next, self.correlation, 0.0)[:, None]

    def _whitened(self, rows: Floats) -> Floats:
        rows[1:] -= self._carried * rows[:-1]
        return np.asarray(rows)

    def variance(self, response: Response | None) -> float:
        residuals = self.residuals(response)
        return float(residuals @ residuals) / len(self.updates) + _LEAST_NOISE**2

    def deviance(self, response: Response | None) -> float:
        return float(len(self.updates) * np.log(self.variance(response)))

    def temperature(self, best: Response, rows: int) -> float:
        """Chance and misfit may favour the same wrong response, so their allowances add up."""
        evidence = (self.deviance(None) - self.deviance(best)) * rows / len(self.updates)
        misfit = _SAMPLED_MISFIT if self.activity.load_noise else _MISFIT
        return 1 + misfit * max(evidence, 0.0) / RULED_OUT

    def scores(self, responses: list[Response], prior: Prior) -> Floats:
        """The tempered deviances, with the prior's."""
        deviances = np.array([self.deviance(each) for each in responses])
        temperature = self.temperature(responses[deviances.argmin()], len(self.updates))
        return np.asarray(deviances / temperature + prior.deviance(np.array(responses)))

    def power_variances(self, response: Response) -> Floats:
        """Returns the variance of each main state's power, in units of the noise's variance."""
        covariance = unit_covariance(response.seen(self.activity.loads, self.updates))
        return np.asarray(covariance.diagonal()[self.activity.main_states])

    def with_correlation_at(self, response: Response) -> "_QuickModel":
        residuals = replace(self, correlation=0.0).residuals(response)[: len(self.updates)]
        lagged = (residuals[1:] * residuals[:-1]) @ self.updates.adjoins_next
        return replace(self, correlation=float(lagged / (residuals @ residuals + 1e-12)))


def unit_covariance(loads: Floats) -> Floats:
    """The covariance of the powers, if the readings of these loads had a variance of 1."""
    return np.asarray(np.linalg.inv(loads.T @ loads + 1e-4 * np.eye(loads.shape[1])), np.float64)


def candidate_responses(updates: Updates, activity: Activity, prior: Prior) -> Candidates:
    """The responses that the quick model does not rule out."""
    model = _QuickModel(_most_telling(updates, activity, prior.nominal), activity)
    starts, by_shape = _scan(model.with_correlation_at(prior.nominal), prior)
    model = replace(model, drifts=True).with_correlation_at(starts[0])
    found = [_refined(model, prior, _with_best_filter(model, prior, each)) for each in starts]
    found += [prior.nominal] * bool(activity.load_noise)
    model = model.with_correlation_at(min(found, key=model.deviance))
    scores = model.scores(found, prior)
    minima: list[Response] = []
    for index in np.argsort(scores):
        apart = [np.abs(np.subtract(found[index], each) / prior.scale).max() for each in minima]
        if min(apart, default=1) > _DISTINCT and scores[index] < scores.min() + RULED_OUT:
            minima.append(found[index])
    blind = _blind(model, prior, minima, [prior.nominal, *by_shape])
    return Candidates(minima, blind, model.temperature(minima[0], len(updates)))


def _most_telling(updates: Updates, activity: Activity, nominal: Response) -> Updates:
    """The stretches of rows in which the loads change the most.

    Merged rows hide the response's shape, so they serve only where others are lacking.
    """
    is_single = updates.mean_over_s < _MERGED * updates.spacing_s
    changes = np.sum(np.diff(nominal.seen(activity.loads, updates), axis=0, append=0) ** 2, axis=1)
    stretch = np.arange(len(updates)) // _STRETCH_ROWS
    changes *= np.where(is_single & np.roll(is_single, -1), 1, _MERGED_WEIGHT)
    is_chosen = np.isin(stretch, np.argsort(-np.bincount(stretch, changes))[:_STRETCHES])
    is_exact = is_chosen & (is_single | updates.is_counter)
    is_enough = is_exact.sum() >= _STRETCH_ROWS + 2 * activity.states
    return updates[is_exact if is_enough else is_chosen]


def _scan(model: _QuickModel, prior: Prior) -> tuple[list[Response], list[Response]]:
    """The best local minima along the delay, and the best delay for each of a few shapes."""
    centre_s, scale_s = prior.centre[0], 2 * prior.scale[0]
    # The delays lie closest together where they are most likely.
    ends = np.arcsinh((np.array([prior.low[0], prior.high[0]]) - centre_s) / scale_s)
    step_s = _STEP_PER_CALL * model.activity.call_s.min(initial=1.0)
    count = int(np.clip(np.ptp(ends) * scale_s / step_s, _FEWEST_DELAYS, _MOST_DELAYS))
    delays_s = (centre_s + scale_s * np.sinh(np.linspace(ends[0], ends[1], count))).tolist()
    minima, by_shape = [], []
    for window_s, filter_s in prior.shapes:
        filtered = replace(model.activity, loads=model.activity.loads.filtered(filter_s))
        deviance = replace(model, activity=filtered).deviance
        responses = [Response(delay_s, window_s, filter_s) for delay_s in delays_s]
        scores = prior.deviance(np.array(responses))
        scores += [deviance(each._replace(filter_s=0.0)) for each in responses]
        by_shape.append(responses[scores.argmin()])
        padded = np.pad(scores, 1, constant_values=np.inf)
        is_minimum = (scores < padded[:-2]) & (scores <= padded[2:])
        minima += [(scores[index], responses[index]) for index in np.flatnonzero(is_minimum)]
    minima.sort()
    best = minima[0][0]
    limit = best + max((1 - _PROMISING) * (model.deviance(None) - best), RULED_OUT)
    return [response for score, response in minima[:_MOST_REFINED] if score <= limit], by_shape


def _with_best_filter(model: _QuickModel, prior: Prior, start: Response) -> Response:
    """Tries parts of the delay as a filter, since the scan takes a long filter for a delay."""
    parts_s = (start.delay_s - prior.centre[0]) * _FILTER_PARTS
    others = [
        prior.clipped(start + np.array([-each, 0, each]))
        for each in parts_s
        if each > prior.scale[2]
    ]
    return min([start, *others], key=model.deviance) if others else start


def _refined(model: _QuickModel, prior: Prior, start: Response) -> Response:
    """The nearest minimum, found in terms of the lag so that the others change only the shape."""
    is_free, variance = prior.high > prior.low, model.variance(start)
    misfit_of = cache(model.residuals)  # scipy asks for the first point three times
    # At 0, a window or a filter has no effect that a delay would not have, and so no gradient.
    first = np.append(start.lag_s, np.maximum(start[1:], prior.scale[1:] / 20)) * is_free

    def parameters_at(steps: Floats) -> Floats:
        lag_s, *shape = first + prior.scale * (np.eye(3)[:, is_free] @ (steps - 1))
        window_s, filter_s = np.abs(shape)
        return np.array([lag_s - window_s / 2 - filter_s, window_s, filter_s])

    def residuals(steps: Floats) -> Floats:
        response = prior.clipped(parameters := parameters_at(steps))
        misfit, beyond = misfit_of(response), 10 * (parameters - response) / prior.scale
        return np.concatenate([misfit / variance**0.5, prior.residuals(response), beyond])

    # The steps count from 1, since MINPACK's finite differences are relative to them.
    # With `full_output`, scipy does not warn when it stops at `maxfev`.
    ones, tolerance = np.ones(is_free.sum()), 0.5 / len(model.updates)
    steps = optimize.leastsq(
        residuals, ones, full_output=True, ftol=tolerance, maxfev=240, epsfcn=4e-6, diag=ones
    )[0]
    refined = prior.clipped(parameters_at(steps))
    # The readings were weighed against the prior by the noise at the start, which may be far off.
    if model.variance(refined) < variance / 3:
        return _refined(model.with_correlation_at(refined), prior, refined)
    return refined


def _blind(
    model: _QuickModel, prior: Prior, minima: list[Response], others: list[Response]
) -> list[Response]:
    """Returns the responses in `others` that would hide the phases, and are not ruled out.

    A window that spans whole steps of a loop hides its phases, and refining slides off such a
    window. Only the loop's own readings may rule it out, not those of a device that is warming up.
    """
    rows = np.arange(len(model.updates))
    middle = replace(model, updates=model.updates[rows[len(rows) // 3 : 4 * len(rows) // 5 + 1]])
    seen = _BLIND * np.min([middle.power_variances(each) for each in minima], axis=0)
    blind = [each for each in others if np.any(middle.power_variances(each) > seen)]
    scores = middle.scores([*blind, *minima], prior) if blind else np.zeros(1)
    return [
        each for each, score in zip(blind, scores, strict=False) if score < scores.min() + RULED_OUT
    ][:2]
