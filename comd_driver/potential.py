"""Interatomic potentials, in the form that the kernels read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from comd_driver.arrays import Doubles, aligned_zeros
from comd_driver.units import MASS_PER_AMU


@dataclass(frozen=True)
class Table:
    """CoMD's interpolation of one function, or of several side by side.

    A function has four numbers (t, c, d, e) for each interval. At the fraction u of it, the value
    is the parabola t + u(d + uc) through three points, and the slope (d + ue)·per_step blends two
    central differences. The last row is constant, and stands for all that lies beyond.
    The slope's two numbers lie together because most steps need no value of φ.
    """

    rows: Doubles
    per_step: float

    def __reduce__(self) -> tuple[object, ...]:
        return _realigned, (self.rows, self.per_step)

    @property
    def end(self) -> float:
        return (len(self.rows) - 1) / self.per_step


def _realigned(rows: Doubles, per_step: float) -> Table:
    """Tables reach the other ranks by pickle, which would leave rows across cache lines."""
    aligned = aligned_zeros(*rows.shape)
    aligned[:] = rows
    return Table(aligned, per_step)


def tabulate(step: float, *functions: Doubles) -> Table:
    """Each function is given at 0, step, 2·step and so on."""
    rows = aligned_zeros(len(functions[0]) + 1, 4 * len(functions))
    for number, values in enumerate(functions):
        padded = np.pad(values, (1, 3), mode="edge")
        central = (padded[2:] - padded[:-2]) / 2
        curvature = np.diff(padded, 2)[:-1] / 2
        columns = padded[1:-2], curvature, central[:-1], np.diff(central)
        rows[:, 4 * number : 4 * number + 4] = np.column_stack(columns)
    return Table(rows, 1 / step)


class LennardJones(NamedTuple):
    sigma6: float = 0.0
    four_epsilon: float = 0.0
    energy_at_cutoff: float = 0.0


@dataclass(frozen=True)
class Potential:
    """EAM if it has tables, and Lennard-Jones otherwise."""

    description: str
    element: str
    mass_amu: float
    lattice_a: float
    cutoff: float
    pair: Table | None = None  # φ(r), then ρ(r)
    embedding: Table | None = None  # F(ρ)
    lennard_jones: LennardJones = LennardJones()  # noqa: RUF009 (a tuple is immutable)

    @property
    def mass(self) -> float:
        return self.mass_amu * MASS_PER_AMU

    @property
    def is_eam(self) -> bool:
        return self.embedding is not None


def pair_table(step: float, r_times_phi: Doubles, rho: Doubles) -> Table:
    """Files hold r·φ, but CoMD interpolates φ itself, and extends it to r = 0 in a line."""
    phi = np.empty_like(r_times_phi)
    phi[1:] = r_times_phi[1:] / (np.arange(1, len(phi)) * step)
    phi[0] = 2 * phi[1] - phi[2]
    return tabulate(step, phi, rho)


def lennard_jones_copper() -> Potential:
    sigma, epsilon, cutoff_sigmas = 2.315, 0.167, 2.5
    energy_at_cutoff = 4 * epsilon * (cutoff_sigmas**-12 - cutoff_sigmas**-6)
    return Potential(
        f"Lennard-Jones, sigma {sigma} Angstrom, epsilon {epsilon} eV",
        element="Cu",
        mass_amu=63.55,
        lattice_a=3.615,
        cutoff=cutoff_sigmas * sigma,
        lennard_jones=LennardJones(sigma**6, 4 * epsilon, energy_at_cutoff),
    )
