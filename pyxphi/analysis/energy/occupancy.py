"""Each state's share of any stretch of time."""

from dataclasses import dataclass, replace

import numpy as np

from pyxphi.analysis.energy.arrays import NS_PER_S, Floats
from pyxphi.analysis.energy.tally import Grid, Presence

OUTSIDE = 0  # the state of a rank that is in no region

_GATHERED_ENTRIES = 200_000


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
        blur = max(round(blur_s / self.cell_s), 1)
        position = (np.array([end_s, start_s]) - self.begin_s) / self.cell_s - blur / 2
        cell = np.floor(position)
        fraction = position - cell
        # At each end, the difference of the double integral across the blur, interpolated.
        index = (cell.astype(np.int64) + np.array([0, 1, blur, blur + 1])[:, None, None]).reshape(
            8, -1
        )
        weight = np.array([fraction - 1, -fraction, 1 - fraction, fraction])
        weight *= np.array([[1], [-1]]) * (self.cell_s / blur)
        weight = weight.reshape(8, -1)

        result = np.empty((len(start_s), self.states))
        step = _GATHERED_ENTRIES // (8 * self.states + 1) + 1
        for first in range(0, len(result), step):
            rows = slice(first, first + step)
            gathered = self.integral.take(index[:, rows], axis=0, mode="clip")
            np.einsum("jn,jnk->nk", weight[:, rows], gathered, out=result[rows])
        # After the last cell the double integral keeps rising, at the slope of the total.
        last = len(self.integral) - 1
        late = np.flatnonzero(index[6] > last)
        overshoot = (weight[:, late] * np.maximum(index[:, late] - last, 0)).sum(axis=0)
        result[late] += overshoot[:, None] * self.total
        return result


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


def curves_of(grid: Grid, means: Floats) -> Curves:
    """From each cell's mean values, which it uses up."""
    once = np.cumsum(means, axis=0, out=means)
    total = once[-1].copy()
    integral = np.zeros((grid.cells + 1, len(total)))
    np.cumsum(once, axis=0, out=integral[1:])
    once /= 2
    integral[1:] -= once  # the trapezoid rule, which is exact for a value constant in each cell
    return Curves(grid, integral, total)


def occupancy_of(presence: Presence, ranks: int) -> Occupancy:
    """The OUTSIDE column of `presence` is ignored: it is what the other states leave."""
    grid = presence.grid
    load, instant = presence.mean / ranks, presence.instant / ranks
    for rows in (load, instant):
        rows[:, OUTSIDE] = 0
        rows[:, OUTSIDE] = 1 - rows @ np.ones(rows.shape[1])
    load[-1, OUTSIDE] -= grid.cells - grid.length_ns / grid.cell_ns

    cell = np.arange(0, grid.cells - 1, presence.instant_step)
    instant = instant[: len(cell)]
    unseen = instant - (load[cell] + load[cell + 1]) / 2
    flicker = (unseen**2).sum(axis=0) / max(len(cell), 1)

    loads, pace = curves_of(grid, load), curves_of(grid, presence.pace / ranks)
    return Occupancy(grid, loads.integral, loads.total, instant, flicker, pace)
