import numpy as np
import pytest

from comd_driver.copper import built_in_copper
from comd_driver.eam_file import read_eam_file
from comd_driver.potential import Potential, lennard_jones_copper, tabulate
from comd_driver.table_accuracy import interpolation_error_ev
from tests.support.comd import lammps_potential


def test_the_error_of_a_cubic_embedding_function_is_exact():
    """Twelve neighbours give a density of 4.5. The parabola through 3, 4 and 5 has 91.5 there."""
    pair = tabulate(1.0, np.zeros(5), np.full(5, 4.5 / 12))
    potential = Potential("", "X", 1, 4, 3, pair, tabulate(1.0, np.arange(9.0) ** 3))
    assert interpolation_error_ev(potential, 4) == pytest.approx(91.5 - 4.5**3)


@pytest.mark.parametrize(
    ("name", "element", "from_lammps_ev"),
    [("AlCu", "Al", 1.2e-3), ("AlCu", "Cu", 4.2e-4), ("AlO", "O", 6.4e-2)],
)
def test_it_accounts_for_the_lattices_that_differ_from_lammps(name, element, from_lammps_ev):
    potential = read_eam_file(lammps_potential(f"{name}.eam.alloy"), None, element)
    error_ev = interpolation_error_ev(potential, potential.lattice_a)
    assert from_lammps_ev / 3 < error_ev < from_lammps_ev


@pytest.mark.parametrize("lattice_a", [3.0, 3.615, 900])
def test_the_built_in_potentials_are_fine_enough(lattice_a):
    assert interpolation_error_ev(built_in_copper(), lattice_a) < 1e-6
    assert interpolation_error_ev(lennard_jones_copper(), lattice_a) == 0
