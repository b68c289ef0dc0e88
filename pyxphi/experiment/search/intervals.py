"""95 % confidence intervals for the means of repeated executions."""

import functools
import math
import statistics
from collections.abc import Sequence

from pyxphi.analysis.sweep import Estimate

_ENOUGH_REPEATS = 3


def overlap(one: Estimate, other: Estimate) -> bool:
    """Tells whether two intervals meet. Means without intervals always count as meeting."""
    if one.low is None or one.high is None or other.low is None or other.high is None:
        return True
    return one.low <= other.high and other.low <= one.high


def estimates(samples: Sequence[Sequence[float]]) -> list[Estimate | None]:
    """Student's interval for each sample of positive values, and None for an empty one.

    One or two values say too little about their scatter, so they borrow the relative scatter
    of all the samples, unless their own is larger.
    """
    scatters = [_relative_scatter(sample) for sample in samples]
    freedoms = [max(len(sample) - 1, 0) for sample in samples]
    pooled_freedom = sum(freedoms)
    squares = sum(n * scatter**2 for n, scatter in zip(freedoms, scatters, strict=True))
    pooled = math.sqrt(squares / max(pooled_freedom, 1))
    return [
        _estimate(sample, scatter, len(sample) - 1)
        if len(sample) >= _ENOUGH_REPEATS
        else _estimate(sample, max(scatter, pooled), pooled_freedom)
        for sample, scatter in zip(samples, scatters, strict=True)
    ]


def _relative_scatter(sample: Sequence[float]) -> float:
    return statistics.stdev(sample) / statistics.fmean(sample) if len(sample) > 1 else 0.0


def _estimate(sample: Sequence[float], scatter: float, freedom: int) -> Estimate | None:
    if not sample:
        return None
    mean = statistics.fmean(sample)
    if not freedom:
        return Estimate(mean)
    margin = _student(freedom) * scatter * mean / math.sqrt(len(sample))
    return Estimate(mean, max(0.0, mean - margin), mean + margin)


@functools.cache
def _student(freedom: int) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(freedom, 0.975))
