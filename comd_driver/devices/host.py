"""The force on the host's own cores (cython/comd/)."""

import pyxphi
from comd_driver import _kernels
from comd_driver.atoms import Atoms
from comd_driver.cells import Cells
from comd_driver.potential import Potential
from comd_driver.team import Team
from comd_driver.work import Counts, PassCost

# Counted from passes.h and host_force.c; see work.py for the rules.
_DENSITY_COST = PassCost(
    listed_flops=8, near_flops=29, atom_flops=10, listed_bytes=4, near_bytes=12, atom_bytes=84
)
_EMBEDDING_COST = PassCost(near_flops=14, near_bytes=12, atom_bytes=116)
_LENNARD_JONES_COST = PassCost(listed_flops=8, near_flops=25, listed_bytes=4, atom_bytes=76)


class HostDevice:
    def __init__(self, potential: Potential, team: Team, vector_path: str) -> None:
        self._team = team
        self._force = _kernels.HostForce(team.native, potential, vector_path)
        self._first_pass = (
            ("eamDensity", _DENSITY_COST) if potential.is_eam else ("ljForce", _LENNARD_JONES_COST)
        )
        self._cutoff = potential.cutoff
        self._counts = Counts(0, 0, 0)

    def list_neighbours(self, atoms: Atoms, cells: Cells) -> None:
        with pyxphi.region("neighbourList"), self._team:
            self._force.list_neighbours(atoms.positions, atoms.owned, cells)
        totals = self._force.totals()
        near = totals["near"] or totals["listed"] * (self._cutoff / cells.grid.reach) ** 3
        self._counts = Counts(atoms.owned, totals["listed"], near)

    def pair_pass(self, atoms: Atoms) -> None:
        name, cost = self._first_pass
        with pyxphi.offload(name, device="host", **cost.of(self._counts)), self._team:
            self._force.pair_pass(atoms.positions, atoms.forces, atoms.slopes)
        self._counts = self._counts._replace(near=self._force.totals()["near"])

    def embedding_pass(self, atoms: Atoms) -> None:
        work = _EMBEDDING_COST.of(self._counts)
        with pyxphi.offload("eamForce", device="host", **work), self._team:
            self._force.embedding_pass(atoms.positions, atoms.forces, atoms.slopes)

    def potential_energy_ev(self, atoms: Atoms) -> float:
        return self._force.totals()["energy_ev"]

    def has_left_table(self) -> bool:
        return bool(self._force.totals()["beyond_table"])
