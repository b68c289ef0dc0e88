"""A surrogate model of a positive quantity, such as time or power, over a grid of configurations.

It is a Gaussian process, the sum of cliffs and of the parts in `_TYPICAL_SIZES`. A dozen executions
cannot settle how much of each part there is, nor the noise, nor whether an axis acts through its
value or its logarithm. The single best fit would be overconfident about all of these, so they are
sampled by short Markov chains, which run as one numpy batch, and the predictions are pooled.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import boxcox, inv_boxcox, ndtr, softmax

from pyxphi.experiment.plan.placeholders import is_number

Floats = NDArray[np.float64]
Points = NDArray[np.intp]  # a row per configuration, holding its level on each axis

# The priors. Each is log-normal: a typical value, and the standard deviation of its logarithm.
_TYPICAL_SIZES = {  # relative to the standard deviation of the data
    "linear": 1.0,
    "quadratic": 0.7,
    "smooth": 0.6,  # any smooth surface over all axes
    "curves": 0.3,  # a smooth curve along each axis
    "steps": 0.12,  # a rough curve along each axis
    "own": 0.02,  # what a configuration shares with no neighbour
}
_SIZE_SIGMA = 1.3
_TYPICAL_NOISE, _NOISE_SIGMA = 0.015, 0.9
_TYPICAL_LENGTH, _LENGTH_SIGMA = 0.7, 0.6  # in lengths of an axis
# Box-Cox: at 0 the axes' effects multiply, at 1 they add.
_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -0.5, 1.3
# Costs tend to curve upward, which spares the search a visit to every corner.
_BOWL = 0.5
# An ordered axis may have one cliff, such as where a cache overflows. It has one where a standard
# normal number exceeds the rarity, which is about one time in three.
_CLIFF_RARITY, _CLIFF_HEIGHT = 0.45, 2.0
_OFFSET_VARIANCE = 25.0
_LEAST_DEVIATION = 0.02
_JITTER = 1e-6

_PRIOR_SAMPLES = 256
_CHAINS = 32
_MOVES = 16
_PAIRS_PER_CHAIN = 24
_CACHED_NUMBERS = 1 << 13


@dataclass(frozen=True)
class Axis:
    """A parameter's levels as positions from 0 to 1, on each scale that it might act through."""

    positions: Floats  # scale × level; the first scale is the rank
    is_ordered: bool

    @classmethod
    def of(cls, levels: Sequence[Any]) -> "Axis":
        if not all(map(is_number, levels)):
            return cls(np.linspace(0, 1, len(levels))[None], is_ordered=False)
        numbers = np.array(levels, dtype=float)
        ranks = numbers.argsort().argsort().astype(float)
        logarithms = [np.log(numbers)] * 2 if numbers.min() > 0 else []
        scales = np.array([ranks, ranks, numbers, *logarithms])
        scales -= scales.min(axis=1, keepdims=True)
        return cls(scales / np.maximum(scales.max(axis=1, keepdims=True), 1e-300), is_ordered=True)


@dataclass(frozen=True)
class Draws:
    """Samples of the posterior surface."""

    logarithms: Floats  # draw × point
    noise: Floats  # each draw's relative deviation between repeats


def draw_surfaces(
    axes: Sequence[Axis], seen: Points, values: Floats, wanted: Points, random: np.random.Generator
) -> Draws:
    data = _Data(seen, values)
    parameters = _sample_hyperparameters(axes, data, random)
    count = len(seen)
    covariance = parameters.covariance(np.concatenate([seen, wanted]))
    across = covariance[:, :count, count:]
    gain = np.linalg.solve(covariance[:, :count, :count] + data.noise(parameters), across)
    mean = parameters.trend(wanted) + np.einsum("cs,csw->cw", data.residuals(parameters), gain)
    posterior_covariance = covariance[:, count:, count:] - across.swapaxes(1, 2) @ gain
    root = np.linalg.cholesky(posterior_covariance + _JITTER * np.eye(len(wanted)))
    normals = random.standard_normal((_CHAINS, _PAIRS_PER_CHAIN, len(wanted)))
    draws = mean[:, None] + np.concatenate([normals, -normals], axis=1) @ root.swapaxes(1, 2)
    logarithms = data.logarithms_of(draws, parameters).reshape(-1, len(wanted))
    order = random.permutation(len(logarithms))
    return Draws(logarithms[order], np.repeat(parameters.noise, draws.shape[1])[order])


