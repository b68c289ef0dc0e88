"""How many threads are in each state, cell by cell, gathered in one pass over the events."""

from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.energy.arrays import Floats, Ints

# One integer holds a cell's net number of entries (high bits) and the sum of their times within
# the cell (low bits), so an event costs two additions, in any order, with no rounding.
_COUNT_BIT = 44

_FINE_ENTRIES = 12_000_000
_COARSE_ENTRIES = 6_000_000
_MOST_EXCERPTS = 16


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
        return int(self.place(np.array([self.end_ns]))[0])

    @property
    def cells(self) -> int:
        return (self.length_ns >> self.shift) + 1

    def place(self, time_ns: Ints) -> Ints:
        """Aligned times as nanoseconds from the grid's start."""
        since_ns = np.clip(time_ns, self.begin_ns, self.end_ns)
        since_ns -= self.begin_ns
        if not self.stride_ns:
            return since_ns
        number = since_ns // self.stride_ns
        within_ns = np.minimum(since_ns - number * self.stride_ns, self.excerpt_ns)
        return np.asarray(number * self.excerpt_ns + within_ns)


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
    instant: Floats  # at the end of every `instant_step`th cell
    pace: Floats  # per cell and paced state: see `Tally.add_pace`

    @property
    def instant_step(self) -> int:
        return _instant_step(self.grid)


def _instant_step(grid: Grid) -> int:
    return (grid.cells // 8192) | 1


class Tally:
    def __init__(self, grid: Grid, states: int, paced: int = 0) -> None:
        self._grid = grid
        self._states = states
        self._packed = np.zeros(grid.cells * states, dtype=np.int64)
        self._paced = paced
        self._pace = np.zeros(grid.cells * paced, dtype=np.complex128)

    def add(self, start_ns: Ints, end_ns: Ints, state: Ints | int) -> None:
        for time_ns, operation in ((start_ns, np.add), (end_ns, np.subtract)):
            packed = self._grid.place(time_ns)
            index = packed >> self._grid.shift
            index *= self._states
            index += state
            packed &= self._grid.cell_ns - 1
            packed += 1 << _COUNT_BIT
            operation.at(self._packed, index, packed)

    def add_pace(self, start_ns: Ints, end_ns: Ints, usual_ns: Floats, column: Ints) -> None:
        """Gives each call the weight `usual_ns` / length - 1 for as long as it lasts.

        That is the change in its power if its energy is the same whatever its length.
        """
        length_ns = end_ns - start_ns
        # A call far shorter than a cell is put in one cell whole, which is quicker.
        is_brief = length_ns < self._grid.cell_ns // 16
        if is_brief.any() and not self._grid.stride_ns:
            index = self._grid.place(end_ns) >> self._grid.shift
            index *= self._paced
            index += column
            np.add.at(self._pace.imag, index, (length_ns - usual_ns) * is_brief)
            rest = np.flatnonzero(~is_brief)
            start_ns, end_ns = start_ns[rest], end_ns[rest]
            usual_ns, column = usual_ns[rest], column[rest]
        end_ns = np.maximum(end_ns, start_ns + 1)
        weight = usual_ns / (end_ns - start_ns) - 1
        for time_ns, operation in ((start_ns, np.add), (end_ns, np.subtract)):
            placed_ns = self._grid.place(time_ns)
            # The real part is a step in the weight; the imaginary, the part of the cell before it.
            step = np.empty(len(weight), dtype=np.complex128)
            step.real = weight
            np.multiply(weight, placed_ns & (self._grid.cell_ns - 1), out=step.imag)
            operation.at(self._pace, (placed_ns >> self._grid.shift) * self._paced + column, step)

    def finish(self, parents: Ints | None = None) -> Presence:
        """With `parents`, a state's time is taken out of its parent's, which leaves own time.

        Parents come before their children. State 0 has none and is left as it is.
        """
        packed = self._packed.reshape(-1, self._states)
        del self._packed
        if parents is not None:
            for state in np.flatnonzero(parents):
                packed[:, parents[state]] -= packed[:, state]
        count = packed + (1 << (_COUNT_BIT - 1))
        count >>= _COUNT_BIT
        count <<= _COUNT_BIT
        packed -= count
        count >>= _COUNT_BIT
        np.cumsum(count, axis=0, out=count)
        mean = packed / -self._grid.cell_ns
        mean += count
        # Own time is negative only where a parent's event was dropped and its child's kept.
        np.maximum(mean, 0, out=mean)
        instant = np.maximum(count[:: _instant_step(self._grid)], 0).astype(np.float64)
        steps = self._pace.reshape(self._grid.cells, self._paced)
        pace = np.cumsum(steps.real, axis=0) - steps.imag / self._grid.cell_ns
        return Presence(self._grid, mean, instant, pace)
