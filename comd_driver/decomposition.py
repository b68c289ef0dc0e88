"""Cuts the periodic box into one brick per rank."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from comd_driver.arrays import Doubles
from comd_driver.errors import SetupError
from comd_driver.parameters import Triple

AXIS_NAMES = "xyz"


@dataclass(frozen=True)
class Span:
    """A brick along one axis. Pairs have the lower side first."""

    low: float
    high: float
    neighbours: tuple[int, int]
    shifts: tuple[float, float]  # added to what is sent that way: ±box at the periodic faces


Brick = tuple[Span, ...]


@dataclass(frozen=True)
class Decomposition:
    cuts: tuple[Doubles, ...]  # along each axis, from 0 to the box's length

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(cuts) - 1 for cuts in self.cuts)

    def brick(self, rank: int) -> Brick:
        """Ranks run along x first, as in CoMD."""
        spans, stride = [], 1
        for cuts, count in zip(self.cuts, self.shape, strict=True):
            place, length = rank // stride % count, float(cuts[-1])
            below, above = (rank + ((place + step) % count - place) * stride for step in (-1, 1))
            shifts = length * (place == 0), -length * (place == count - 1)
            spans.append(Span(float(cuts[place]), float(cuts[place + 1]), (below, above), shifts))
            stride *= count
        return tuple(spans)


def decompose(
    box: Sequence[float],
    weights: Sequence[float],
    grid: Triple | None,
    cutoff: float,
    reach: float,
) -> Decomposition:
    """`weights` has each rank's share of the volume. Without a grid, take the least surface."""
    if grid is not None and math.prod(grid) != len(weights):
        raise SetupError(
            f"the grid -i {grid[0]} -j {grid[1]} -k {grid[2]} needs {math.prod(grid)} ranks, "
            f"but there are {len(weights)}; leave these flags out to have a grid chosen"
        )
    grids = [grid] if grid else sorted(_grids(len(weights)), key=lambda g: _surface(box, g))
    refusals = []
    for candidate in grids:
        try:
            return _cut(box, weights, candidate, cutoff, reach)
        except SetupError as refusal:
            refusals.append(refusal)
    if len(grids) == 1:
        raise refusals[0]
    raise SetupError(f"no grid of {len(weights)} ranks fits the box: {refusals[0]}")


def _grids(ranks: int) -> Iterator[Triple]:
    """Those that cut z come first and so win ties: a face across z is contiguous in memory."""
    divisors = [number for number in range(1, ranks + 1) if ranks % number == 0]
    for x, y in itertools.product(divisors, repeat=2):
        if ranks % (x * y) == 0:
            yield x, y, ranks // (x * y)


def _surface(box: Sequence[float], grid: Triple) -> float:
    return round(sum(count / length for count, length in zip(grid, box, strict=True)), 12)


def _cut(
    box: Sequence[float], weights: Sequence[float], grid: Triple, cutoff: float, reach: float
) -> Decomposition:
    all_cuts = []
    for name, length, shares in zip(AXIS_NAMES, box, _axis_shares(weights, grid), strict=True):
        count = len(shares)
        if length / count < 2 * cutoff:
            raise SetupError(
                f"on a {grid[0]} x {grid[1]} x {grid[2]} grid a rank has {length / count:.2f} Å "
                f"along {name}, under twice the cutoff ({2 * cutoff:.2f} Å); raise -{name}"
                + (" or use fewer ranks" if count > 1 else "")
            )
        if length * shares.min() < reach:
            raise SetupError(
                f"--weights leaves a rank {length * shares.min():.2f} Å along {name}, under the "
                f"{reach:.2f} Å of a halo; raise -{name} or use closer weights"
            )
        all_cuts.append(np.array([0, *(length * np.cumsum(shares[:-1])), length]))
    return Decomposition(tuple(all_cuts))


def _axis_shares(weights: Sequence[float], grid: Triple) -> list[Doubles]:
    """Cuts go right through the box, so a weight must be a product of one share per axis."""
    volumes = np.reshape(weights, grid, order="F") / sum(weights)
    shares = [volumes.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    if not np.allclose(np.einsum("i,j,k", *shares), volumes, rtol=1e-9, atol=0):
        raise SetupError(
            f"straight cuts on a {grid[0]} x {grid[1]} x {grid[2]} grid cannot give the ranks "
            "these --weights; put all ranks along one long axis"
        )
    return shares
