"""What crosses the faces of a brick: migrating atoms, ghosts' positions, and ghosts' F'.

Everything goes along x, then y, then z. Each axis passes on what the earlier ones brought, so
six messages reach all 26 neighbours.
"""

from dataclasses import dataclass

import numpy as np

from comd_driver import _kernels
from comd_driver.arrays import Doubles, Indices
from comd_driver.atoms import TRAVEL_COLUMNS, Atoms
from comd_driver.decomposition import Brick
from comd_driver.parallel import Ranks


@dataclass(frozen=True)
class _Route:
    """The ghosts of one axis. Each field has the lower side first."""

    neighbours: tuple[int, int]
    columns: list[int]  # of the neighbours' positions
    shifts: list[list[float]]
    sent: list[Indices]
    received: list[slice]


class _Refresh:
    """Copies one array's ghosts along one route. It is good until that array is replaced."""

    def __init__(self, route: _Route, array: Doubles, ranks: Ranks) -> None:
        self._ranks, self._neighbours = ranks, route.neighbours
        self._incoming = [array[part] for part in route.received]
        if route.neighbours[0] == ranks.rank:  # packed straight into place
            self._outgoing = self._incoming[::-1]
        elif array.ndim == 1:
            self._outgoing = [np.empty(len(chosen)) for chosen in route.sent]
        else:  # packed in the receiver's width, so that they arrive straight in place
            shapes = zip(map(len, route.sent), route.columns, strict=True)
            self._outgoing = [np.empty(shape) for shape in shapes]
        sides = zip(route.sent, self._outgoing, route.shifts, strict=True)
        self._lower, self._upper = (_kernels.Packer(array, *side) for side in sides)

    def __call__(self) -> None:
        self._lower.pack()
        self._upper.pack()
        self._ranks.swap(self._neighbours, self._outgoing, self._incoming)


class Halo:
    def __init__(self, brick: Brick, reach: float, ranks: Ranks, columns: int) -> None:
        """Collective. A position of this rank has `columns` doubles; a neighbour's may not."""
        self._brick = brick
        self._reach = reach
        self._ranks = ranks
        self._neighbours_columns = [
            ranks.swap_counts(span.neighbours, [columns, columns]) for span in brick
        ]
        self._of_positions: list[_Refresh] = []
        self._of_slopes: list[_Refresh] = []

    def migrate(self, atoms: Atoms) -> int:
        """Move each atom outside the brick one brick towards its owner. Returns how many left."""
        atoms.drop_ghosts()
        departures = 0
        for axis, span in enumerate(self._brick):
            leaving = _outside(atoms.positions[:, axis], span.low, span.high)
            outgoing = [atoms.travel_rows(chosen) for chosen in leaving]
            for rows, shift in zip(outgoing, span.shifts, strict=True):
                rows[:, axis] += shift
            below, above = self._ranks.swap_counts(span.neighbours, [len(s) for s in leaving])
            arriving = np.empty((below + above, TRAVEL_COLUMNS))
            self._ranks.swap(span.neighbours, outgoing, (arriving[:below], arriving[below:]))
            if len(arriving) or any(map(len, leaving)):
                atoms.replace(np.concatenate(leaving), arriving)
            departures += sum(map(len, leaving))
        return departures

    def choose_ghosts(self, atoms: Atoms) -> None:
        """Fetch all atoms within reach of the brick. They stay its ghosts until the next call."""
        self._of_positions = self._of_slopes = []  # they would keep outgrown arrays alive
        routes = []
        for axis, span in enumerate(self._brick):
            sent = _outside(
                atoms.positions[:, axis], span.low + self._reach, span.high - self._reach
            )
            below, above = self._ranks.swap_counts(span.neighbours, [len(s) for s in sent])
            middle = atoms.total + below
            route = _Route(
                span.neighbours,
                self._neighbours_columns[axis],
                [[shift * (along == axis) for along in range(3)] for shift in span.shifts],
                sent,
                [slice(atoms.total, middle), slice(middle, middle + above)],
            )
            atoms.add_ghosts(below + above)
            _Refresh(route, atoms.positions, self._ranks)()
            routes.append(route)
        self._of_positions = [_Refresh(route, atoms.positions, self._ranks) for route in routes]
        self._of_slopes = [_Refresh(route, atoms.slopes, self._ranks) for route in routes]

    def refresh_positions(self) -> None:
        for refresh in self._of_positions:
            refresh()

    def refresh_slopes(self) -> None:
        for refresh in self._of_slopes:
            refresh()


def _outside(coordinates: Doubles, low: float, high: float) -> list[Indices]:
    below, above = np.flatnonzero(coordinates < low), np.flatnonzero(coordinates >= high)
    return [below.astype(np.int32), above.astype(np.int32)]
