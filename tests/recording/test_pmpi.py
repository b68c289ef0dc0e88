import pytest

from pyxphi.analysis.logs import open_run
from tests.support.launch import PYTHON, PYXPHI, mpirun, run, write_script


def test_loading_imports_neither_mpi_nor_numpy():
    source = """
import sys
from pyxphi.recording.job import pmpi
print([name for name in ("mpi4py.MPI", "numpy") if name in sys.modules], pmpi.status())
"""
    assert run(PYTHON, "-c", source).stdout == "[] None\n"


@pytest.mark.multirank
@pytest.mark.parametrize("end", ["", "MPI.Finalize()"])
@pytest.mark.parametrize(
    "start",
    ["from mpi4py import MPI", "import mpi4py; mpi4py.rc(initialize=False, finalize=True); "
     "from mpi4py import MPI; MPI.Init()"],
)  # fmt: skip
def test_clocks_are_compared_once_at_each_end_however_mpi_starts_and_ends(tmp_path, start, end):
    script = write_script(tmp_path, f"{start}\n{end}")
    run(*mpirun(2), *PYXPHI, "record", "-o", tmp_path / "run", script)
    for rank in open_run(tmp_path / "run").ranks:
        assert rank.log.length("clock/offsets") == 2
        assert rank.log.attrs()["mpi_rank"] == rank.number
