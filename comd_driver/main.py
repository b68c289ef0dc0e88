"""Runs a planned simulation and prints CoMD's table."""

import sys
import time
from collections.abc import Callable, Iterable

import pyxphi
from comd_driver import output
from comd_driver.plan import Plan
from comd_driver.simulation import Simulation, State
from comd_driver.table_accuracy import interpolation_error_ev
from comd_driver.validation import Validation

_HARMLESS_INTERPOLATION_ERROR_EV = 1e-4


def simulate(plan: Plan, warn: Callable[[str], None]) -> Validation:
    """Collective. Only rank 0 prints and warns."""
    parameters, printer = plan.parameters, _Printer(plan, warn)
    _record_parameters(plan)
    printer.lines(output.banner(plan, plan.ranks.gather(plan.machine.description)))
    printer.warn_of_coarse_tables()
    with pyxphi.region("setup"):
        simulation = Simulation(plan)
        first = last = simulation.measure()
    printer.lines(output.TABLE_HEADER)
    printer.row(first, us_per_atom=0)
    with pyxphi.region("loop"):
        while simulation.step < parameters.steps:
            start_s = time.perf_counter()
            for _ in range(parameters.print_rate):
                simulation.advance()
            step_us = 1e6 * (time.perf_counter() - start_s) / parameters.print_rate
            last = simulation.measure()
            printer.row(last, step_us / max(simulation.atoms.owned, 1))
    # Only now, so that a run that stops early is never credited with steps that it did not take.
    pyxphi.metadata(atom_steps=parameters.atoms * parameters.steps)
    validation = Validation(first, last, parameters.tolerance_ev)
    printer.lines(output.validation_lines(validation))
    return validation


def _record_parameters(plan: Plan) -> None:
    parameters = plan.parameters
    pyxphi.metadata(
        program="CoMD",
        atoms=parameters.atoms,
        steps=parameters.steps,
        cells=list(parameters.cells),
        rank_grid=list(plan.decomposition.shape),
        weights=list(parameters.weights),
        potential=plan.potential.description,
        element=plan.potential.element,
        lattice_a=plan.lattice_a,
        cutoff_a=plan.potential.cutoff,
        skin_a=plan.skin_a,
        dt_fs=parameters.dt_fs,
        temperature_k=parameters.temperature_k,
        displacement_a=parameters.displacement_a,
        threads=plan.machine.threads,
        device=plan.machine.description,
    )


class _Printer:
    def __init__(self, plan: Plan, warn: Callable[[str], None]) -> None:
        self._plan = plan
        self._warn = warn
        self._is_speaker = plan.ranks.rank == 0
        self._has_warned = False

    def lines(self, lines: Iterable[str]) -> None:
        if self._is_speaker:
            # One write, so that a launcher's rank label cannot split a line.
            sys.stdout.write("".join(f"{line}\n" for line in lines))
            sys.stdout.flush()

    def warn_of_coarse_tables(self) -> None:
        if not self._is_speaker:
            return
        error_ev = interpolation_error_ev(self._plan.potential, self._plan.lattice_a)
        if error_ev > _HARMLESS_INTERPOLATION_ERROR_EV:
            self._warn(
                "the potential's tables are too coarse for this lattice: interpolation moves its "
                f"energy by {error_ev:.0e} eV/atom or more, so other programs will differ; use a "
                "file with finer tables"
            )

    def row(self, state: State, us_per_atom: float) -> None:
        self.lines([output.table_row(state, self._plan.parameters.dt_fs, us_per_atom)])
        embedding = self._plan.potential.embedding
        if self._is_speaker and state.has_left_table and embedding and not self._has_warned:
            self._has_warned = True
            self._warn(
                f"by step {state.step} a density had passed the end of the embedding table "
                f"({embedding.end:.4g}); F is held constant there, so the energies are not "
                "physical; use a larger lattice constant or a potential with a longer table"
            )
