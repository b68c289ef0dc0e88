"""The force on the host's own cores (cython/comd/)."""

from contextlib import AbstractContextManager

import pyxphi
from comd_driver import _kernels
from comd_driver._kernels import Team
from comd_driver.atoms import Atoms
from comd_driver.cells import Cells
from comd_driver.potential import Potential
from comd_driver.work import Counts, PassCost

# Counted from passes.h and host_force.c; see work.py for the rules.
_DENSITY_COST = PassCost(
    listed_flops=8, near_flops=24, atom_flops=10, listed_bytes=2, near_bytes=8, atom_bytes=88
)
_DENSITY_AND_ENERGY_COST = _DENSITY_COST._replace(near_flops=29)
_EMBEDDING_COST = PassCost(near_flops=14, listed_bytes=2, near_bytes=8, atom_bytes=120)
_LENNARD_JONES_COST = PassCost(listed_flops=8, near_flops=25, listed_bytes=2, atom_bytes=80)
# Making an offload anew would cost more than recording it, so its work lags by up to this much.
_NEAR_PAIRS_TOLERANCE = 0.005


class HostDevice:
    record_columns = 4

    def __init__(self, potential: Potential, team: Team, vector_path: str) -> None:
        self._team = team
        self._force = _kernels.HostForce(team, potential, vector_path)
        self._potential = potential
        self._declare(Counts(0, 0, 0))

    def _declare(self, counts: Counts) -> None:
        def offload(name: str, cost: PassCost) -> AbstractContextManager[object]:
            return pyxphi.offload(name, device="host", **cost.of(counts))

        self._counts = counts
        if self._potential.is_eam:
            self._pair_offload = offload("eamDensity", _DENSITY_COST)
            self._pair_and_energy_offload = offload("eamDensity", _DENSITY_AND_ENERGY_COST)
            self._embedding_offload = offload("eamForce", _EMBEDDING_COST)
        else:
            self._pair_offload = offload("ljForce", _LENNARD_JONES_COST)
            self._pair_and_energy_offload = self._pair_offload

    def list_neighbours(self, atoms: Atoms, cells: Cells) -> None:
        with pyxphi.region("neighbourList"), self._team:
            self._force.list_neighbours(atoms.positions, atoms.owned, cells)
        totals = self._force.totals()
        near = totals["near"] or totals["listed"] * (self._potential.cutoff / cells.grid.reach) ** 3
        self._declare(Counts(atoms.owned, totals["listed"], near))

    def pair_pass(self, atoms: Atoms, with_energy: bool) -> None:
        with self._pair_and_energy_offload if with_energy else self._pair_offload, self._team:
            near = self._force.pair_pass(atoms.positions, atoms.forces, atoms.slopes, with_energy)
        if abs(near - self._counts.near) > _NEAR_PAIRS_TOLERANCE * near:
            self._declare(self._counts._replace(near=near))

    def embedding_pass(self, atoms: Atoms) -> None:
        with self._embedding_offload, self._team:
            self._force.embedding_pass(atoms.positions, atoms.forces, atoms.slopes)

    def potential_energy_ev(self) -> float:
        return self._force.totals()["energy_ev"]

    def has_left_table(self) -> bool:
        return bool(self._force.totals()["beyond_table"])