class _Hyperparameters:
    """A batch of samples of the hyperparameters, each made from standard normal numbers."""

    def __init__(self, normals: Floats, axes: Sequence[Axis]) -> None:
        groups = np.split(normals, self._ends(axes)[:-1], axis=1)
        noise, exponent, sizes, lengths, scales, cliff_heights, cliff_places = groups
        self.noise: Floats = _TYPICAL_NOISE * np.exp(_NOISE_SIGMA * noise[:, 0])
        self.exponent: Floats = np.interp(
            ndtr(exponent), (0, 1), (_LOWEST_EXPONENT, _HIGHEST_EXPONENT)
        )
        self._axes = axes
        self._sizes = {
            part: typical * np.exp(_SIZE_SIGMA * normal)
            for (part, typical), normal in zip(_TYPICAL_SIZES.items(), sizes.T, strict=True)
        }
        self._lengths = _TYPICAL_LENGTH * np.exp(_LENGTH_SIGMA * lengths.T)
        self._positions = [
            axis.positions[(0.999 * ndtr(scale) * len(axis.positions)).astype(int)]
            for axis, scale in zip(axes, scales.T, strict=True)
        ]
        self._cliff_heights = _CLIFF_HEIGHT * np.maximum(cliff_heights.T - _CLIFF_RARITY, 0)
        self._cliff_places = ndtr(cliff_places.T)
        self._share = min(1.0, 2 / len(axes))  # many axes divide the same variance among them

    @classmethod
    def normals_needed(cls, axes: Sequence[Axis]) -> int:
        return cls._ends(axes)[-1]

    @staticmethod
    def _ends(axes: Sequence[Axis]) -> list[int]:
        return list(accumulate([1, 1, len(_TYPICAL_SIZES), *[len(axes)] * 4]))

    def trend(self, points: Points) -> Floats:
        bowl = np.zeros((len(self.noise), len(points)))
        for axis, positions, levels in zip(self._axes, self._positions, points.T, strict=True):
            if axis.is_ordered:
                bowl += (2 * positions[:, levels] - 1) ** 2
        return np.asarray(_BOWL * self._share * self._sizes["quadratic"][:, None] * bowl)

    def covariance(self, points: Points) -> Floats:
        """Returns the covariance, as sample × point × point.

        Large matrices are made one by one, to stay in the cache.
        """
        count = len(points)
        tables = [self._axis_tables(number, levels) for number, levels in enumerate(points.T)]
        total = np.empty((len(self.noise), count * count))
        stride = max(_CACHED_NUMBERS // count**2, 1)
        for first in range(0, len(total), stride):
            batch = slice(first, first + stride)
            of_axes = (table[:, batch].take(pairs, axis=2) for table, pairs in tables)
            separate, linear, squared_gap = functools.reduce(operator.iadd, of_axes)
            distance = np.sqrt(5 * self._share * squared_gap)
            joint_parts = {
                "quadratic": (self._share * linear) ** 2,
                "smooth": (1 + distance + distance**2 / 3) * np.exp(-distance),  # Matérn 5/2
                "own": distance == 0,
            }
            total[batch] = _OFFSET_VARIANCE + separate
            for part, values in joint_parts.items():
                total[batch] += self._sizes[part][batch, None] ** 2 * values
        return total.reshape(-1, count, count)

    def _axis_tables(self, number: int, levels: Points) -> tuple[Floats, Points]:
        """Tabulates an axis's own covariance, linear part and squared gap by sample and pair.

        With them comes the pair of levels that each pair of points has.
        """
        axis, (used, index) = self._axes[number], np.unique(levels, return_inverse=True)
        position = self._positions[number][:, used]
        gap = np.abs(position[:, :, None] - position[:, None, :])
        if axis.is_ordered:
            linear = _outer(2 * position - 1)
            is_beyond = axis.positions[0, used] > self._cliff_places[number, :, None]
            separate = _outer(self._cliff_heights[number, :, None] * is_beyond)
        else:
            linear, separate, gap = 1.0 * (gap == 0), np.zeros_like(gap), 0.5 * (gap > 0)
        gap /= self._lengths[number][:, None, None]
        parts = {"linear": linear, "curves": np.exp(-2 * gap**2), "steps": np.exp(-gap)}
        for part, values in parts.items():
            separate += self._share * self._sizes[part][:, None, None] ** 2 * values
        tables = np.array([separate, linear, gap**2]).reshape(3, len(gap), -1)
        return tables, (index[:, None] * len(used) + index).ravel()


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]


