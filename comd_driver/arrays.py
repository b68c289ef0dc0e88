"""The flat arrays that the kernels work on."""

import contextlib
import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Indices = NDArray[np.int32]
Ids = NDArray[np.signedinteger[Any]]

_BLOCK_ROWS = 8192


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An array of zeros in pages of its own, which take memory only once they are written.

    No record of four or eight doubles straddles two cache lines, and a GPU's driver, which pins
    whole pages, pins no other array with it.
    """
    count = math.prod(shape)
    size = count * np.dtype(dtype).itemsize
    try:
        pages = mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError(f"an array of {size:,} bytes does not fit") from None
    with contextlib.suppress(OSError):  # The kernel may have no huge pages.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype, count).reshape(shape)


def blocks(rows: int) -> list[slice]:
    """Cuts an array's rows into slices, so that numpy's temporary arrays stay small."""
    return [slice(start, min(start + _BLOCK_ROWS, rows)) for start in range(0, rows, _BLOCK_ROWS)]
