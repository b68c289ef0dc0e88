"""Each state's share of any stretch of time."""

from dataclasses import dataclass, replace

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.energy.tally import Grid, Presence
from pyxphi.analysis.profile import NS_PER_S

OUTSIDE = 0  # the state of a rank that is in no region


@dataclass(frozen=True)
class Curves:
    """Functions of time, a column each, that can be integrated over any intervals at once."""

    grid: Grid
    integral: Floats  # integrated twice up to each edge of a cell, in cells²
    total: Floats  # integrated once over all cells, in cells

    @property
    def states(self) -> int:
        return len(self.total)

    @property
    def cell_s(self) -> float:
        return self.grid.cell_ns / NS_PER_S

    @property
    def begin_s(self) -> float:
        return self.grid.begin_ns / NS_PER_S

    @property
    def end_s(self) -> float:
        return self.begin_s + self.grid.length_ns / NS_PER_S

    @property
    def total_s(self) -> Floats:
        return self.total * self.cell_s

    def seconds(self, start_s: Floats, end_s: Floats, blur_s: float = 0.0) -> Floats:
        """The integrals over each interval, averaged over all shifts within `blur_s`."""
        result, edges = np.empty((len(start_s), self.states)), np.empty((2, self.states))
        _loops.fill_integrals(self, start_s, end_s, 0.0, self._blur(blur_s), False, result, edges)
        return result

    def fill_means(
        self, means: Floats, start_s: Floats, end_s: Floats, shift_s: float, blur_s: float
    ) -> None:
        """`seconds` over the intervals moved by `shift_s`, divided by their lengths."""
        edges = np.empty((2, self.states))
        _loops.fill_integrals(self, start_s, end_s, shift_s, self._blur(blur_s), True, means, edges)

    def _blur(self, blur_s: float) -> int:
        return max(round(blur_s / self.cell_s), 1)


@dataclass(frozen=True)
class Occupancy(Curves):
    """The *load* of a state is the number of threads in it per rank that shares the sensor.

    The loads add up to 1 while the program runs, and are 0 before and after. The load of OUTSIDE
    is therefore negative while more threads are inside regions than there are ranks.
    """

    instant: Floats  # the loads at a sample of moments
    flicker: Floats  # per state: the variance of the load that the cells are too long to show
    pace: Curves  # for the main repeated states: how much quicker than usual the calls are

    def combined(self, membership: Floats) -> "Occupancy":
        """States merged as a matrix of zeros and ones says, a row per state."""
        return replace(
            self,
            integral=self.integral @ membership,
            total=self.total @ membership,
            instant=self.instant @ membership,
            flicker=self.flicker @ membership,
        )


def curves_of(
    grid: Grid, means: Floats, scale: float = 1.0, last_cell_fill: float | None = None
) -> Curves:
    """From each cell's mean values. With a `last_cell_fill`, OUTSIDE is what the others leave."""
    integral, total = np.zeros((grid.cells + 1, means.shape[1])), np.zeros(means.shape[1])
    _loops.integrate_twice(means, scale, last_cell_fill, integral, total)
    return Curves(grid, integral, total)


def occupancy_of(presence: Presence, ranks: int) -> Occupancy:
    """The OUTSIDE column of `presence` is ignored: it is what the other states leave."""
    grid = presence.grid
    loads = curves_of(grid, presence.mean, 1 / ranks, grid.length_ns / grid.cell_ns % 1)
    cell = np.arange(0, grid.cells - 1, grid.instant_step)
    instant = _with_outside(presence.instant[: len(cell)] / ranks)
    around = _with_outside((presence.mean[cell] + presence.mean[cell + 1]) / (2 * ranks))
    flicker = ((instant - around) ** 2).sum(axis=0) / max(len(cell), 1)
    pace = curves_of(grid, presence.pace, 1 / ranks)
    return Occupancy(grid, loads.integral, loads.total, instant, flicker, pace)


def _with_outside(loads: Floats) -> Floats:
    loads[:, OUTSIDE] = 0
    loads[:, OUTSIDE] = 1 - loads @ np.ones(loads.shape[1])
    return loads
