"""How many threads are in each state, cell by cell, gathered in one pass over the events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis import _loops
from pyxphi.analysis.energy.arrays import Floats, Ints

_FINE_ENTRIES = 12_000_000
_COARSE_ENTRIES = 6_000_000
_MOST_EXCERPTS = 16
_MOST_INSTANTS = 8192


@dataclass(frozen=True)
class Grid:
    """Cells of 2**`shift` ns from `begin_ns` to `end_ns`.

    A grid of excerpts covers only the first `excerpt_ns` of every `stride_ns`, laid end to end.
    """

    begin_ns: int
    end_ns: int
    shift: int
    stride_ns: int = 0
    excerpt_ns: int = 0

    @property
    def cell_ns(self) -> int:
        return 1 << self.shift

    @property
    def length_ns(self) -> int:
        run_ns = self.end_ns - self.begin_ns
        if not self.stride_ns:
            return run_ns
        strides, rest_ns = divmod(run_ns, self.stride_ns)
        return strides * self.excerpt_ns + min(rest_ns, self.excerpt_ns)

    @property
    def cells(self) -> int:
        return (self.length_ns >> self.shift) + 1

    @property
    def instant_step(self) -> int:
        return (self.cells // _MOST_INSTANTS) | 1


def plan_grids(
    begin_ns: int, end_ns: int, states: int, cell_ns: float, reach_ns: float
) -> list[Grid]:
    """One grid with cells of about `cell_ns`; for a run too long for that, two.

    The first of two has such cells in excerpts of the run, each well longer than the `reach_ns`
    that a reading looks back, and serves the fit. The second covers all of it, for the sums.
    """
    length_ns = max(end_ns - begin_ns, 1)
    shift = max(int(np.log2(max(cell_ns, 1))), 14)
    for coarser in (0, 1):
        if (length_ns >> (shift + coarser)) * states <= _FINE_ENTRIES:
            return [Grid(begin_ns, end_ns, shift + coarser)]
    affordable_ns = (_FINE_ENTRIES // states) << (shift + 1)
    count = int(np.clip(affordable_ns // (4 * reach_ns), 1, _MOST_EXCERPTS))
    coarse_shift = int(np.ceil(np.log2(length_ns * states / _COARSE_ENTRIES)))
    return [
        Grid(begin_ns, end_ns, shift + 1, length_ns // count + 1, affordable_ns // count),
        Grid(begin_ns, end_ns, coarse_shift),
    ]


@dataclass(frozen=True)
class Presence:
    """Threads per cell and state."""

    grid: Grid
    mean: Floats  # over each cell
    instant: Floats  # at the end of every `grid.instant_step`th cell
    pace: Floats  # per cell and paced state: the mean weight of its calls, see `Routes`


@dataclass(frozen=True)
class Routes:
    """Where the calls with each key, such as their path, are tallied; -1 is nowhere.

    In its pace column a call has the weight `usual_ns` / length - 1 for as long as it lasts. That
    is the change in its power if its energy is the same whatever its length.
    """

    state: Ints
    pace_column: Ints
    usual_ns: Floats

    @classmethod
    def unpaced(cls, state: Ints) -> "Routes":
        return cls(state, np.full(len(state), -1), np.zeros(len(state)))


class Tally:
    def __init__(self, grid: Grid, states: int, paced: int = 0) -> None:
        self._grid = grid
        self._packed = np.zeros((grid.cells, states), np.int64)
        self._pace = np.zeros((grid.cells, paced, 2))

    def add(self, start_ns: Ints, end_ns: Ints, keys: NDArray[np.uint32], routes: Routes) -> None:
        by_key = routes.state, routes.pace_column, routes.usual_ns
        _loops.add_calls(self._grid, start_ns, end_ns, keys, *by_key, self._packed, self._pace)

    def finish(self, parents: Ints | None = None) -> Presence:
        """With `parents`, a state's time is taken out of its parent's, which leaves own time.

        Parents come before their children. State 0 has none and is left as it is.
        """
        grid, packed, steps = self._grid, self._packed, self._pace
        del self._packed, self._pace
        no_parents, counts = np.zeros((2, packed.shape[1]), np.int64)
        mean = packed.view(np.float64)
        instant = np.empty(mean[:: grid.instant_step].shape)
        parents = no_parents if parents is None else parents
        _loops.unpack_cells(packed, parents, grid.shift, grid.instant_step, mean, instant, counts)
        pace = np.empty(steps.shape[:2])
        _loops.unpack_pace(steps, grid.cell_ns, pace)
        return Presence(grid, mean, instant, pace)
