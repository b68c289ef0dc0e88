from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.spans import Spans

_Ints: TypeAlias = NDArray[np.int64]
_Floats: TypeAlias = NDArray[np.float64]
_Keys: TypeAlias = NDArray[np.uint32]

def align(times: _Ints, offset: int, drift: float, anchor: int) -> None: ...
def fill_overlaps(within: Spans, starts: _Ints, ends: _Ints, overlaps: _Ints) -> None: ...
def fill_lengths_before(within: Spans, times: _Ints, lengths: _Ints) -> None: ...
def fill_contained(within: Spans, times: _Ints, is_inside: NDArray[np.uint8]) -> None: ...
def intersect(first: Spans, second: Spans, starts: _Ints, ends: _Ints) -> int: ...
def cover(
    events: NDArray[Any], is_wanted: NDArray[np.uint8], starts: _Ints, ends: _Ints, count: int
) -> int: ...
def add_path_sums(events: NDArray[Any], window: Spans, sums: _Ints) -> None: ...
def add_steps(
    times: _Ints, starts: _Ints, ends: _Ints, keys: _Keys, height_of_key: _Ints, steps: _Ints
) -> None: ...
def add_samples_by_class(
    steps: _Ints, count_bits: int, sensors: _Ints, watts: _Floats, sums: _Floats, counts: _Ints
) -> None: ...
def add_calls(
    edges: _Floats,
    starts: _Ints,
    ends: _Ints,
    keys: _Keys,
    routes: _Ints,
    steps: _Floats,
    call_steps: _Floats,
    call_edges: _Floats,
    instant_shift: int,
    instant_steps: _Floats,
) -> None: ...
def accumulate_rows(matrix: _Floats) -> None: ...
def fill_filtered_means(
    edges: _Floats,
    integrals: _Floats,
    starts: _Floats,
    ends: _Floats,
    time_constant: float,
    means: _Floats,
    scratch: _Floats,
) -> None: ...
def fill_inverse_band(cholesky: _Floats, inverse: _Floats) -> None: ...
def whiten_steps(cholesky: _Floats, rows: _Floats, result: _Floats) -> None: ...
