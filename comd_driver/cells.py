"""Link cells over a brick and its halo. Neighbour lists are built from them."""

import math
from dataclasses import dataclass

import numpy as np

from comd_driver import _kernels
from comd_driver.arrays import Indices
from comd_driver.atoms import Atoms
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


def sort_into_cells(grid: CellGrid, atoms: Atoms) -> Cells:
    """Sorts owned atoms and ghosts alike.

    The order is kept in the array of F', which is stale whenever lists are rebuilt. So the result
    is good until the next force pass.
    """
    order = atoms.slopes.view(np.int32)[: atoms.total]
    cells = Cells(grid, np.empty(grid.cell_count + 1, np.int32), order)
    _kernels.sort_into_cells(atoms.positions, cells)
    return cells
