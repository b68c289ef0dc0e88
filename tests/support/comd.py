"""Runs many CoMD cases in one launch. As a program, this file is that launch."""

import argparse
import json
import pickle
import shlex
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from comd_driver import flags
from tests.support.launch import PYTHON, mpirun, run
from tests.support.needs import PROJECT_ROOT, need, need_shared_file

COMD = (PYTHON, "-m", "pyxphi.run")
GOLDEN_TOLERANCE_EV = 1e-9


def launcher(ranks):
    return mpirun(ranks) if ranks > 1 else ()


def crowded(ranks):
    """Ranks that outnumber the cores must sleep while they wait."""
    return {"OMP_WAIT_POLICY": "passive", "MPIR_CVAR_ENABLE_HEAVY_YIELD": int(ranks > 1)}


def parse(line):
    parser = argparse.ArgumentParser()
    flags.add_flags(parser)
    return flags.parameters_from(parser.parse_args(shlex.split(line)))


def simulate_all(lines, ranks=1, env=None):
    """For each line of flags: its rows, its last atoms in order of id, and what happened."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.pickle")
        command = (*launcher(ranks), PYTHON, "-m", "tests.support.comd", results, *lines)
        run(*command, env={**crowded(ranks), **(env or {})}, cwd=PROJECT_ROOT, timeout_s=280)
        return pickle.loads(results.read_bytes())


def lammps_potential(name):
    path = Path("/usr/share/lammps/potentials", name)
    need(path.exists(), "the Debian package lammps-data is not installed")
    return path


def golden_cases():
    """Rows from the original, whose default force is Lennard-Jones and whose EAM is a file."""
    potentials = shlex.quote(str(need_shared_file("data/potentials")))
    cases = json.loads(need_shared_file("data/comd-golden.json").read_text())
    for case in cases:
        force = f"-d {potentials}" if "-e" in case["args"] else "--lj"
        case["line"] = f"{shlex.join(case['args'])} {force}"
    return [SimpleNamespace(**case, atoms=case["rows"][0]["atoms"]) for case in cases]


def assert_matches_golden(result, case):
    assert [(row["step"], row["atoms"]) for row in result.rows] == [
        (row["step"], row["atoms"]) for row in case.rows
    ]
    np.testing.assert_allclose(
        [(row["potential_ev"], row["kinetic_ev"]) for row in result.rows],
        [(row["potential"], row["kinetic"]) for row in case.rows],
        rtol=0,
        atol=GOLDEN_TOLERANCE_EV,
        err_msg=case.line,
    )


def _simulate(line):
    from mpi4py import MPI

    from comd_driver.parallel import Ranks
    from comd_driver.plan import make_plan
    from comd_driver.simulation import Simulation

    plan = make_plan(parse(line), Ranks())
    simulation = Simulation(plan)
    atoms, rows, rebuilds = simulation.atoms, [simulation.measure()], 0
    first_ids = atoms.ids.copy()
    while simulation.step < plan.parameters.steps:
        anchors = atoms.anchors.copy()
        simulation.advance()
        rebuilds += not np.array_equal(anchors, atoms.anchors)
        if simulation.step % plan.parameters.print_rate == 0:
            rows.append(simulation.measure())
    own = atoms.ids, atoms.positions[: atoms.owned, :3], atoms.forces[:, :3]
    ids, positions, forces = (np.concatenate(MPI.COMM_WORLD.allgather(part)) for part in own)
    order = np.argsort(ids)
    return SimpleNamespace(
        rows=[row._asdict() for row in rows],
        ids=ids[order],
        positions=positions[order],
        forces=forces[order],
        rebuilds=rebuilds,
        arrivals=MPI.COMM_WORLD.allreduce(len(np.setdiff1d(atoms.ids, first_ids))),
        atoms_by_rank=MPI.COMM_WORLD.allgather(len(first_ids)),
        devices=MPI.COMM_WORLD.allgather(plan.machine.description),
        rank=plan.ranks.rank,
    )


if __name__ == "__main__":
    all_results = [_simulate(line) for line in sys.argv[2:]]
    if all_results[0].rank == 0:
        Path(sys.argv[1]).write_bytes(pickle.dumps(all_results))
