"""The built-in copper: Zhou, Johnson and Wadley, Phys. Rev. B 69, 144113 (2004).

The parameters are those of the first author's database. The taper is not part of the published
model: it ends the potential between the third and the fourth shell of neighbours.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval

from comd_driver.arrays import Doubles
from comd_driver.potential import Potential, pair_table, tabulate

_TAPER_START_A, _CUTOFF_A = 4.65, 4.95
_NEAREST_NEIGHBOUR_A = 2.556162
_REPULSION_SHAPE = (8.127620, 0.308782)  # α, κ
_ATTRACTION_SHAPE = (4.334731, 0.756515)  # β, λ
_EQUILIBRIUM_DENSITY = 21.175871
_HIGHEST_DENSITY = 100.0


def pair_energy(r: Doubles) -> Doubles:
    return 0.396620 * _decay(r, *_REPULSION_SHAPE) - 0.548085 * _decay(r, *_ATTRACTION_SHAPE)


def density(r: Doubles) -> Doubles:
    return 1.554485 * _decay(r, *_ATTRACTION_SHAPE)


def embedding_energy(rho: Doubles) -> Doubles:
    thin_end, dense_start = 0.85 * _EQUILIBRIUM_DENSITY, 1.15 * _EQUILIBRIUM_DENSITY
    thin = polyval(rho / thin_end - 1, (-2.170269, -0.263788, 1.088878, -0.817603))
    usual = polyval(rho / _EQUILIBRIUM_DENSITY - 1, (-2.19, 0, 0.561830, -2.100595))
    power = (np.maximum(rho, dense_start) / 21.175395) ** 0.310490
    dense = -2.186568 * (1 - np.log(power)) * power
    return np.select([rho < thin_end, rho < dense_start], [thin, usual], dense)


def built_in_copper() -> Potential:
    r, r_step = np.linspace(0, _CUTOFF_A, 2001, retstep=True)
    rho, rho_step = np.linspace(0, _HIGHEST_DENSITY, 4001, retstep=True)
    return Potential(
        "EAM, built-in copper (Zhou, Johnson and Wadley 2004, tapered)",
        element="Cu",
        mass_amu=63.546,
        lattice_a=3.615,
        cutoff=_CUTOFF_A,
        pair=pair_table(float(r_step), r * pair_energy(r), density(r)),
        embedding=tabulate(float(rho_step), embedding_energy(rho)),
    )


def _decay(r: Doubles, rate: float, shoulder: float) -> Doubles:
    x = r / _NEAREST_NEIGHBOUR_A
    u = np.clip((r - _TAPER_START_A) / (_CUTOFF_A - _TAPER_START_A), 0, 1)
    taper = polyval(u, (1, 0, 0, -10, 15, -6))
    return np.asarray(np.exp(-rate * (x - 1)) / (1 + (x - shoulder) ** 20) * taper)
