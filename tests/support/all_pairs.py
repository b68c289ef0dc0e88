"""CoMD's forces by their definition, over all pairs, with no lists, cells or halos."""

import numpy as np

from comd_driver import copper


def interpolate(values, step, x):
    """Value and slope, from the tabulated values as CoMD defines them."""
    last = len(values) - 1
    steps = np.minimum(np.maximum(x, 0) / step, last + 1)
    k, u = steps.astype(int), steps % 1
    before, here, after, later = (values[np.clip(k + shift, 0, last)] for shift in (-1, 0, 1, 2))
    central, next_central = (after - before) / 2, (later - here) / 2
    value = here + u * central + u * u * (after - 2 * here + before) / 2
    return value, (central + u * (next_central - central)) / step


def built_in_copper(positions, box):
    """The energy per atom and the forces."""
    r_grid, rho_grid = np.linspace(0, 4.95, 2001), np.linspace(0, 100, 4001)
    phi_values = copper.pair_energy(r_grid)
    phi_values[0] = 2 * phi_values[1] - phi_values[2]
    i, j, apart, r = _pairs(positions, box, 4.95)
    phi, phi_slope = interpolate(phi_values, r_grid[1], r)
    rho, rho_slope = interpolate(copper.density(r_grid), r_grid[1], r)
    densities = np.bincount(i, rho, len(positions))
    energy, slope = interpolate(copper.embedding_energy(rho_grid), rho_grid[1], densities)
    pull = phi_slope + (slope[i] + slope[j]) * rho_slope
    return (phi.sum() / 2 + energy.sum()) / len(positions), _forces(positions, i, apart, pull / r)


def lennard_jones(positions, box):
    sigma, depth = 2.315, 4 * 0.167
    i, _, apart, r = _pairs(positions, box, 2.5 * sigma)
    energy = depth * ((sigma / r) ** 12 - (sigma / r) ** 6 - 2.5**-12 + 2.5**-6)
    pull = depth * (6 * (sigma / r) ** 6 - 12 * (sigma / r) ** 12) / r
    return energy.sum() / 2 / len(positions), _forces(positions, i, apart, pull / r)


def assert_forces_are_right(result, parameters):
    box = np.array(parameters.cells) * (parameters.lattice_a or 3.615)
    definition = lennard_jones if parameters.lennard_jones else built_in_copper
    energy, forces = definition(result.positions, box)
    np.testing.assert_allclose(result.rows[-1]["potential_ev"], energy, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(result.forces, forces, rtol=1e-11, atol=1e-9)


def _pairs(positions, box, cutoff):
    apart = positions[:, None] - positions[None]
    apart -= box * np.rint(apart / box)
    r = np.linalg.norm(apart, axis=2)
    i, j = np.nonzero((r > 0) & (r <= cutoff))
    return i, j, apart[i, j], r[i, j]


def _forces(positions, i, apart, pull_per_r):
    forces = np.zeros_like(positions)
    np.add.at(forces, i, -pull_per_r[:, None] * apart)
    return forces
