"""`python -m pyxphi.run` as a user starts it."""

import re
import shlex

import h5py
import pytest

from pyxphi.cli.comd import _print_summary
from tests.support.comd import COMD, crowded, lammps_potential, launcher, parse
from tests.support.launch import PYTHON, report_json, run, write_script

SMALL = ("-x", 6, "-y", 3, "-z", 3, "--device", "host")
TIMERS = "loop timestep position velocity redistribute atomHalo force eamHalo commHalo commReduce"


def comd(folder, *flags, ranks=1, status=0):
    return run(*launcher(ranks), *COMD, *flags, cwd=folder, env=crowded(ranks), status=status)


def messages(result):
    """Open MPI's launcher adds a box of its own text to a failed job."""
    assert "Traceback" not in result.stderr
    return [line for line in result.stderr.splitlines() if line.startswith("pyxphi:")]


@pytest.mark.multirank
def test_the_main_job_prints_its_table_and_leaves_its_logs(tmp_path):
    result = comd(tmp_path, *SMALL, "-e", "-N", 15, "-o", "run", ranks=2)
    lines = result.stdout.splitlines()
    rows = [line for line in lines if re.fullmatch(r"( +-?[\d.]+){8}", line)]
    assert [row.split()[0] for row in rows] == ["0", "10", "20"]
    assert rows[0] == (
        "      0       0.00    -3.461882249517    -3.539438241117     0.077555991600"
        "     600.0000     0.0000          216"
    )
    for expected in ("built-in copper", "2 x 1 x 1 grid", "no atoms lost", "atoms/µs"):
        assert result.stdout.count(expected) == 1, expected
    report = report_json(tmp_path / "run", "--region", "loop")
    calls = {name: region["calls"] for name, region in report["regions"].items()}
    assert set(TIMERS.split()) <= set(calls)
    assert [calls[name] for name in ("loop", "position", "velocity", "force")] == [2, 40, 80, 40]
    assert {name: offload["calls"] for name, offload in report["offloads"].items()} == {
        "eamDensity": 40,
        "eamForce": 40,
    }
    assert report["offloads"]["eamForce"]["devices"] == ["host"]
    with (
        h5py.File(tmp_path / "run/rank-00000.h5") as first,
        h5py.File(tmp_path / "run/rank-00001.h5") as second,
    ):
        assert len(first["events"]) == len(second["events"]) > 0
        assert len(first["power"]) + len(second["power"]) > 0  # either rank may own a sensor


def test_flags_have_the_meanings_of_the_original():
    parameters = parse("--nx 4 -j 2 -N 25 --printRate 7 -l -1")
    assert (parameters.cells, parameters.rank_grid) == ((4, 20, 20), (1, 2, 1))
    assert (parameters.steps, parameters.lattice_a) == (28, None)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-n 0", "-n/--printRate: '0' cannot be used"),
        ("-T -5", "-T/--temp: '-5' cannot be used"),
        ("-T nan", "'nan' cannot be used"),
        ("-l 0", "-l/--lat: '0' cannot be used"),
        ("-x 2.5", "give a whole number"),
        ("-e --lj", "not allowed with"),
        ("--device gpu", "'gpu' is no device"),
        ("--lj -t setfl", "--lj takes no potential file"),
        ("-t setfl", "cannot read the potential file 'pots/Cu01.eam.alloy'"),
        ("-x 2", "7.23 Å along x, under twice the cutoff"),
        ("-x 3000 -y 3000 -z 3000", "too large for memory"),
        ("-x 100 -y 100 -z 100 -l 0.1", "too large for memory"),
        ("--weights 1,2", "--weights lists 2 values"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(tmp_path, flags, cause):
    result = comd(tmp_path, *shlex.split(flags), status=2)
    assert result.stderr.count("\n") == 1
    assert cause in messages(result)[0]
    assert not list(tmp_path.iterdir())


@pytest.mark.multirank
@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("-i 3", 2, "needs 3 ranks, but there are 2"),
        ("-d . -p cut.eam", 2, "'cut.eam', line 4: the tables end after 2 of their 9 values"),
        ("-o used", 2, "used"),
        ("-D 100", 1, r"blew up at step \d+: atom \d+ jumped"),
        ("-N 10 --tolerance 1e-9", 1, "validation failed: by step 10 the total energy had drifted"),
    ],
)
def test_ranks_fail_together(tmp_path, flags, status, cause):
    (tmp_path / "cut.eam").write_text("Cu\n29 63.55 3.615 FCC\n3 1 3 2.5 4.95\n0 -1\n")
    (tmp_path / "used").mkdir()
    (tmp_path / "used/rank-00000.h5").write_text("an earlier run")
    (message,) = messages(comd(tmp_path, *SMALL, *flags.split(), ranks=2, status=status))
    assert re.search(cause, message)
    assert (tmp_path / "used/rank-00000.h5").read_text() == "an earlier run"


@pytest.mark.multirank
def test_a_density_past_the_table_gets_one_warning(tmp_path):
    flags = ["-x", "10", "-y", "5", "-z", "5", "-l", "2.1", "-N", "4", "-n", "1", "-D", "0.5"]
    (message,) = messages(comd(tmp_path, *flags, ranks=2))
    assert "warning: by step 0 a density had passed the end of the embedding table" in message


def test_a_large_job_leaves_the_summary_for_later(tmp_path, capsys):
    _print_summary(tmp_path / "no logs", rank_count=65)
    assert capsys.readouterr() == (f"For the summary: pyxphi report '{tmp_path}/no logs'\n", "")


def test_a_coarse_table_gets_a_warning(tmp_path):
    flags = ("-x", 4, "-y", 4, "-z", 4, "-N", 0, "--element", "Al")
    (message,) = messages(comd(tmp_path, *flags, "-p", lammps_potential("AlCu.eam.alloy")))
    assert "tables are too coarse for this lattice" in message


@pytest.mark.multirank
def test_a_rank_that_runs_out_of_memory_alone_ends_the_job(tmp_path):
    program = """
        import sys
        from comd_driver.atoms import Atoms
        from pyxphi.cli.comd import main
        from pyxphi.recording.job.launcher import launcher_rank

        if launcher_rank() == 1:
            Atoms.add_ghosts = lambda atoms, count: bytearray(1 << 60)
        sys.exit(main())
    """
    script = write_script(tmp_path, program)
    (message,) = messages(run(*launcher(2), PYTHON, script, *SMALL, cwd=tmp_path, status=2))
    assert "rank 1 ran out of memory" in message
