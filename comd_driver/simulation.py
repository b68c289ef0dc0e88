"""Velocity Verlet at constant energy."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

import pyxphi
from comd_driver._kernels import Team
from comd_driver.arrays import blocks
from comd_driver.cells import cell_grid, sort_into_cells
from comd_driver.errors import ComdError
from comd_driver.halo import Halo
from comd_driver.initial_state import initial_atoms
from comd_driver.plan import Plan


class State(NamedTuple):
    """The whole system at the end of a step. Energies are per atom."""

    step: int
    atoms: int
    potential_ev: float
    kinetic_ev: float
    has_left_table: bool

    @property
    def total_ev(self) -> float:
        return self.potential_ev + self.kinetic_ev


class Simulation:
    """Every method is collective."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._ranks = plan.ranks
        self._dt_fs = plan.parameters.dt_fs
        self._mass = plan.potential.mass
        self._team = Team(plan.machine.threads, pyxphi.parallel_region)
        brick = plan.decomposition.brick(plan.ranks.rank)
        self._grid = cell_grid(brick, plan.reach_a, plan.lattice_a)
        # Anchors are rounded to single precision, which moves them by less than this.
        self._anchor_error_a = 2.0**-23 * max(plan.parameters.cells) * plan.lattice_a
        with self._ranks.failing_together():
            self._device = plan.machine.make_device(plan.potential, self._team)
        columns = self._device.record_columns
        self._halo = Halo(brick, plan.reach_a, plan.ranks, columns)
        self.atoms = initial_atoms(
            plan.parameters, plan.lattice_a, self._mass, brick, plan.ranks, columns
        )
        self.step = 0
        while self._ranks.max(self._halo.migrate(self.atoms)):
            pass  # a large initial displacement can cross several bricks
        self._rebuild_lists()
        self._compute_forces(with_energy=True)

    def advance(self) -> None:
        """The energy is summed only at the steps that end a row of the table."""
        self.step += 1
        with pyxphi.region("timestep"):
            self._advance_velocity(self._dt_fs / 2)
            moved_a = self._advance_position(self._dt_fs)
            self._redistribute(moved_a)
            self._compute_forces(with_energy=self.step % self._plan.parameters.print_rate == 0)
            self._advance_velocity(self._dt_fs / 2)

    def measure(self) -> State:
        """At a step that ends a row of the table."""
        momenta = self.atoms.momenta
        with np.errstate(all="ignore"):
            squares = [np.square(momenta[block]).sum() for block in blocks(len(momenta))]
            own_kinetic = float(np.sum(squares)) / (2 * self._mass)
            own_potential = self._device.potential_energy_ev()
        own = len(momenta), own_potential, own_kinetic, self._device.has_left_table()
        atoms, potential, kinetic, outside_table = map(float, self._ranks.sum(own))
        if not math.isfinite(potential + kinetic):
            self._blow_up("the energy is no longer finite")
        return State(self.step, int(atoms), potential / atoms, kinetic / atoms, outside_table > 0)

    def _advance_velocity(self, dt_fs: float) -> None:
        with pyxphi.region("velocity"), self._team as team:
            team.kick(self.atoms.momenta, self.atoms.forces, dt_fs)

    def _advance_position(self, dt_fs: float) -> float:
        """Returns the farthest that an atom of this rank has moved since the lists were built."""
        atoms = self.atoms
        with pyxphi.region("position"), self._team as team:
            moved2 = team.drift(atoms.positions, atoms.momenta, atoms.anchors, dt_fs / self._mass)
        return math.sqrt(moved2)

    def _redistribute(self, moved_a: float) -> None:
        with pyxphi.region("redistribute"):
            moved_a = self._ranks.max(moved_a)
            if moved_a - self._anchor_error_a > self._plan.potential.cutoff:
                self._blow_up(self._describe_runaway(moved_a))
            if moved_a + self._anchor_error_a <= self._plan.skin_a / 2:
                with pyxphi.region("atomHalo", kind="halo"):
                    self._halo.refresh_positions()
                return
            with pyxphi.region("atomHalo", kind="halo"):
                self._halo.migrate(self.atoms)
            self._rebuild_lists()

    def _rebuild_lists(self) -> None:
        self.atoms.reorder(sort_into_cells(self._grid, self.atoms).order)
        with pyxphi.region("atomHalo", kind="halo"):
            self._halo.choose_ghosts(self.atoms)
        with self._ranks.failing_together():
            cells = sort_into_cells(self._grid, self.atoms)
            self._device.list_neighbours(self.atoms, cells)

    def _compute_forces(self, with_energy: bool) -> None:
        with pyxphi.region("force"):
            self._device.pair_pass(self.atoms, with_energy)
            if self._plan.potential.is_eam:
                with pyxphi.region("eamHalo", kind="halo"):
                    self._halo.refresh_slopes()
                self._device.embedding_pass(self.atoms)

    def _describe_runaway(self, moved_a: float) -> str:
        with np.errstate(all="ignore"):
            moved = np.linalg.norm(
                self.atoms.positions[: self.atoms.owned, :3] - self.atoms.anchors, axis=1
            )
        suspects = self.atoms.ids[~(moved < moved_a * (1 - 1e-12))]
        atom = self._ranks.first_given(int(suspects.min()) if len(suspects) else None)
        if math.isinf(moved_a):
            return f"the position of atom {atom} is no longer finite"
        return (
            f"atom {atom} jumped about {moved_a:.3g} Å, past the cutoff of "
            f"{self._plan.potential.cutoff:.3g} Å"
        )

    def _blow_up(self, cause: str) -> NoReturn:
        raise ComdError(
            f"the run blew up at step {self.step}: {cause}; use a time step under "
            f"-D {self._dt_fs:g}, or a gentler start (-T, -r, -l)"
        )
