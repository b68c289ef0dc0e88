"""The worked cases from programs that know nothing of pyxphi.

A loaded machine stretches sleeps and stalls ranks, so the truth is what the program measured. The
trace must agree with that, and the figures must follow from the trace by each case's own formula.
"""

import json

import numpy as np
import pytest

from pyxphi.analysis.logs import open_run
from pyxphi.log.tables.mpi import MPI_CALLS, Action
from tests.support.launch import PYXPHI, mpirun, run, write_script
from tests.support.results import analysed

pytestmark = pytest.mark.multirank

STAMP_ERROR_NS = 100_000
PROGRAM = """
    import os, time
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    rank, edges = world.rank, [time.monotonic_ns()]

    def work(units):
        time.sleep(0.04 * units)

    def call(function, *arguments):
        edges.append(time.monotonic_ns())
        function(*arguments)
        edges.append(time.monotonic_ns())

    {}
    os.write(1, b"[%d, %a]\\n" % (rank, [*edges, time.monotonic_ns()]))
"""
CASES = {
    "imbalance": (4, "work(rank + 1); call(world.Barrier)"),
    "chain": (
        4,
        "call(world.Recv, bytearray(1), rank - 1 if rank else MPI.PROC_NULL); work(1); "
        "call(world.Send, b'x', rank + 1 if rank < 3 else MPI.PROC_NULL)",
    ),
    "alternation": (
        2,
        "work((3, 1)[rank]); call(world.Barrier); work((1, 3)[rank]); call(world.Barrier)",
    ),
}


def traced_edges_ns(rank, startup):
    """Where each burst of work begins and ends."""
    rows = rank.read(MPI_CALLS.name)
    calls = rows[~np.isin(rows["action"], (Action.STARTUP, Action.SETUP, Action.OWN))]
    return [startup.end_ns, *np.ravel(calls[["start_ns", "end_ns"]].tolist()), rank.end_ns]


def ideal_ns(case, bursts_ns):
    if case != "chain":
        return bursts_ns.max(axis=0).sum()
    sent_ns, ends_ns = 0, []
    for before_ns, work_ns, after_ns in bursts_ns:
        sent_ns = max(before_ns, sent_ns) + work_ns
        ends_ns.append(sent_ns + after_ns)
    return max(ends_ns)


@pytest.mark.repeats_on_stall(limit_ms=5)
@pytest.mark.parametrize("case", CASES)
def test_worked_cases_from_an_unchanged_program(tmp_path, case):
    ranks, body = CASES[case]
    command = (*PYXPHI, "record", "-o", tmp_path, write_script(tmp_path, PROGRAM.format(body)))
    printed = run(*mpirun(ranks), *command, env={"PYXPHI_POWER": "off"}).stdout
    measured = dict(map(json.loads, printed.splitlines()))
    logs = open_run(tmp_path)
    pairs = list(zip(logs.ranks, logs.setup.startups, strict=True))
    own_ns = np.array([[rank.align(at) for at in measured[rank.number]] for rank in logs.ranks])
    edges_ns = np.array([traced_edges_ns(*pair) for pair in pairs])
    assert np.all(edges_ns[:, 0::2] <= own_ns[:, 0::2] + STAMP_ERROR_NS)
    assert np.all(edges_ns[:, 1::2] >= own_ns[:, 1::2] - STAMP_ERROR_NS)

    bursts_ns = np.diff(edges_ns)[:, 0::2]
    preludes_ns = np.array([startup.start_ns - rank.begin_ns for rank, startup in pairs])
    useful_ns = preludes_ns + bursts_ns.sum(axis=1)
    # A stall may hit any rank where the program does not look, but pyxphi's own work hits all.
    unseen_ns = np.column_stack([preludes_ns, abs(edges_ns - own_ns)])
    assert unseen_ns.min(axis=0).sum() < 20e6
    figures = analysed("pop", logs)
    assert figures["useful_s"] == pytest.approx(useful_ns / 1e9, abs=1e-6)
    assert figures["load_balance"] == pytest.approx(useful_ns.mean() / useful_ns.max(), abs=1e-4)
    assert figures["serialisation_efficiency"] == pytest.approx(
        useful_ns.max() / (preludes_ns.max() + ideal_ns(case, bursts_ns)), abs=1e-4
    )
    assert figures["transfer_efficiency"] <= 1.001
