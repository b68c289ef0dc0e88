"""The flat arrays that the kernels work on."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Doubles = NDArray[np.float64]
Indices = NDArray[np.int32]
Ids = NDArray[np.int64]

_CACHE_LINE_BYTES = 64


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """No record of four or eight doubles straddles two cache lines.

    The array shares no page with another either, since a GPU's driver pins whole pages.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    storage = np.zeros(size + 2 * mmap.PAGESIZE + _CACHE_LINE_BYTES, np.uint8)
    start = mmap.PAGESIZE + -storage.ctypes.data % _CACHE_LINE_BYTES
    return storage[start : start + size].view(dtype).reshape(shape)
