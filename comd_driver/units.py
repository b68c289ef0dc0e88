"""CoMD's constants (CODATA 2010). Masses are in eV·fs²/Å²."""

MASS_PER_AMU = 1.660538921e-27 * 1e-20 / (1e-30 * 1.602176565e-19)
BOLTZMANN_EV_PER_K = 8.6173324e-5
HARTREE_EV = 27.21138505
BOHR_A = 0.52917721092


def temperature_k(kinetic_ev_per_atom: float) -> float:
    """With 3N degrees of freedom, as in CoMD, although the centre of mass is at rest."""
    return kinetic_ev_per_atom / BOLTZMANN_EV_PER_K / 1.5
