"""These run inside mpirun, on every rank."""

import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.recording.job.world import World

pytestmark = pytest.mark.mpi


@pytest.fixture
def world():
    from mpi4py import MPI

    world = World(MPI)
    yield world
    world.meet_and_free()


def test_the_lowest_ranks_message_wins(world):
    assert world.first_message(None) is None
    assert world.first_message(f"from {world.rank}" if world.rank else None) == "from 1"


def test_every_rank_can_read_the_whole_run_right_after_it(world, mpi_tmp_path):
    with pyxphi.record(mpi_tmp_path / "run"):
        for _ in range(world.rank + 1):
            with pyxphi.region("work"):
                pass
    assert [bool(rank.log.tables("power/")) for rank in open_run(mpi_tmp_path / "run").ranks] == [
        rank == 0 for rank in range(world.size)
    ]
    by_rank = pyxphi.load(mpi_tmp_path / "run").profile(by_rank=True)
    assert by_rank.calls.tolist() == list(range(1, world.size + 1))
