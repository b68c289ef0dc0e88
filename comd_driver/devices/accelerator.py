"""The force on a device with its own memory. Tables and neighbour lists stay there."""

from typing import NamedTuple

import numpy as np

from comd_driver.arrays import Indices
from comd_driver.atoms import Atoms
from comd_driver.cells import CellGrid, Cells
from comd_driver.devices.backend import Backend
from comd_driver.devices.mirrors import Mirrors
from comd_driver.potential import Potential, Table
from comd_driver.work import Counts, PassCost

# Counted from per_atom.h; see work.py for the rules.
_DENSITY_COST = PassCost(
    atom_flops=11, listed_flops=8, near_flops=13, atom_bytes=52, listed_bytes=4
)
_EMBEDDING_COST = PassCost(listed_flops=8, near_flops=18, atom_bytes=68, listed_bytes=4)
_LENNARD_JONES_COST = PassCost(listed_flops=8, near_flops=19, atom_bytes=68, listed_bytes=4)


class Settings(NamedTuple):
    """The struct of the same name in per_atom.h."""

    owned: int
    capacity: int
    cutoff: float
    reach: float
    origin: tuple[float, ...]
    per_length: tuple[float, ...]
    shape: tuple[int, ...]
    pair: tuple[float, int]
    embedding: tuple[float, int]
    lennard_jones: tuple[float, ...]


class Accelerator:
    def __init__(self, potential: Potential, backend: Backend) -> None:
        self._potential = potential
        self._backend = backend
        self._memory = Mirrors(backend)
        self._capacity = 0
        self._counts = Counts(0, 0, 0)
        self._has_positions = False
        self._beyond_table = self._memory.room("beyond_table", 1, np.int32)
        if potential.pair and potential.embedding:
            with backend.offload("eamTables", {}):
                self._memory.send("pair_rows", potential.pair.rows)
                self._memory.send("embedding_rows", potential.embedding.rows)
                self._memory.upload("beyond_table", self._beyond_table)

    def list_neighbours(self, atoms: Atoms, cells: Cells) -> None:
        for name, storage in atoms.storage.items():
            self._memory.mirror(name, storage)
        counts = self._memory.room("counts", 2 * atoms.owned, np.int32)
        with self._backend.offload("neighbourList", {}):
            self._memory.upload("positions", atoms.positions)
            self._memory.send("cell_starts", cells.starts)
            self._memory.send("cell_order", cells.order)
            self._try_listing(atoms.owned, cells.grid, counts)
        if (longest := int(counts.max(initial=0))) > self._capacity:
            self._capacity = longest + longest // 4
            with self._backend.offload("neighbourList", {}):
                self._try_listing(atoms.owned, cells.grid, counts)
        listed, near = counts.reshape(2, -1).sum(axis=1).tolist()
        self._counts = Counts(atoms.owned, listed, near)
        self._has_positions = True

    def _try_listing(self, owned: int, grid: CellGrid, counts: Indices) -> None:
        potential = self._potential
        self._memory.room("neighbours", self._capacity * owned, np.int32, is_copied=False)
        settings = Settings(
            owned,
            self._capacity,
            potential.cutoff,
            grid.reach,
            grid.origin,
            grid.per_length,
            grid.shape,
            _extent(potential.pair),
            _extent(potential.embedding),
            potential.lennard_jones,
        )
        self._memory.send("settings", np.hstack(settings, dtype=np.float64))
        self._memory.launch("list_neighbours", owned)
        self._memory.download("counts", counts)

    def pair_pass(self, atoms: Atoms, with_energy: bool) -> None:
        is_eam = self._potential.is_eam
        name, cost = ("eamDensity", _DENSITY_COST) if is_eam else ("ljForce", _LENNARD_JONES_COST)
        with self._backend.offload(name, cost.of(self._counts)):
            if not self._has_positions:
                self._memory.upload("positions", atoms.positions)
            self._has_positions = False
            if is_eam:
                self._memory.launch("eam_density", atoms.owned)
                self._memory.download("slopes", atoms.slopes[: atoms.owned])
            else:
                self._memory.launch("lj_force", atoms.owned)
                self._memory.download("forces", atoms.forces)

    def embedding_pass(self, atoms: Atoms) -> None:
        with self._backend.offload("eamForce", _EMBEDDING_COST.of(self._counts)):
            self._memory.upload("slopes", atoms.slopes[atoms.owned :])
            self._memory.launch("eam_force", atoms.owned)
            self._memory.download("forces", atoms.forces)
            self._memory.download("beyond_table", self._beyond_table)

    def potential_energy_ev(self, atoms: Atoms) -> float:
        return float(atoms.forces[:, 3].sum())

    def has_left_table(self) -> bool:
        return bool(self._beyond_table[0])


def _extent(table: Table | None) -> tuple[float, int]:
    return (table.per_step, len(table.rows) - 1) if table else (0, 0)
