"""A rank's atoms, in flat arrays that grow as needed. Owned atoms come first, then ghosts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from comd_driver.arrays import Doubles, Ids, Indices, aligned_zeros, blocks

# A travelling atom is a row of doubles: its position, its momentum, and its id, which is exact.
TRAVEL_COLUMNS = 7


class Atoms:
    """Positions and forces are records of `columns` doubles, as the device wants them.

    The host's kernels want four, of which the last is 0, so that one aligned vector holds an atom.
    An accelerator wants three, so that the arrays cross the bus as they are and without padding.

    The public arrays are views, and are good until the number or the order of the atoms changes.
    """

    def __init__(self, ids: Ids, positions: Doubles, momenta: Doubles, columns: int) -> None:
        self._ids = aligned_zeros(0, dtype=ids.dtype)
        self._positions = aligned_zeros(0, columns)
        self._momenta = aligned_zeros(0, 3)
        self._anchors = aligned_zeros(0, 3, dtype=np.float32)
        self._forces = aligned_zeros(0, columns)
        self._slopes = aligned_zeros(0)
        self._resize(len(ids), len(ids))
        self.ids[:], self.positions[:, :3], self.momenta[:] = ids, positions, momenta

    def _resize(self, owned: int, total: int) -> None:
        self.owned, self.total = owned, total
        self._ids, self.ids = _with_room(self._ids, owned)
        self._positions, self.positions = _with_room(self._positions, total)
        self._momenta, self.momenta = _with_room(self._momenta, owned)
        # The positions at which the neighbour lists were built, in single precision.
        self._anchors, self.anchors = _with_room(self._anchors, owned)
        self._forces, self.forces = _with_room(self._forces, owned)
        # EAM's F'(ρ), for ghosts too.
        self._slopes, self.slopes = _with_room(self._slopes, total)

    @property
    def storage(self) -> dict[str, Doubles]:
        """The whole arrays that a device mirrors. Each stays the same object until it grows."""
        return {"positions": self._positions, "slopes": self._slopes, "forces": self._forces}

    def drop_ghosts(self) -> None:
        self._resize(self.owned, self.owned)

    def add_ghosts(self, count: int) -> None:
        self._resize(self.owned, self.total + count)

    def travel_rows(self, chosen: Indices) -> Doubles:
        return np.column_stack([self.positions[chosen, :3], self.momenta[chosen], self.ids[chosen]])

    def replace(self, leaving: Indices, arriving: Doubles) -> None:
        """Fill the gaps from the end, so that the cost does not grow with the atoms that stay."""
        staying = self.owned - len(leaving)
        gaps = leaving[leaving < staying]
        movers = np.setdiff1d(np.arange(staying, self.owned), leaving, assume_unique=True)
        for array in (self._positions, self._momenta, self._ids):
            array[gaps] = array[movers]
        self._resize(staying + len(arriving), staying + len(arriving))
        self.positions[staying:, :3] = arriving[:, :3]
        self.momenta[staying:] = arriving[:, 3:6]
        self.ids[staying:] = arriving[:, 6]

    def reorder(self, order: Indices) -> None:
        """Put the atoms in this order and anchor them, while there are no ghosts.

        The forces are lost, since their array serves as scratch space.
        """
        for array in (self.positions, self.momenta, self.ids):
            scratch = np.ndarray(array.shape, array.dtype, buffer=self._forces)
            for block in blocks(len(order)):
                # With "clip", numpy writes straight to `out`.
                array.take(order[block], axis=0, out=scratch[block], mode="clip")
            array[:] = scratch
        for axis in range(3):
            self.anchors[:, axis] = self.positions[:, axis]


def _with_room(array: NDArray[Any], rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The array or a larger copy, and a view of its first rows."""
    if rows > len(array):
        larger = aligned_zeros(rows + rows // 8, *array.shape[1:], dtype=array.dtype)
        larger[: len(array)] = array
        array = larger
    return array, array[:rows]
