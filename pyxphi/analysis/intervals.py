"""95 % confidence intervals from repeated runs: of their means, and of a ratio of two means."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

ENOUGH_REPEATS = 3


class Estimate(NamedTuple):
    """A mean and its 95 % confidence interval, which is None where nothing was repeated."""

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def half_width(self) -> float | None:
        return None if self.high is None else self.high - self.mean


class _Noise(NamedTuple):
    relative_deviation: float
    degrees_of_freedom: int


class LogRatio(NamedTuple):
    """The natural logarithm of one mean over another, with the noise of the two samples."""

    value: float
    standard_error: float
    degrees_of_freedom: float
    variance_of_a_pair: float  # of the same figure from one repeat on each side

    @property
    def half_width(self) -> float:
        return self.margin(0.025)

    def margin(self, tail: float) -> float:
        """Returns the error that is exceeded, in one direction, with the probability `tail`."""
        return _t_quantile(self.degrees_of_freedom, 1 - tail) * self.standard_error

    def with_repeats(self, count: int) -> "LogRatio":
        """Returns what `count` repeats on each side would give, with the same means and noise."""
        error = math.sqrt(self.variance_of_a_pair / count)
        return self._replace(standard_error=error, degrees_of_freedom=2 * count - 2)


def overlap(one: Estimate, other: Estimate) -> bool:
    """Tells whether two intervals meet. Means without intervals always count as meeting."""
    if one.low is None or one.high is None or other.low is None or other.high is None:
        return True
    return one.low <= other.high and other.low <= one.high


def estimates(samples: Sequence[Sequence[float]]) -> list[Estimate | None]:
    """Returns Student's interval for each sample of amounts, and None for an empty one."""
    return [
        _estimate(sample, noise) if sample else None
        for sample, noise in zip(samples, _noises(samples), strict=True)
    ]


def log_ratio(above: Sequence[float], below: Sequence[float]) -> LogRatio | None:
    """Compares two samples with positive means. Returns None if neither has two values.

    Samples of equal size get Student's degrees of freedom, which hold even if their noise differs.
    Others need Welch's, which are fewer.
    """
    sizes, noises = (len(above), len(below)), _noises([above, below])
    if not (degrees := float(sum(sizes) - 2)):
        return None
    variances = [noise.relative_deviation**2 for noise in noises]
    terms = [variance / size for variance, size in zip(variances, sizes, strict=True)]
    if sizes[0] != sizes[1] and any(terms):
        spread = sum(
            it**2 / noise.degrees_of_freedom for it, noise in zip(terms, noises, strict=True)
        )
        degrees = min(degrees, sum(terms) ** 2 / spread)
    value = math.log(statistics.fmean(above) / statistics.fmean(below))
    return LogRatio(value, math.sqrt(sum(terms)), degrees, sum(variances))


def _noises(samples: Sequence[Sequence[float]]) -> list[_Noise]:
    """Returns each sample's noise.

    One or two values say too little about their variance, so they take the pooled relative
    standard deviation of all the samples, unless their own is larger.
    """
    own = [_Noise(_relative_deviation(sample), max(len(sample) - 1, 0)) for sample in samples]
    pooled_degrees = sum(degrees for _, degrees in own)
    squares = sum(degrees * deviation**2 for deviation, degrees in own)
    pooled = math.sqrt(squares / max(pooled_degrees, 1))
    return [
        noise
        if len(sample) >= ENOUGH_REPEATS
        else _Noise(max(noise.relative_deviation, pooled), pooled_degrees)
        for sample, noise in zip(samples, own, strict=True)
    ]


def _relative_deviation(sample: Sequence[float]) -> float:
    has_spread = len(sample) > 1 and any(sample)
    return statistics.stdev(sample) / statistics.fmean(sample) if has_spread else 0.0


def _estimate(sample: Sequence[float], noise: _Noise) -> Estimate:
    mean = statistics.fmean(sample)
    if not noise.degrees_of_freedom:
        return Estimate(mean)
    error = noise.relative_deviation * mean / math.sqrt(len(sample))
    half_width = _t_quantile(noise.degrees_of_freedom, 0.975) * error
    return Estimate(mean, max(0.0, mean - half_width), mean + half_width)


@functools.lru_cache
def _t_quantile(degrees_of_freedom: float, probability: float) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees_of_freedom, probability))
