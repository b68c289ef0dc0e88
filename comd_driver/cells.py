"""Link cells over a brick and its halo. Neighbour lists are built from them."""

import math
from dataclasses import dataclass

from comd_driver import _kernels
from comd_driver.arrays import Doubles, Indices
from comd_driver.decomposition import Brick

# Thin cells along x let a search take only the stretch of a line of cells that is within reach.
_CELLS_PER_REACH = (4, 1, 1)


@dataclass(frozen=True)
class CellGrid:
    origin: tuple[float, ...]
    per_length: tuple[float, ...]
    shape: tuple[int, ...]
    reach: float

    @property
    def cell_count(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Cells:
    grid: CellGrid
    starts: Indices  # per cell, and one more: where its atoms begin in `order`
    order: Indices


def cell_grid(brick: Brick, reach: float, lattice_a: float) -> CellGrid:
    """Cells are no smaller than the lattice's, or a thin gas would have far more than atoms."""
    lengths = [span.high - span.low + 2 * reach for span in brick]
    shape = tuple(
        max(1, int(length * per_reach / max(reach, lattice_a)))
        for length, per_reach in zip(lengths, _CELLS_PER_REACH, strict=True)
    )
    per_length = tuple(count / length for count, length in zip(shape, lengths, strict=True))
    return CellGrid(tuple(span.low - reach for span in brick), per_length, shape, reach)


def sort_into_cells(grid: CellGrid, positions: Doubles) -> Cells:
    return Cells(grid, *_kernels.sort_into_cells(grid, positions))
