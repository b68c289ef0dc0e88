"""95 % confidence intervals for the means of repeated executions."""

import functools
import math
import statistics
from collections.abc import Sequence

from pyxphi.experiment.records import Estimate

_ENOUGH_REPEATS = 3


def overlap(one: Estimate, other: Estimate) -> bool:
    """Tells whether two intervals meet. Means without intervals always count as meeting."""
    if one.low is None or one.high is None or other.low is None or other.high is None:
        return True
    return one.low <= other.high and other.low <= one.high


def estimates(samples: Sequence[Sequence[float]]) -> list[Estimate | None]:
    """Returns Student's interval for each sample of positive values, and None for an empty one.

    One or two values say too little about their variance, so they take the pooled relative
    standard deviation of all the samples, unless their own is larger.
    """
    deviations = [_relative_deviation(sample) for sample in samples]
    degrees = [max(len(sample) - 1, 0) for sample in samples]
    pooled_degrees = sum(degrees)
    squares = sum(n * deviation**2 for n, deviation in zip(degrees, deviations, strict=True))
    pooled = math.sqrt(squares / max(pooled_degrees, 1))
    return [
        _estimate(sample, deviation, len(sample) - 1)
        if len(sample) >= _ENOUGH_REPEATS
        else _estimate(sample, max(deviation, pooled), pooled_degrees)
        for sample, deviation in zip(samples, deviations, strict=True)
    ]


def _relative_deviation(sample: Sequence[float]) -> float:
    return statistics.stdev(sample) / statistics.fmean(sample) if len(sample) > 1 else 0.0


def _estimate(
    sample: Sequence[float], deviation: float, degrees_of_freedom: int
) -> Estimate | None:
    if not sample:
        return None
    mean = statistics.fmean(sample)
    if not degrees_of_freedom:
        return Estimate(mean)
    half_width = _t_quantile(degrees_of_freedom) * deviation * mean / math.sqrt(len(sample))
    return Estimate(mean, max(0.0, mean - half_width), mean + half_width)


@functools.cache
def _t_quantile(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees_of_freedom, 0.975))
