"""What the time-step loop asks of a device."""

from typing import Protocol

from comd_driver.atoms import Atoms
from comd_driver.cells import Cells


class Device(Protocol):
    """Each pass returns once its results are in `atoms`. No method communicates."""

    def list_neighbours(self, atoms: Atoms, cells: Cells) -> None:
        """The atoms have changed their number or order. `cells` holds the ghosts too."""

    def pair_pass(self, atoms: Atoms, with_energy: bool) -> None:
        """For Lennard-Jones, set the forces. For EAM, set the owned atoms' slopes."""

    def embedding_pass(self, atoms: Atoms) -> None:
        """EAM's second pass: set the forces, given the ghosts' slopes."""

    def potential_energy_ev(self, atoms: Atoms) -> float:
        """This rank's part, at the last pass, which must have been `with_energy`."""

    def has_left_table(self) -> bool:
        """Whether any density so far has passed the end of the embedding table."""
