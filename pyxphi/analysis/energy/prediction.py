"""From a fit to each state's joules within the window.

A state gets its fitted power times its time, plus its share of every reading's residual. For a
state that fills whole readings the fitted power cancels and this is plain integration. For a short
one the residuals average out and it is a regression. Nothing switches between the two.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.energy import sharing
from pyxphi.analysis.energy.activity import COSINES, Activity
from pyxphi.analysis.energy.estimate import StateJoules
from pyxphi.analysis.energy.regression import Fit, Regression, Term
from pyxphi.analysis.energy.response import Response
from pyxphi.analysis.spans import Spans

_NONLINEARITY = 0.005  # the standard deviation of a sensor's gain from one state to another
_CONFOUNDED = 0.3  # the part of the residuals' standard deviation that may go with a state
_PIECES = 512
_ROUNDING = 1e-7  # of the window


@dataclass(frozen=True)
class Exposure:
    """The states' time within the window, in short pieces of the time that has readings."""

    middle_s: Floats
    loads_s: Floats
    share_s: Floats  # per state, over all the pieces
    gap_s: Floats  # per state, its share of the window's time without readings


def exposure_of(activity: Activity, known: Spans) -> Exposure:
    edges_ns = np.round(np.linspace(*activity.span_s, _PIECES + 1) * 1e9).astype(np.int64)
    pieces = Spans(edges_ns[:-1], edges_ns[1:]) & known
    start_s, end_s = pieces.starts_ns / 1e9, pieces.ends_ns / 1e9
    loads_s, shares_s = (
        curves.means(start_s, end_s)[:, : activity.states] * (end_s - start_s)[:, None]
        for curves in (activity.window_loads, activity.window_shares)
    )
    whole_s = activity.window_shares.integrals[-1, : activity.states]
    times_s = np.array([shares_s.sum(axis=0), whole_s - shares_s.sum(axis=0)])
    times_s[times_s < _ROUNDING * max(whole_s.sum(), 1.0)] = 0
    return Exposure((start_s + end_s) / 2, loads_s, *times_s)


def predict(regression: Regression, fit: Fit, exposure: Exposure) -> StateJoules:
    """The best linear unbiased prediction of the states' joules, and its covariance."""
    rows, noise, solution = regression.updates, fit.noise, fit.solution
    # A reading that sees only a part of the time since the last one stands for all of it.
    wider_s = max(rows.spacing_s - fit.response.window_s, 0.0) * (not rows.is_counter)
    standing = Response(*(fit.response + np.array([-wider_s / 2, wider_s, 0])))
    shares = standing.seen(regression.activity.window_shares, rows)[:, : len(exposure.share_s)]
    shares_s = shares * rows.length_s[:, None]
    shares_s *= np.clip(exposure.share_s / (shares_s.sum(axis=0) + 1e-300), 0.8, 1.25)
    # The part of a residual that is an error of timing is no energy.
    timing = noise.times_timing(shares_s)
    weights_s = shares_s - noise.solved(timing)
    exposure_s, is_power = (
        _joules_per_coefficient(regression, fit, exposure),
        fit.terms == Term.POWER,
    )
    reliance_s = exposure_s - weights_s.T @ fit.design
    excess_s = reliance_s @ solution.coefficients + regression.target @ weights_s
    energy_j = rows.mean_w * exposure.share_s + regression.unit_w * excess_s

    covariance = reliance_s @ solution.covariance @ reliance_s.T + timing.T @ weights_s
    # A residual may belong to any of the states in its reading.
    start_s, end_s = fit.response.intervals_s(rows)
    mixing = noise.power_variance * (end_s - start_s + 2 * fit.response.filter_s)
    covariance += np.diag(mixing @ shares_s.clip(0)) - (shares.T * mixing) @ shares_s
    if not rows.is_counter:  # A meter's residual may be noise, or stand for time that it missed.
        covariance += (shares_s.T * noise.power_variance) @ shares_s
    on_powers_s = reliance_s[:, is_power]
    covariance += (on_powers_s * _confounding(regression, fit)) @ on_powers_s.T
    gain_j = np.hypot(_NONLINEARITY * energy_j, rows.rounding_w * exposure.share_s / 3**0.5)
    covariance = regression.unit_w**2 * covariance + np.diag(gain_j**2)

    degrees_of_freedom = max(len(rows) - solution.used.sum(), 0) + 2
    quantile = float(special.stdtrit(degrees_of_freedom, 0.975))
    regressed_s = exposure_s[:, is_power] - shares_s.T @ fit.design[:, is_power]
    joules = StateJoules(energy_j, covariance, quantile, regressed_s)
    return joules.mapped(np.diag(1.0 * (exposure.share_s > 0)))


def _confounding(regression: Regression, fit: Fit) -> Floats:
    """The variance of an error in each power that more readings would not average out.

    Some of what the model leaves unexplained may go with the states. Where they explain little from
    one reading to the next, all of it may: wrong times make their effects look like noise.
    """
    is_power = fit.terms == Term.POWER
    loads, coefficients = fit.design[:, is_power], fit.solution.coefficients
    parts = [loads @ coefficients[is_power], regression.target - fit.design @ coefficients]
    explained, unexplained = np.abs(np.diff(parts)).sum(axis=1) ** 2
    mistimed = (unexplained / (explained + unexplained + 1e-300)) ** 6
    shares = _CONFOUNDED**2 + mistimed / (2 * loads.mean(axis=0).clip(0.05))
    variance = fit.noise.power_variance
    if not regression.updates.is_counter:  # where a power changes, a meter's errors show its shape
        variance = variance + fit.noise.variances[2] * fit.noise.jitter_guess
    weights = np.abs(loads) + 1e-12
    return np.asarray(variance @ weights / weights.sum(axis=0) * shares)


def _joules_per_coefficient(regression: Regression, fit: Fit, exposure: Exposure) -> Floats:
    """A row per state. The terms that are left out move joules only within a state."""
    activity, main = regression.activity, regression.activity.main_states
    load_s, owners = exposure.loads_s.sum(axis=0), np.eye(activity.states)[:, main]
    cosines = activity.cosines(exposure.middle_s)
    edge_s = load_s[main] * regression.call_edge_s(fit.response) / activity.call_s
    drift_s = activity.drifts(exposure.loads_s, cosines).sum(axis=0)
    matrix = np.zeros((activity.states, len(fit.terms)))
    matrix[:, : activity.states] = sharing.charges(load_s, exposure.share_s)
    matrix[:, fit.terms == Term.DRIFT] = np.repeat(owners, COSINES, axis=1) * drift_s
    matrix[:, fit.terms == Term.CALL_EDGE] = np.repeat(owners * edge_s, 2, axis=1)
    return matrix


def above_floor(joules: StateJoules, floor_j: Floats) -> tuple[StateJoules, float]:
    """The likeliest joules of which none is below its floor, and the deviance that this costs."""
    if np.all(joules.energy_j >= floor_j):
        return joules, 0.0
    # The dual of this projection is a non-negative least-squares problem.
    scale = np.sqrt(joules.covariance.diagonal().clip(0)) + 1e-9
    sizes, axes = np.linalg.eigh(joules.covariance / np.outer(scale, scale))
    roots = np.sqrt(sizes.clip(1e-9))
    deficits = (floor_j - joules.energy_j) / scale
    forces, _ = optimize.nnls((axes * roots).T, deficits @ axes / roots, maxiter=50 * len(scale))
    whitened = roots * (forces @ axes)
    energy_j = np.maximum(joules.energy_j + scale * (axes @ (roots * whitened)), floor_j)
    return joules.moved_to(energy_j), float(whitened @ whitened)
