"""Programs that use MPI in every way, and in none."""

import pytest

import pyxphi
from tests.support.launch import PYTHON, PYXPHI, is_open_mpi, mpirun, run, write_script

pytestmark = pytest.mark.multirank

WORK = "with pyxphi.region('work'): pass"
PROGRAMS = {
    "never starts MPI": ("wall clock", f"import pyxphi\n{WORK}"),
    "starts it by importing": ("one clock", f"from mpi4py import MPI\nimport pyxphi\n{WORK}"),
    "starts and ends it itself": (
        "one clock",
        "import mpi4py, pyxphi\nmpi4py.rc(initialize=False, finalize=False)\n"
        "from mpi4py import MPI\nassert not MPI.Is_initialized()\nMPI.Init()\n"
        f"MPI.COMM_WORLD.Barrier()\nMPI.Finalize()\n{WORK}",
    ),
    "ends it early on one rank": (
        "one clock",
        "from mpi4py import MPI\nimport pyxphi\n"
        f"if MPI.COMM_WORLD.rank == 1: MPI.Finalize()\n{WORK}",
    ),
}


def record(tmp_path, source, *, ranks=2, status=0, flags=("-o", "run")):
    script = write_script(tmp_path, source)
    return run(*mpirun(ranks), *PYXPHI, "record", *flags, script, cwd=tmp_path, status=status)


@pytest.mark.parametrize("way", PROGRAMS)
def test_each_rank_gets_a_whole_log_in_one_new_folder(tmp_path, way):
    alignment, source = PROGRAMS[way]
    done = record(tmp_path, source, ranks=3, flags=())
    assert "warning" not in done.stderr
    (folder,) = (tmp_path / "pyxphi-runs").iterdir()
    assert sorted(path.name for path in folder.iterdir()) == [f"rank-0000{n}.h5" for n in range(3)]
    summary = pyxphi.load(folder).summary()
    assert (summary["complete"], summary["regions"]["work"]["calls"]) == (True, 3)
    assert summary["alignment"]["method"] == alignment
    assert len(summary["energy"]["sensors"]) == 1


def test_record_is_collective_and_can_be_repeated(tmp_path):
    source = """
        from mpi4py import MPI
        import pyxphi

        for calls in (1, 2):
            with pyxphi.record(idle_before_s=0.05, idle_after_s=0.05) as recording:
                for _ in range(calls):
                    with pyxphi.region("work"):
                        MPI.COMM_WORLD.Barrier()
            log = pyxphi.load(recording.folder)
            assert log.complete and log.profile().calls["work"] == 2 * calls
        try:
            pyxphi.record(recording.folder).__enter__()
        except pyxphi.InputError:
            print("refused\\n", end="")
    """
    done = run(*mpirun(2), PYTHON, write_script(tmp_path, source), cwd=tmp_path)
    assert done.stdout.count("refused") == 2
    assert len(list((tmp_path / "pyxphi-runs").iterdir())) == 2


@pytest.mark.parametrize("under_record", [True, False])
def test_mpi4py_futures(tmp_path, under_record):
    source = """
        import pyxphi
        from mpi4py.futures import MPIPoolExecutor

        @pyxphi.region
        def square(x):
            return x * x

        if __name__ == "__main__":
            with pyxphi.record("run"), pyxphi.region("map"), MPIPoolExecutor() as pool:
                assert list(pool.map(square, range(6))) == [0, 1, 4, 9, 16, 25]
    """
    start = (*PYXPHI, "record", "-o", "run") if under_record else (PYTHON,)
    run(*mpirun(3), *start, "-m", "mpi4py.futures", write_script(tmp_path, source), cwd=tmp_path)
    log = pyxphi.load(tmp_path / "run")
    assert log.complete
    assert log.profile().calls.to_dict() == (
        {"map": 1, "square": 6} if under_record else {"map": 1}
    )


def test_the_exit_status_is_passed_on(tmp_path):
    record(tmp_path, "from mpi4py import MPI\nraise SystemExit(5)", status=5)
    assert any("exit with 5" in caveat for caveat in pyxphi.load(tmp_path / "run").caveats)


FAIL_ON_RANK_1 = """
    from mpi4py import MPI
    import os, signal, pyxphi

    with pyxphi.record("run"), pyxphi.region("outer"):
        with pyxphi.region("done"):
            pass
        MPI.COMM_WORLD.Barrier()
        if MPI.COMM_WORLD.rank == 1:
            {}
        MPI.COMM_WORLD.recv()
"""


@pytest.mark.parametrize(
    ("start", "failure"),
    [
        ((*PYXPHI, "record", "-o", "run"), "raise ValueError('only here')"),
        ((PYTHON,), "raise ValueError('only here')"),
        ((PYTHON,), "MPI.COMM_WORLD.Abort(3)"),
        ((PYTHON,), "os.kill(os.getpid(), signal.SIGTERM)"),
    ],
)
def test_one_ranks_failure_ends_the_job_and_loses_nothing(tmp_path, start, failure):
    script = write_script(tmp_path, FAIL_ON_RANK_1.format(failure))
    done = run(*mpirun(2), *start, script, cwd=tmp_path, status=None)
    assert done.returncode != 0
    assert ("ValueError: only here" in done.stderr) == failure.startswith("raise")
    log = pyxphi.load(tmp_path / "run")
    events = log.events()
    assert not log.complete
    assert events[~events.open & (events.region == "done")]["rank"].tolist() == [0, 1]
    assert events[events["rank"] == 0].open.tolist() == [True, False]


@pytest.mark.parametrize("others_do", ["from mpi4py import MPI", "time.sleep(600)"])
def test_an_exception_before_mpi_starts_ends_the_job(tmp_path, others_do):
    source = f"""
        import os, time
        if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
            raise ValueError("early")
        {others_do}
    """
    done = record(tmp_path, source, status=None)
    assert done.returncode != 0
    assert "ValueError: early" in done.stderr


def test_an_exception_that_one_rank_handles_hangs_nobody(tmp_path):
    source = """
        from mpi4py import MPI
        import contextlib, pyxphi

        with contextlib.suppress(ValueError), pyxphi.record("run"):
            if MPI.COMM_WORLD.rank == 1:
                raise ValueError
        assert MPI.COMM_WORLD.allreduce(1) == 4
    """
    run(*mpirun(4), PYTHON, write_script(tmp_path, source), cwd=tmp_path)
    assert pyxphi.load(tmp_path / "run").complete


def test_a_folder_in_use_is_refused_once_and_by_every_rank(tmp_path):
    record(tmp_path, "print('first')")
    (tmp_path / "run" / "rank-00001.h5").unlink()
    refused = record(tmp_path, "print('second')", ranks=3, status=2)
    assert refused.stdout == ""
    assert refused.stderr.count("already holds a run") == 1
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["rank-00000.h5"]


def test_worlds_of_one_rank_are_diagnosed_and_share_no_file(tmp_path):
    # Without these variables each process starts MPI on its own, as under a foreign launcher.
    source = """
        import os
        for name in list(os.environ):
            if name.startswith(("PMIX_", "OMPI_MCA_")) or name in ("PMI_FD", "PMI_PORT"):
                del os.environ[name]
        from mpi4py import MPI
        assert MPI.COMM_WORLD.size == 1
    """
    done = record(tmp_path, source, status=None if is_open_mpi() else 0)
    assert done.stderr.count("each is an MPI world of one rank") == 1
    log = pyxphi.load(tmp_path / "run")
    assert (log.ranks, log.complete) == (2, True)
    assert any("Wrong launcher" in caveat for caveat in log.caveats)
