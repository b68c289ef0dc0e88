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
    shifts: list[list[float]]
    sent: list[Indices]
    received: list[slice]
    packed: list[Doubles]


class Halo:
    def __init__(self, brick: Brick, reach: float, ranks: Ranks) -> None:
        self._brick = brick
        self._reach = reach
        self._ranks = ranks
        self._routes: list[_Route] = []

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
        self._routes = []
        for axis, span in enumerate(self._brick):
            sent = _outside(
                atoms.positions[:, axis], span.low + self._reach, span.high - self._reach
            )
            below, above = self._ranks.swap_counts(span.neighbours, [len(s) for s in sent])
            middle = atoms.total + below
            route = _Route(
                span.neighbours,
                [[shift * (along == axis) for along in range(3)] for shift in span.shifts],
                sent,
                [slice(atoms.total, middle), slice(middle, middle + above)],
                [np.empty((len(chosen), 4)) for chosen in sent],
            )
            atoms.add_ghosts(below + above)
            self._swap_positions(route, atoms.positions)
            self._routes.append(route)
        atoms.reserve_slopes()

    def refresh_positions(self, atoms: Atoms) -> None:
        for route in self._routes:
            self._swap_positions(route, atoms.positions)

    def refresh_slopes(self, atoms: Atoms) -> None:
        slopes = atoms.slopes
        for route in self._routes:
            outgoing = [slopes.take(chosen) for chosen in route.sent]
            self._ranks.swap(route.neighbours, outgoing, [slopes[part] for part in route.received])

    def _swap_positions(self, route: _Route, positions: Doubles) -> None:
        for chosen, shift, packed in zip(route.sent, route.shifts, route.packed, strict=True):
            _kernels.pack_positions(positions, chosen, shift, packed)
        incoming = [positions[part] for part in route.received]
        self._ranks.swap(route.neighbours, route.packed, incoming)


def _outside(coordinates: Doubles, low: float, high: float) -> list[Indices]:
    coordinates = coordinates.copy()  # one strided pass instead of two
    sides = coordinates < low, coordinates >= high
    return [np.flatnonzero(side).astype(np.int32) for side in sides]