class _Data:
    """The measurements on the scale of the process.

    They are divided by their geometric mean, which makes the Box-Cox transform's Jacobian 1, so
    that likelihoods compare across exponents.
    """

    def __init__(self, points: Points, values: Floats) -> None:
        self._points = points
        self._unit = np.exp(np.log(values).mean())
        self._values = values / self._unit
        self._deviation = max(float(np.log(values).std()), _LEAST_DEVIATION)

    def residuals(self, parameters: _Hyperparameters) -> Floats:
        return boxcox(self._values, parameters.exponent) / self._deviation - parameters.trend(
            self._points
        )

    def noise(self, parameters: _Hyperparameters) -> Floats:
        sigma = parameters.noise[:, None] * self._values**parameters.exponent / self._deviation
        matrices: Floats = (sigma**2 + _JITTER)[:, :, None] * np.eye(len(self._values))
        return matrices

    def logarithms_of(self, draws: Floats, parameters: _Hyperparameters) -> Floats:
        exponent = parameters.exponent[:, :, None]
        low = boxcox(self._values.min() / 2, exponent)
        high = boxcox(self._values.max() * 4, exponent)
        values = inv_boxcox(np.clip(draws * self._deviation, low, high), exponent)
        logarithms: Floats = np.log(values * self._unit)
        return logarithms

    def log_likelihood(self, parameters: _Hyperparameters) -> Floats:
        root = np.linalg.cholesky(parameters.covariance(self._points) + self.noise(parameters))
        whitened = np.linalg.solve(root, self.residuals(parameters)[:, :, None])
        log_determinant = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        likelihood: Floats = -0.5 * (whitened**2).sum(axis=(1, 2)) - log_determinant
        return likelihood


def _sample_hyperparameters(
    axes: Sequence[Axis], data: _Data, random: np.random.Generator
) -> _Hyperparameters:
    """Samples the hyperparameters by preconditioned Crank-Nicolson chains.

    They start at likely samples of the prior. A move keeps the prior, so only the likelihood
    decides whether it is accepted.
    """
    normals = random.standard_normal((_PRIOR_SAMPLES, _Hyperparameters.normals_needed(axes)))
    batches = np.split(normals, _PRIOR_SAMPLES // _CHAINS)  # to bound the memory
    fit = np.concatenate([data.log_likelihood(_Hyperparameters(batch, axes)) for batch in batches])
    starts = random.choice(len(fit), _CHAINS, p=softmax(0.7 * fit))
    normals, fit = normals[starts], fit[starts]
    for _ in range(_MOVES):
        step = 0.7 * (random.random(normals.shape) < 0.4)
        proposal = np.sqrt(1 - step**2) * normals + step * random.standard_normal(normals.shape)
        proposal_fit = data.log_likelihood(_Hyperparameters(proposal, axes))
        accepted = -random.exponential(size=_CHAINS) < proposal_fit - fit
        normals[accepted], fit[accepted] = proposal[accepted], proposal_fit[accepted]
    return _Hyperparameters(normals, axes)
