"""Collectives' sizes and communicators' names, as otf2-print shows them."""

import re

import pytest

from pyxphi.analysis.logs import open_run
from pyxphi.log.folder import log_path
from pyxphi.report.exports.otf2_archive import write_otf2
from tests.support import mpi_logs
from tests.support.launch import PYXPHI, mpirun, run, write_script
from tests.support.needs import need_program

_END = re.compile(
    r'MPI_COLLECTIVE_END +(\d+) .*Operation: (\w+), Communicator: "(.*?)".*'
    r"Sent: (\d+), Received: (\d+)"
)
PROGRAM = """
    from mpi4py import MPI
    world, b, counts = MPI.COMM_WORLD, bytearray, [1, 2, 4]
    own = counts[world.rank]
    MPI.COMM_SELF.Alltoallv([b(5), [5]], [b(5), [5]])
    world.Dup().Barrier()
    world.Bcast(b(8), root=1)
    world.Reduce(b(8), b(8), MPI.BOR, root=1)
    world.Allreduce(MPI.IN_PLACE, b(8), MPI.BOR)
    world.Scan(b(8), b(8), MPI.BOR)
    world.Exscan(b(8), b(8), MPI.BOR)
    world.Gather(b(8), b(24), root=1)
    world.Allgather(b(8), b(24))
    world.Scatter(b(24), b(8), root=1)
    world.Alltoall(b(24), b(24))
    world.Reduce_scatter_block(b(24), b(8), MPI.BOR)
    world.Gatherv(b(own), [b(7), counts], root=1)
    world.Allgatherv(b(own), [b(7), counts])
    world.Allgatherv(b(10 * own), [b(70), [10, 20, 40]])
    world.Scatterv([b(7), counts], b(own), root=1)
    world.Reduce_scatter(b(7), b(own), counts, MPI.BOR)
    side = world.Split(world.rank > 0)
    bridge = side.Create_intercomm(0, world, 0 if world.rank else 1)
    bridge.Bcast(b(8), root=0 if world.rank else MPI.ROOT)
    bridge.Allreduce(b(8), b(8), MPI.BOR)
    bridge.Allgather(b(8), b(8 * bridge.remote_size))
"""


def exported(folder):
    """The remarks, and each rank's `(operation, communicator, sent, received)`."""
    remarks = write_otf2(open_run(folder), folder / "otf2")
    tool = need_program("otf2-print", "otf2-tools")
    calls = {}
    printed = run(tool, "-Werror", folder / "otf2" / "traces.otf2").stdout
    for rank, operation, communicator, *sizes in _END.findall(printed):
        calls.setdefault(int(rank), []).append((operation, communicator, *map(int, sizes)))
    return remarks, [calls[rank] for rank in sorted(calls)]


@pytest.mark.multirank
def test_every_collective_of_a_real_run(tmp_path):
    run(*mpirun(3), *PYXPHI, "record", "-o", tmp_path / "run", write_script(tmp_path, PROGRAM))
    remarks, ranks = exported(tmp_path / "run")
    assert [(calls[0][0], [call[2:] for call in calls]) for calls in zip(*ranks, strict=True)] == [
        ("ALLTOALLV", [(5, 5)] * 3),
        ("BARRIER", [(0, 0)] * 3),
        ("BCAST", [(0, 8), (8, 0), (0, 8)]),
        ("REDUCE", [(8, 0), (8, 8), (8, 0)]),
        ("ALLREDUCE", [(8, 8)] * 3),
        ("SCAN", [(8, 8)] * 3),
        ("EXSCAN", [(8, 0), (8, 8), (8, 8)]),
        ("GATHER", [(8, 0), (8, 24), (8, 0)]),
        ("ALLGATHER", [(8, 24)] * 3),
        ("SCATTER", [(0, 8), (24, 8), (0, 8)]),
        ("ALLTOALL", [(24, 24)] * 3),
        ("REDUCE_SCATTER_BLOCK", [(24, 8)] * 3),
        ("GATHERV", [(1, 0), (2, 7), (4, 0)]),
        ("ALLGATHERV", [(1, 7), (2, 7), (4, 7)]),
        ("ALLGATHERV", [(10, 70), (20, 70), (40, 70)]),
        ("SCATTERV", [(0, 1), (7, 2), (0, 4)]),
        ("REDUCE_SCATTER", [(7, 0)] * 3),
        ("BCAST", [(0, 0), (0, 8), (0, 8)]),
        ("ALLREDUCE", [(8, 8)] * 3),
        ("ALLGATHER", [(8, 0)] * 3),
    ]
    assert remarks[-1].endswith("reads 0 in: MPI_Allgather, MPI_Bcast, MPI_Reduce_scatter")
    for calls in ranks:
        names = [re.sub(r" \d+", "", call[1]) for call in calls]
        world, other = "MPI_COMM_WORLD", "communicator"
        assert names == ["MPI_COMM_SELF", other, *[world] * 15, *[other] * 3]


def test_no_sum_is_made_up_when_a_rank_is_lost(tmp_path):
    programs = [[mpi_logs.collective(0, 1, "MPI_Allgatherv", bytes=size)] for size in (1, 2, 4)]
    mpi_logs.write_programs(tmp_path, programs, 1)
    log_path(tmp_path, 2).unlink()
    remarks, ranks = exported(tmp_path)
    assert ranks == [[("ALLGATHERV", "MPI_COMM_WORLD", size, 0)] for size in (1, 2)]
    assert remarks[-1].endswith("reads 0 in: MPI_Allgatherv")
