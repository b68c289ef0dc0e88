"""A real deadlock, seen while it lasts and after the job was ended."""

import re
import time

import pytest

import pyxphi
from tests.support.launch import PYXPHI, mpirun, run, started, write_script
from tests.support.native import MPIS, compile_c, launcher

DEADLOCK = r"""
    #include <mpi.h>
    #include <stdio.h>
    int main(void) {
        int rank, value;
        MPI_Init(NULL, NULL);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) puts("stuck"), fflush(stdout);
        if (rank == 0) MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        return MPI_Finalize();
    }
"""


def hang_in(folder):
    (found,) = (it for it in pyxphi.load(folder).summary()["findings"] if it["code"] == "hang")
    return found


@pytest.mark.parametrize("mpi", MPIS)
def test_each_ranks_call_is_named(tmp_path, mpi):
    program, folder = compile_c(tmp_path, DEADLOCK, mpi=mpi), tmp_path / "run"
    with started(*launcher(mpi, 2), *PYXPHI, "record", "-o", folder, program) as job:
        assert job.stdout.readline() == "stuck\n"
        time.sleep(2)
        running = hang_in(folder)
    for finding in (running, hang_in(folder)):
        assert finding["time_s"] > 1.5
        calls = re.findall(r"rank (\d) for \S+ s in (\w+)", finding["text"])
        assert calls == [("0", "MPI_Recv"), ("1", "MPI_Allreduce")]


@pytest.mark.multirank
def test_waiting_for_a_rank_that_has_failed_is_no_hang(tmp_path):
    source = """
        import time
        from mpi4py import MPI
        from pyxphi.recording import finishing
        convert = finishing.convert
        finishing.convert = lambda *arguments: (time.sleep(2), convert(*arguments))
        MPI.COMM_WORLD.Barrier()
        1 / (1 - MPI.COMM_WORLD.rank)
        MPI.COMM_WORLD.Barrier()
    """
    script, folder = write_script(tmp_path, source), tmp_path / "run"
    run(*mpirun(2), *PYXPHI, "record", "-o", folder, script, status=None)
    summary = pyxphi.load(folder).summary()
    assert any("ZeroDivisionError" in caveat for caveat in summary["caveats"])
    assert "hang" not in [finding["code"] for finding in summary["findings"]]
