"""How far the coarseness of a potential's tables moves the energy of the starting lattice."""

import math

import numpy as np

from comd_driver.arrays import Doubles
from comd_driver.potential import Potential, Table


def interpolation_error_ev(potential: Potential, lattice_a: float) -> float:
    """Per atom: the energy from cubics through four points, against that from CoMD's parabolas."""
    pair, embedding = potential.pair, potential.embedding
    if pair is None or embedding is None:
        return 0.0
    r = _neighbour_distances(potential.cutoff, lattice_a)
    energies = []
    for cubic in (False, True):
        density = _values(pair, 1, r, cubic).sum(keepdims=True)
        embedded = _values(embedding, 0, density, cubic)[0]
        energies.append(_values(pair, 0, r, cubic).sum() / 2 + embedded)
    return abs(float(energies[1] - energies[0]))


def _neighbour_distances(cutoff: float, lattice_a: float) -> Doubles:
    farthest = math.floor(2 * cutoff / lattice_a)
    steps = np.arange(-farthest, farthest + 1) ** 2  # in half cells; FCC has the even sums
    squares = sum(np.ix_(steps, steps, steps), np.zeros(1, int)).ravel()
    r = np.sqrt(squares[(squares > 0) & (squares % 2 == 0)]) * lattice_a / 2
    return np.asarray(r[r <= cutoff])


def _values(table: Table, function: int, x: Doubles, cubic: bool) -> Doubles:
    last = len(table.rows) - 1
    u, whole = np.modf(np.clip(x * table.per_step, 0, last))
    rows, interval = table.rows[:, 4 * function : 4 * function + 4], whole.astype(int)
    t, c, d, _ = rows[interval].T
    third_difference = 2 * (rows[np.minimum(interval + 1, last), 1] - c)
    return np.asarray(t + u * (d + u * c) + cubic * third_difference * u * (u * u - 1) / 6)
