"""Medians and quantiles of a long run need only some of its readings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_VALUES = 1 << 14
# Multiples of the golden ratio spread evenly, yet fall in step with no loop and no sensor's clock.
_PLACES = np.sort(np.arange(_MOST_VALUES) * (5**0.5 - 1) / 2 % 1)


def thinned(values: NDArray[Any]) -> NDArray[Any]:
    if len(values) <= _MOST_VALUES:
        return values
    return np.asarray(values[(_PLACES * len(values)).astype(np.intp)])
