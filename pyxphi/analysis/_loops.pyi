from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.energy.occupancy import Curves
from pyxphi.analysis.energy.tally import Grid
from pyxphi.analysis.spans import Spans

_Ints: TypeAlias = NDArray[np.int64]
_Floats: TypeAlias = NDArray[np.float64]
_Keys: TypeAlias = NDArray[np.uint32]

def align(times: _Ints, offset: int, drift: float, anchor: int) -> None: ...
def fill_overlaps(within: Spans, starts: _Ints, ends: _Ints, overlaps: _Ints) -> None: ...
def fill_contained(within: Spans, times: _Ints, is_inside: NDArray[np.uint8]) -> None: ...
def intersect(first: Spans, second: Spans, starts: _Ints, ends: _Ints) -> int: ...
def cover(
    events: NDArray[Any], is_wanted: NDArray[np.uint8], starts: _Ints, ends: _Ints, count: int
) -> int: ...
def add_path_sums(events: NDArray[Any], window: Spans, sums: _Ints) -> None: ...
def add_steps(
    times: _Ints, starts: _Ints, ends: _Ints, keys: _Keys, height_of_key: _Ints, steps: _Ints
) -> None: ...
def add_calls(
    grid: Grid,
    starts: _Ints,
    ends: _Ints,
    keys: _Keys,
    state_of_key: _Ints,
    pace_column_of_key: _Ints,
    usual_ns_of_key: _Floats,
    packed: _Ints,
    pace: _Floats,
) -> None: ...
def unpack_cells(
    packed: _Ints,
    parents: _Ints,
    shift: int,
    instant_step: int,
    mean: _Floats,
    instant: _Floats,
    counts: _Ints,
) -> None: ...
def unpack_pace(steps: _Floats, cell_ns: float, pace: _Floats) -> None: ...
def integrate_twice(
    means: _Floats, scale: float, last_cell_fill: float | None, integral: _Floats, total: _Floats
) -> None: ...
def fill_integrals(
    curves: Curves,
    starts_s: _Floats,
    ends_s: _Floats,
    shift_s: float,
    blur: int,
    as_means: bool,
    result: _Floats,
    edges: _Floats,
) -> None: ...
def leaky_sum(values: _Floats, width: int, carry: float, reach: int, sums: _Floats) -> None: ...
def subtract_memory(values: _Floats, width: int, memory: _Floats, rest: _Floats) -> None: ...
def add_samples_by_class(
    steps: _Ints, count_bits: int, sensors: _Ints, watts: _Floats, sums: _Floats, counts: _Ints
) -> None: ...
def fill_beyond(columns: _Floats, states: int) -> None: ...
def scale_rows(matrix: _Floats, factors: _Floats) -> None: ...
def share_rows(
    loads: _Floats,
    lengths_s: _Floats,
    inside: _Floats,
    is_cut: NDArray[np.uint8],
    shares_s: _Floats,
    share_sums_s: _Floats,
    load_sums_s: _Floats,
) -> None: ...
