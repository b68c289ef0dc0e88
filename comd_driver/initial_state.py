"""The FCC lattice at its starting temperature, as CoMD makes it."""

import math

import numpy as np

from comd_driver.arrays import Doubles, Ids
from comd_driver.atoms import Atoms
from comd_driver.decomposition import Brick
from comd_driver.parallel import Ranks
from comd_driver.parameters import Parameters, Triple
from comd_driver.random_streams import Streams
from comd_driver.units import BOLTZMANN_EV_PER_K

_BASIS = np.array([[1, 1, 1], [1, 3, 3], [3, 1, 3], [3, 3, 1]]) / 4
_MOMENTUM_TAG, _DISPLACEMENT_TAG = 123, 457


def initial_atoms(
    parameters: Parameters, lattice_a: float, mass: float, brick: Brick, ranks: Ranks, columns: int
) -> Atoms:
    """The displacement may leave some atoms outside the brick."""
    with ranks.failing_together():
        ids, positions = lattice_sites(parameters.cells, lattice_a, brick)
        if parameters.displacement_a:
            streams = Streams(ids, _DISPLACEMENT_TAG)
            for axis in range(3):
                positions[:, axis] += (2 * streams.uniform() - 1) * parameters.displacement_a
        streams = Streams(ids, _MOMENTUM_TAG)
        momenta = np.column_stack([streams.normal() for _ in range(3)])
    for axis in range(3):
        momenta[:, axis] -= _exact_sum(momenta[:, axis], ranks) / parameters.atoms
    mean_square = _exact_sum(np.square(momenta).ravel(), ranks) / (3 * parameters.atoms)
    momenta *= math.sqrt(mass * BOLTZMANN_EV_PER_K * parameters.temperature_k / mean_square)
    id_type = np.int32 if parameters.atoms <= 2**31 else np.int64
    return Atoms(ids.astype(id_type), positions, momenta, columns)


def lattice_sites(cells: Triple, lattice_a: float, brick: Brick) -> tuple[Ids, Doubles]:
    ids, positions = [], []
    for number, site in enumerate(_BASIS):
        along_axes = []
        for count, offset, span in zip(cells, site, brick, strict=True):
            coordinates = (np.arange(count) + offset) * lattice_a
            along_axes.append(np.flatnonzero((span.low <= coordinates) & (coordinates < span.high)))
        x, y, z = (grid.ravel() for grid in np.meshgrid(*along_axes, indexing="ij"))
        ids.append(number + 4 * (z + cells[2] * (y + cells[1] * x)))
        positions.append((np.column_stack([x, y, z]) + site) * lattice_a)
    return np.concatenate(ids), np.concatenate(positions)


def _exact_sum(values: Doubles, ranks: Ranks) -> float:
    """A sum in fixed point, which does not depend on how the values are spread over the ranks.

    Values of order 1 are kept to 2^-46, and 2^38 of them fit.
    """
    scale = 2.0**23
    coarse = np.rint(values * scale)
    fine = np.rint((values * scale - coarse) * scale)
    sums = ranks.sum(np.array([part.astype(np.int64).sum() for part in (coarse, fine)]))
    return float((sums[0] + sums[1] / scale) / scale)
