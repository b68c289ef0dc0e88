"""A filter that makes a regression's residuals independent of each other.

Drift and long averaging windows make neighbouring residuals alike, which an autoregression takes
out. A counter that is read at slightly wrong times makes them opposite: what one interval gains,
the next loses. A leaky running sum takes that out, and gains much precision by it.
"""

import math
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.energy.arrays import Floats

_CARRIES = (0.0, 0.8, 0.95, 0.995)
_FORGOTTEN = 0.01  # the running sum ends where a row's weight has fallen below this
_READINGS_PER_COEFFICIENT = 25


@dataclass(frozen=True)
class Filter:
    carry: float = 0.0  # what the running sum keeps from one row to the next
    memory: tuple[float, ...] = ()  # the coefficients of the autoregression

    def __call__(self, rows: Floats) -> Floats:
        """The result may be `rows` itself."""
        values, width, row_shape = rows.ravel(), math.prod(rows.shape[1:]), rows.shape[1:]
        if self.carry:
            doublings = math.ceil(math.log2(math.log(_FORGOTTEN) / math.log(self.carry)))
            sums = np.empty_like(values)
            _loops.leaky_sum(values, width, self.carry, 1 << doublings, sums)
            values = sums
        if self.memory:
            rest = np.empty(max(len(rows) - len(self.memory), 0) * width)
            _loops.subtract_memory(values, width, np.array(self.memory), rest)
            values = rest
        return values.reshape(-1, *row_shape)

    @property
    def gain(self) -> float:
        """The factor on the variance of errors that move between neighbouring rows."""
        impulse = np.zeros(256)
        impulse[32:34] = 1, -1
        return float(np.sum(self(impulse) ** 2) / 2)


def filter_for(
    residual: Floats, columns: Floats, floor: float, is_counter: bool, longest: int
) -> tuple[Filter, float]:
    """The filter that leaves the least, and the sum of squares that it leaves.

    It does not chase structure smaller than `floor`.
    """
    order = min(longest, len(residual) // _READINGS_PER_COEFFICIENT)
    candidates = []
    for carry in _CARRIES if is_counter and order > 1 else (0.0,):
        summed = Filter(carry)(residual)
        if carry:  # a slight error in the powers adds up too, and would speak against the sum
            design = Filter(carry)(columns)
            gram = design.T @ design
            gram += np.diag(1e-6 * np.diag(gram) + 1e-3)
            summed = summed - design @ np.linalg.solve(gram, design.T @ summed)
        memory = _autoregression(summed, order, floor) if order else ()
        candidates.append((Filter(carry, memory), float(np.sum(Filter(0.0, memory)(summed) ** 2))))
    return min(candidates, key=lambda candidate: candidate[1])


def _autoregression(residual: Floats, order: int, floor: float) -> tuple[float, ...]:
    """Yule-Walker coefficients, as if some white noise were added."""
    count = len(residual)
    moments = np.array([residual[lag:] @ residual[: count - lag] for lag in range(order + 1)])
    moments[0] += count * floor**2 / 4
    lags = np.abs(np.subtract.outer(np.arange(order), np.arange(order)))
    return tuple(np.linalg.solve(moments[lags], moments[1:]).tolist())
