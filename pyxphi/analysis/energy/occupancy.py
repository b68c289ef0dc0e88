"""How many threads are in each state, cell by cell, and the means of that over any intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis import _loops
from pyxphi.analysis.arrays import Bools, Floats, Ints
from pyxphi.analysis.spans import Spans

OUTSIDE = 0  # the state of a rank that is in no region
_MOST_INSTANTS = 8192
_ROUNDING = 1e-6  # of a mean


@dataclass(frozen=True)
class Curves:
    """Functions of time, a column each, that are constant within each cell of a grid."""

    edges_s: Floats
    integrals: Floats  # up to each edge

    def means(self, start_s: Floats, end_s: Floats, filter_s: float = 0.0) -> Floats:
        """The mean over each interval, behind a first-order low-pass filter of `filter_s`."""
        columns = self.integrals.shape[1]
        means, scratch = np.empty((len(start_s), columns)), np.zeros((2, columns))
        _loops.fill_filtered_means(
            self.edges_s, self.integrals, start_s, end_s, filter_s, means, scratch
        )
        return means

    def cell_s(self, time_s: Floats) -> Floats:
        """The length of the cell at each moment, or of the nearest within the program."""
        cells = np.searchsorted(self.edges_s, time_s).clip(2, len(self.edges_s) - 2)
        return np.asarray(self.edges_s[cells] - self.edges_s[cells - 1])

    def are_known(self, start_s: Floats, end_s: Floats) -> Bools:
        """Whether each interval lies in cells as short as the first, or the curves are level there.

        A level cell may hide a short loop, so the cells next to an interval must be level with it.
        """
        edges_s, last_edge = self.edges_s, len(self.edges_s) - 2
        first = (np.searchsorted(edges_s, start_s) - 2).clip(1, last_edge - 3)
        last = (np.searchsorted(edges_s, end_s) + 1).clip(first + 3, last_edge)
        cell_s = (edges_s[last] - edges_s[first]) / (last - first)
        is_known = cell_s < 1.01 * (edges_s[2] - edges_s[1])
        parts = np.array([first, first + 1, last - 1, last])[:, ~is_known]
        means = np.diff(self.integrals[parts], axis=0) / np.diff(edges_s[parts], axis=0)[..., None]
        is_known[~is_known] = np.ptp(means, axis=0).max(axis=1) < _ROUNDING
        return np.asarray(is_known)

    def filtered(self, filter_s: float) -> "Curves":
        """The curves behind a filter, for many `means` of which each would run it anew."""
        if not filter_s:
            return self
        before_s = np.append(self.edges_s[0] - 1, self.edges_s[:-1])
        integrals = self.means(before_s, self.edges_s, filter_s)
        integrals *= (self.edges_s - before_s)[:, None]
        _loops.accumulate_rows(integrals)
        return Curves(self.edges_s, integrals)


def curves_of(
    edges_ns: Ints, cell_integrals: Floats, scale: float = 1.0, with_margins: bool = False
) -> Curves:
    """Curves that are 0 beyond the grid.

    `with_margins` adds two columns, which are 1 before the grid and after it.
    """
    cells, columns = cell_integrals.shape
    edges_s = np.concatenate([edges_ns[:1] - 10**9, edges_ns, edges_ns[-1:] + 10**9]) / 1e9
    integrals = np.zeros((cells + 3, columns + 2 * with_margins))
    np.multiply(cell_integrals, scale, out=integrals[2:-1, :columns])
    if with_margins:
        integrals[1, -2] = integrals[-1, -1] = 1.0
    _loops.accumulate_rows(integrals)
    return Curves(edges_s, integrals)


class Tally:
    """Gathers calls on a grid. With a window, it counts only the time within that."""

    def __init__(
        self, edges_ns: Ints, states: int, main_states: int, window: Spans | None = None
    ) -> None:
        self.edges_ns, self._window = edges_ns, window
        self._places_ns = self._place(edges_ns).astype(np.float64)
        cells = len(edges_ns) - 1
        self._shift = (cells // _MOST_INSTANTS).bit_length()
        self._steps = np.zeros((cells + 1, states))
        self._instant_steps = np.zeros(((cells >> self._shift) + 1, states))
        self._call_steps = np.zeros((cells + 1, 2 * main_states))
        self._call_edges = np.zeros((cells, 2 * main_states))

    def _place(self, time_ns: Ints) -> Ints:
        """Returns times on a clock that runs only within the window."""
        return time_ns if self._window is None else self._window.length_before_ns(time_ns)

    def add(self, start_ns: Ints, end_ns: Ints, keys: NDArray[np.uint32], routes: Ints) -> None:
        """Adds calls to the time that each state has in each cell.

        A key's route is its state, its parent's state, and its number among the main states.
        """
        calls = self._places_ns, self._place(start_ns), self._place(end_ns), keys, routes
        sums = self._steps, self._call_steps, self._call_edges, self._shift, self._instant_steps
        _loops.add_calls(*calls, *sums)

    def finish(self) -> "Threads":
        for steps in (self._steps, self._instant_steps):
            _loops.accumulate_rows(steps)
            # Own time is negative only where a parent's event was dropped and its child's kept.
            np.copyto(steps, 0.0, where=steps < 1e-9)
            steps[:, OUTSIDE] = 0
        cell_s = np.diff(self._places_ns)[:, None] / 1e9
        _loops.accumulate_rows(self._call_steps)
        self._call_steps[:-1] *= cell_s
        calls = self._call_steps[:-1], self._call_edges
        return Threads(self.edges_ns, cell_s, self._steps[:-1], self._instant_steps, calls)


@dataclass(frozen=True)
class Threads:
    """The threads in each state's self time. The column of OUTSIDE is 0."""

    edges_ns: Ints
    cell_s: Floats  # a column: each cell's time within the window
    mean: Floats  # per cell
    instant: Floats  # at a sample of moments
    calls: tuple[Floats, Floats]  # per cell: the interiors and the edges of `_loops.add_calls`

    def curves_of_calls(self, ranks: int) -> list[Curves]:
        return [curves_of(self.edges_ns, each, 1 / ranks) for each in self.calls]
