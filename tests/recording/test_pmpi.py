import pytest

from tests.support.launch import PYTHON, mpirun, run, write_script

PRELUDE = """
    import os, sys
    from pyxphi.recording import pmpi

    def say(text):
        os.write(1, f"{text}\\n".encode())

    def after_init():
        from mpi4py import MPI
        say(f"after_init {MPI.COMM_WORLD.allreduce(1)}")

    def before_finalize():
        from mpi4py import MPI
        say(f"before_finalize {MPI.COMM_WORLD.allreduce(1)}")

    pmpi.set_hooks(after_init, before_finalize)
"""


def lines_of(folder, source):
    result = run(*mpirun(2), PYTHON, write_script(folder, PRELUDE + source))
    return sorted(result.stdout.splitlines())


def test_loading_imports_neither_mpi_nor_numpy(tmp_path):
    source = """
    pmpi.load()  # a second time: importing pyxphi was the first
    say([name for name in ("mpi4py.MPI", "numpy") if name in sys.modules])
    say(pmpi.status())
    """
    assert run(PYTHON, write_script(tmp_path, PRELUDE + source)).stdout == "[]\nNone\n"


@pytest.mark.multirank
@pytest.mark.parametrize(
    "start",
    ["from mpi4py import MPI", "import mpi4py; mpi4py.rc.initialize = False; "
     "from mpi4py import MPI; MPI.Init()"],
)  # fmt: skip
def test_hooks_can_use_mpi(tmp_path, start):
    source = f"""
    {start}
    MPI.Finalize()
    assert pmpi.status() is None
    """
    assert lines_of(tmp_path, source) == ["after_init 2"] * 2 + ["before_finalize 2"] * 2


@pytest.mark.multirank
def test_no_hook_runs_once_the_interpreter_has_gone(tmp_path):
    source = """
    from mpi4py import MPI
    """
    assert lines_of(tmp_path, source) == ["after_init 2"] * 2
