"""The text of the banner, of CoMD's table, and of the closing validation."""

from collections import Counter
from collections.abc import Iterable, Sequence

from comd_driver.plan import Plan
from comd_driver.simulation import State
from comd_driver.units import temperature_k
from comd_driver.validation import Validation

TABLE_HEADER = (
    "#" + "Performance".rjust(102),
    "#  Loop   Time(fs)       Total Energy   Potential Energy     Kinetic Energy  Temperature"
    "   (us/atom)     # Atoms",
)


def banner(plan: Plan, devices_by_rank: Sequence[str]) -> list[str]:
    parameters, potential = plan.parameters, plan.potential
    box = (f"{count * plan.lattice_a:g}" for count in parameters.cells)
    rows = {
        "Potential": potential.description,
        "Element": f"{potential.element}, mass {potential.mass_amu:g} amu, "
        f"cutoff {potential.cutoff:g} Angstrom",
        "Atoms": f"{parameters.atoms} in {_by(parameters.cells)} FCC cells of "
        f"{plan.lattice_a:g} Angstrom",
        "Box": f"{_by(box)} Angstrom",
        "Start": f"{parameters.temperature_k:g} K, displaced by up to "
        f"{parameters.displacement_a:g} Angstrom",
        "Steps": f"{parameters.steps} of {parameters.dt_fs:g} fs",
        "Ranks": f"{plan.ranks.size} on a {_by(plan.decomposition.shape)} grid",
    }
    devices = [
        ("Device", text if count == plan.ranks.size else f"{text}, on {count} rank(s)")
        for text, count in Counter(devices_by_rank).items()
    ]
    return ["CoMD", *(f"  {name:<10}: {text}" for name, text in (*rows.items(), *devices)), ""]


def table_row(state: State, dt_fs: float, us_per_atom: float) -> str:
    return (
        f" {state.step:6d} {state.step * dt_fs:10.2f} {state.total_ev:18.12f} "
        f"{state.potential_ev:18.12f} {state.kinetic_ev:18.12f} "
        f"{temperature_k(state.kinetic_ev):12.4f} {us_per_atom:10.4f} {state.atoms:12d}"
    )


def validation_lines(validation: Validation) -> list[str]:
    first, last = validation.first, validation.last
    ratio = f"{last.total_ev / first.total_ev:f}" if first.total_ev else "undefined"
    lost = first.atoms - last.atoms
    return [
        "",
        "Simulation Validation:",
        f"  Initial energy  : {first.total_ev:14.12f}",
        f"  Final energy    : {last.total_ev:14.12f}",
        f"  eFinal/eInitial : {ratio}",
        f"  Energy drift    : {validation.drift_ev:.2e} eV/atom, "
        f"tolerance {validation.tolerance_ev:.2e}",
        f"  Final atom count : {last.atoms}, {lost or 'no'} atoms lost",
        f"  Result          : {'FAILED' if validation.failure else 'passed'}",
        "",
    ]


def _by(sizes: Iterable[object]) -> str:
    return " x ".join(map(str, sizes))
