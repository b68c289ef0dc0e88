"""A rank's atoms, in flat arrays that grow as needed. Owned atoms come first, then ghosts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from comd_driver.arrays import Doubles, Ids, Indices, aligned_zeros

# A travelling atom is a row of doubles: its position, its momentum, and its id, which is exact.
TRAVEL_COLUMNS = 7


class Atoms:
    """Positions and forces are records of four doubles; a position's fourth is always 0.

    The properties are views, and are good until the number or the order of the atoms changes.
    """

    def __init__(self, ids: Ids, positions: Doubles, momenta: Doubles) -> None:
        self.owned = self.total = len(ids)
        self._ids = ids
        self._momenta = momenta
        self._positions = aligned_zeros(len(ids), 4)
        self._positions[:, :3] = positions
        self._anchors = aligned_zeros(0, 3)
        self._forces = aligned_zeros(0, 4)
        self._slopes = aligned_zeros(0)

    @property
    def ids(self) -> Ids:
        return self._ids[: self.owned]

    @property
    def positions(self) -> Doubles:
        return self._positions[: self.total]

    @property
    def momenta(self) -> Doubles:
        return self._momenta[: self.owned]

    @property
    def anchors(self) -> Doubles:
        """The positions at which the neighbour lists were built."""
        return self._anchors[: self.owned]

    @property
    def forces(self) -> Doubles:
        """The fourth column is the device's to use."""
        return self._forces[: self.owned]

    @property
    def slopes(self) -> Doubles:
        """EAM's F'(ρ), for ghosts too."""
        return self._slopes[: self.total]

    @property
    def storage(self) -> dict[str, Doubles]:
        """The whole arrays that a device mirrors. Each stays the same object until it grows."""
        return {"positions": self._positions, "slopes": self._slopes, "forces": self._forces}

    def drop_ghosts(self) -> None:
        self.total = self.owned

    def add_ghosts(self, count: int) -> None:
        self.total += count
        self._positions = _with_room(self._positions, self.total)

    def travel_rows(self, chosen: Indices) -> Doubles:
        return np.column_stack([self.positions[chosen, :3], self.momenta[chosen], self.ids[chosen]])

    def replace(self, leaving: Indices, arriving: Doubles) -> None:
        """Fill the gaps from the end, so that the cost does not grow with the atoms that stay."""
        staying = self.owned - len(leaving)
        gaps = leaving[leaving < staying]
        movers = np.setdiff1d(np.arange(staying, self.owned), leaving, assume_unique=True)
        for array in (self._positions, self._momenta, self._ids):
            array[gaps] = array[movers]
        self.owned = self.total = staying + len(arriving)
        self._positions = _with_room(self._positions, self.owned)
        self._momenta = _with_room(self._momenta, self.owned)
        self._ids = _with_room(self._ids, self.owned)
        self.positions[staying:, :3] = arriving[:, :3]
        self.momenta[staying:] = arriving[:, 3:6]
        self.ids[staying:] = arriving[:, 6]

    def reorder(self, order: Indices) -> None:
        """Put the owned atoms in this order, and anchor them. The forces are lost."""
        self._forces = _with_room(self._forces, self.owned)
        self._anchors = _with_room(self._anchors, self.owned)
        # The stale forces and anchors serve as scratch space. "clip" spares numpy a third copy.
        self.positions[:] = self.positions.take(order, axis=0, out=self.forces, mode="clip")
        self.momenta.take(order, axis=0, out=self.anchors, mode="clip")
        self._momenta, self._anchors = self._anchors, self._momenta
        self._ids = self.ids.take(order)
        for axis in range(3):
            self.anchors[:, axis] = self.positions[:, axis]

    def reserve_slopes(self) -> None:
        self._slopes = _with_room(self._slopes, self.total)


def _with_room(array: NDArray[Any], rows: int) -> NDArray[Any]:
    if rows <= len(array):
        return array
    larger = aligned_zeros(rows + rows // 8, *array.shape[1:], dtype=array.dtype)
    larger[: len(array)] = array
    return larger
