"""Ranks with their own host names and monotonic clocks, whose true offsets are known."""

import csv
import os
from decimal import Decimal

import pytest

from pyxphi.analysis.logs import open_run
from tests.support.launch import PYXPHI, mpirun, run, write_script
from tests.support.namespaces import unshare

pytestmark = pytest.mark.multirank

NODE = """
    node=$(( ${PMI_RANK:-$OMPI_COMM_WORLD_RANK} % 3 ))
    exec unshare --uts --time --monotonic $((node * 1000)) \\
        sh -c 'hostname node$0 && exec "$@"' $node "$@"
"""
MEET = """
    from mpi4py import MPI
    import pyxphi
    with pyxphi.region("meet"):
        MPI.COMM_WORLD.Barrier()
"""


def on_three_nodes(tmp_path, source, status=0):
    """Rank 3 shares rank 0's node. Returns the logs, and how far each rank's alignment is off."""
    unshare("--uts", "--time")
    outer = () if os.geteuid() == 0 else unshare()
    node, script = write_script(tmp_path, NODE, "node.sh"), write_script(tmp_path, source)
    command = ("sh", node, *PYXPHI, "record", "-o", "run", script)
    run(*outer, *mpirun(4), *command, cwd=tmp_path, status=status)
    logs = open_run(tmp_path / "run")
    assert [rank.node for rank in logs.ranks] == ["node0", "node1", "node2", "node0"]
    moment_ns = logs.ranks[0].log.attrs()["end_ns"]
    aligned_ns = [rank.align(moment_ns + rank.number % 3 * 10**12) for rank in logs.ranks]
    return logs, [abs(own_ns - aligned_ns[0]) for own_ns in aligned_ns]


@pytest.mark.repeats_on_stall(limit_ms=1)
def test_offsets_are_within_their_stated_bound(tmp_path):
    logs, errors_ns = on_three_nodes(tmp_path, MEET)
    assert logs.alignment.method == "exchange"
    assert errors_ns[3] == 0
    assert max(errors_ns) <= logs.alignment.error_ns + 2 < 1_000_000
    for rank in logs.ranks:
        rows = rank.log.read("clock/offsets")
        assert len(rows) == 2
        assert (abs(rows["offset_ns"] + rank.number % 3 * 10**12) <= rows["error_ns"]).all()

    run(*PYXPHI, "export", "run", "--format", "csv", "-o", "events.csv", cwd=tmp_path)
    with (tmp_path / "events.csv").open() as file:
        rows = list(csv.DictReader(file))
    last_arrival_s = max(Decimal(row["start_s"]) for row in rows)
    first_departure_s = min(Decimal(row["end_s"]) for row in rows)
    assert (last_arrival_s - first_departure_s) * 10**9 <= 2 * logs.alignment.error_ns


@pytest.mark.repeats_on_stall(limit_ms=1)
def test_a_killed_run_uses_the_first_exchange(tmp_path):
    logs, errors_ns = on_three_nodes(tmp_path, MEET + "    MPI.COMM_WORLD.Abort(1)", status=None)
    assert logs.alignment.method == "first exchange"
    assert max(errors_ns) <= logs.alignment.error_ns < 1_000_000


def test_a_program_without_mpi_is_aligned_by_the_wall_clock(tmp_path):
    logs, errors_ns = on_three_nodes(tmp_path, "pass")
    assert (logs.alignment.method, logs.alignment.error_ns) == ("wall clock", None)
    assert max(errors_ns) < 1_000_000
