"""The covariance of the readings about the fitted powers, and its estimation.

One of its components is a random walk, so it is banded for the differences between readings. A band
is stored as scipy stores a lower one: `[k, i]` is the entry in row i + k and column i.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, optimize

from pyxphi.analysis import _loops
from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.energy.response import Response
from pyxphi.analysis.power.updates import Updates

_WIDEST_BAND = 64
_USUAL_NOISE = 0.02  # of the power, from reading to reading and for the walk over the program
_LOG_VARIANCES = (-12.0, 16.0)
_MOST_ROWS, _STRETCH_ROWS = 1600, 128
_OUTLIER = 3.5  # in standard deviations
_BLURRED = 0.1  # of a meter's window: how far off it places the ends of a merged row
_BINNING = 0.3  # of a cell of the grid: how far off it places a change of state


@dataclass(frozen=True)
class Noise:
    """The sensor's own noise, the power's fluctuation, errors of timing, and a random walk."""

    updates: Updates
    bands: Floats  # per component, of the differences, at the guessed variances
    variances: Floats  # in units of the guess
    power_guesses: Floats  # the variances per reading of all components but the third
    jitter_guess: Floats  # the third's, per update
    mistimed: Floats  # per update, the further variance of one that is late or in a long cell
    merging: Floats  # the variance of a meter's merged row about the power's mean over that row
    outliers: Floats  # the band that `mistimed`, `merging` and jumps of the walk add

    @cached_property
    def cholesky(self) -> Floats:
        total = np.tensordot(self.variances, self.bands, 1) + self.outliers
        return np.asarray(linalg.cholesky_banded(total, lower=True, check_finite=False))

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self.cholesky[0]).sum())

    @cached_property
    def inverse_band(self) -> Floats:
        inverse = np.zeros(self.cholesky.shape)
        _loops.fill_inverse_band(self.cholesky, inverse)
        return inverse

    @property
    def power_variance(self) -> Floats:
        """Each reading's variance, without the error of its time and with one step of the walk."""
        return np.asarray(self.variances[[0, 1, 3]] @ self.power_guesses)

    def _weighted_steps(self, rows: Floats) -> Floats:
        steps = np.diff(rows, axis=0, prepend=0)
        return np.asarray(linalg.cho_solve_banded((self.cholesky, True), steps, check_finite=False))

    def solved(self, rows: Floats) -> Floats:
        """The product of the readings' inverse covariance with a matrix."""
        return -np.diff(self._weighted_steps(rows), axis=0, append=0)

    def times_timing(self, rows: Floats) -> Floats:
        """The product of the covariance of the timing and merging errors with a matrix."""
        variance = self.variances[2] * self.jitter_guess + self.mistimed
        own, following = self._errors_band(variance, 2)[:, :, None]
        product = own * rows
        product[1:] += following[:-1] * rows[:-1]
        product[:-1] += following[:-1] * rows[1:]
        return np.asarray(product)

    def weight_of_white_noise(self, response: Response, shortest_s: float) -> float:
        """Returns the mean weighted sum of squares that noise of unit intensity gives the rows.

        The noise is white only over times above `shortest_s`.
        """
        blurred = response._replace(window_s=max(response.window_s, shortest_s))
        overlaps, widest = _overlaps(self.updates, blurred), len(self.inverse_band)
        usual_s = _usual_s(self.updates, _blur_s(self.updates, blurred))
        band = _differenced(overlaps / usual_s)[:widest]
        products = (band * self.inverse_band[: len(band)]).sum(axis=1)
        return max(float(2 * products.sum() - products[0]), 0.0)

    def as_large_as(self, residuals: Floats) -> "Noise":
        """A start for `fitted_to`, at which each component explains an equal part."""
        sizes = len(self.bands) * self.bands[:, 0].mean(axis=1) + 1e-300
        variances = np.mean(np.diff(residuals, prepend=0) ** 2) / sizes
        return replace(self, variances=variances.clip(1e-3, 1e5))

    def fitted_to(self, residuals: Floats, fitted_share: float) -> "Noise":
        """Finds the likeliest variances, and then the updates that are late under them.

        `fitted_share` is the part of the readings' degrees of freedom that the fit used up, which
        REML leaves out. The guess of each variance counts as one more reading.
        """
        smooth, steps = self._with_outliers(self.mistimed, 0.0), np.diff(residuals, prepend=0)
        # Stretches from all over a long run tell the variances as well as all of it would.
        stretch, within = np.divmod(np.arange(len(steps)), _STRETCH_ROWS)
        is_used = stretch % (every := len(steps) // _MOST_ROWS + 1) == every // 2
        lags = np.arange(self.bands.shape[1])[:, None]
        is_joined = (within[is_used] + lags < _STRETCH_ROWS) | (every == 1)
        bands, outliers = (each[..., is_used] * is_joined for each in (self.bands, smooth.outliers))
        sample, steps, rows = (
            replace(smooth, bands=bands, outliers=outliers),
            steps[is_used],
            is_used.sum(),
        )
        entries = (bands * np.where(lags, 2, 1)).reshape(len(bands), -1)  # a band is half a matrix

        def deviance_and_gradient(logarithms: Floats) -> tuple[float, Floats]:
            noise, kept = replace(sample, variances=np.exp(logarithms)), 1 - fitted_share
            weighted = linalg.cho_solve_banded((noise.cholesky, True), steps, check_finite=False)
            deviance = kept * noise.log_determinant + steps @ weighted
            slopes = kept * noise.inverse_band - _following(weighted, len(lags)) * weighted
            gradient = noise.variances * (entries @ slopes.ravel()) + 1 - 1 / noise.variances
            return (deviance + np.sum(logarithms + 1 / noise.variances)) / rows, gradient / rows

        found = optimize.minimize(
            deviance_and_gradient,
            np.log(self.variances),
            method="L-BFGS-B",
            jac=True,
            bounds=[_LOG_VARIANCES] * len(bands),
            options={"maxfun": 30, "ftol": 0, "gtol": 0.1 / rows**0.5},
        )
        noise = replace(smooth, variances=np.exp(found.x))
        late = noise._late(residuals)
        # Unmarked code makes the power jump. Jumps stay in the variances, as they may be a misfit.
        jumps = _outlying(noise._weighted_steps(residuals), noise.inverse_band[0])
        jumps[np.convolve(late, np.ones(3))[: len(late)] > 0] = 0
        return noise._with_outliers(np.maximum(noise.mistimed, late), jumps)

    def _with_outliers(self, mistimed: Floats, jumps: Floats | float) -> "Noise":
        outliers = _differenced(self._errors_band(mistimed, self.bands.shape[1] - 1))
        outliers[0] += jumps
        return replace(self, mistimed=mistimed, outliers=outliers)

    def _errors_band(self, timing_variance: Floats, width: int) -> Floats:
        band = _timing_band(self.updates, timing_variance, width)
        band[0] += self.merging
        return band

    def _late(self, residuals: Floats) -> Floats:
        """The variances that explain the errors of timing that are far beyond the others."""
        updates, weighted = self.updates, self.solved(residuals)
        # The differences of the inverse, taken backwards, are the readings' own inverse.
        on, next_to, beyond = np.pad(self.inverse_band[:3], ((0, 0), (0, 1)))
        own = on[:-1] - 2 * next_to[:-1] + on[1:]
        following = next_to[:-1] - beyond[:-1] - on[1:] + next_to[1:]
        score, information = weighted * updates.is_late, own
        if updates.is_counter:  # any of whose updates is checked by the row after it
            gain = 1 / updates.length_s
            loss = np.append(gain[1:] * updates.adjoins_next, 0)
            score = gain * weighted - loss * np.roll(weighted, -1)
            information = gain**2 * own - 2 * gain * loss * following + loss**2 * np.roll(own, -1)
        return _outlying(score, information)


def _outlying(score: Floats, information: Floats) -> Floats:
    """The square of each error that is far larger than the noise allows, and else 0."""
    return np.where(score**2 > _OUTLIER**2 * information, (score / information) ** 2, 0.0)


def guessed_noise(
    updates: Updates,
    response: Response,
    level: Floats,
    slope_per_s: Floats,
    within_variance: Floats,
    cell_s: Floats,
) -> Noise:
    """The noise at its guessed variances, for readings of this level and slope.

    `within_variance` is that of the power within each row, and `cell_s` the length of its cell.
    """
    overlaps, amplitude = _overlaps(updates, response), _USUAL_NOISE * level
    own, walk = np.zeros_like(overlaps), np.zeros((len(overlaps) + 1, len(updates)))
    own[0] = amplitude**2 * np.minimum(updates.spacing_s / updates.length_s, 1)
    fluctuation = amplitude * _following(amplitude, len(overlaps)) * overlaps
    rate = np.where(updates.mean_over_s > 0, level, slope_per_s)
    jitter = (rate * updates.jitter_s) ** 2
    timing = _timing_band(updates, jitter, len(overlaps))
    walk[0, 1:] = _USUAL_NOISE**2 * np.diff(updates.time_s) / (np.ptp(updates.time_s) or 1)
    bands = np.array([*map(_differenced, (own, fluctuation, timing)), walk])
    rate = np.where(updates.mean_over_s > 0, level, level / np.maximum(response.window_s, cell_s))
    binning = (rate * _BINNING * cell_s * (cell_s > updates.sampling_s / 4)) ** 2
    unseen_s = max(updates.spacing_s - response.window_s, 0) * (not updates.is_counter)
    blurred = (level * _BLURRED * response.window_s / updates.length_s) ** 2
    merging = (within_variance * unseen_s / updates.length_s + blurred) * (updates.mean_over_s > 0)
    guesses = np.array([own[0], fluctuation[0], walk[0]]), jitter
    return Noise(updates, bands, np.ones(4), *guesses, binning, merging, np.zeros_like(walk))


def _following(values: Floats, width: int) -> Floats:
    """A band whose entry `[k, i]` is `values[i + k]`."""
    return sliding_window_view(np.append(values, np.zeros(width - 1)), len(values))


def _differenced(band: Floats) -> Floats:
    """The band of each row less the row before it."""
    padded = np.pad(band, ((1, 2), (1, 0)))
    padded[0, 1:] = padded[2, :-1]
    return np.asarray(padded[1:-1, 1:] - padded[:-2, 1:] - padded[2:, :-1] + padded[1:-1, :-1])


def _timing_band(updates: Updates, variance: Floats, width: int) -> Floats:
    """Returns the banded covariance that errors in the updates' times give the readings.

    What a mean gains at its end, the next row loses.
    """
    band, is_mean = np.zeros((width, len(updates))), updates.mean_over_s > 0
    gain = np.where(is_mean, 1 / updates.length_s, 1)
    loss = (is_mean[:-1] & is_mean[1:] & updates.adjoins_next) * gain[1:]
    band[0] = variance * gain**2 + np.append(0, variance[:-1] * loss**2)
    band[1, :-1] = -variance[:-1] * gain[:-1] * loss
    return band


def _blur_s(updates: Updates, response: Response) -> float:
    blur_s = np.hypot(response.window_s, 2 * response.filter_s)
    return float(np.clip(blur_s, 1e-4, _WIDEST_BAND * updates.spacing_s))


def _usual_s(updates: Updates, blur_s: float) -> Floats:
    """A merged row of a meter that sees a part of the time is the mean of that many readings."""
    return np.where(updates.mean_over_s > 0, max(updates.spacing_s, blur_s), blur_s)


def _overlaps(updates: Updates, response: Response) -> Floats:
    """The covariance that white fluctuations give the rows; 1 for a usual row with itself."""
    blur_s = _blur_s(updates, response)
    width_s = np.hypot(updates.mean_over_s, blur_s)
    amplitude = np.sqrt(_usual_s(updates, blur_s)) / width_s
    start_s, end_s = updates.time_s - width_s / 2, updates.time_s + width_s / 2
    band = [amplitude**2 * width_s]
    for lag in range(1, len(updates) + 1):
        shared_s = np.minimum(end_s[:-lag], end_s[lag:]) - np.maximum(start_s[:-lag], start_s[lag:])
        if lag > 1 and not np.any(shared_s > 0):
            break
        band.append(np.append(shared_s.clip(0) * amplitude[:-lag] * amplitude[lag:], np.zeros(lag)))
    return np.array(band)
