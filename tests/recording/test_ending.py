"""What a recording loads and says at its end."""

import os
import re
import shlex
import time

import h5py
import pytest

from pyxphi.log.folder import journal_path, log_path, partial_path
from pyxphi.recording import progress
from tests.support.launch import PYTHON, PYXPHI, mpirun, run, write_script

MARKED = "import pyxphi\nwith pyxphi.region('work'): pass\n"
# This handler is older than pyxphi's, and so runs after it.
RECORD_AND_TELL = """
import atexit, sys
atexit.register(lambda: print(*sorted(sys.modules)))
from pyxphi.cli import main
sys.exit(main(sys.argv[1:]))
"""


def has_whole_log(folder):
    with h5py.File(log_path(folder, 0)) as log:
        return log.attrs["complete"] and not journal_path(folder, 0).exists()


@pytest.mark.parametrize("words", [["program.py"], ["true"]])
def test_the_last_line_is_a_command_that_reads_the_run(tmp_path, words):
    write_script(tmp_path, "import os\nos.chdir('/')")
    here = {"cwd": tmp_path, "env": {"PWD": tmp_path}}
    said = run(*PYXPHI, "record", "-o", "runs/it's a", *words, **here).whole_stderr
    command = shlex.split(said.splitlines()[-1].partition("type: ")[2])
    assert command == ["pyxphi", "report", "runs/it's a"]
    assert "1 rank" in run(*PYXPHI, *command[1:], **here).stdout


@pytest.mark.multirank
@pytest.mark.parametrize(
    "ending", ["pass", "1 / (1 - MPI.COMM_WORLD.rank); MPI.COMM_WORLD.Barrier()"]
)
def test_a_job_names_its_run_once_even_if_a_rank_ends_it(tmp_path, ending):
    script = write_script(tmp_path, f"from mpi4py import MPI\n{ending}")
    folder = tmp_path / "run"
    said = run(*mpirun(2), *PYXPHI, "record", "-o", folder, script, status=None).whole_stderr
    assert said.count(f"pyxphi report {folder}\n") == 1


def test_a_block_prints_nothing(tmp_path):
    source = f"import pyxphi\nwith pyxphi.record({str(tmp_path / 'run')!r}): pass"
    assert "pyxphi report" not in run(PYTHON, "-c", source).whole_stderr


def test_a_slow_end_is_reported_while_python_exits(tmp_path):
    source = """
    import time
    from pyxphi.recording import finishing, progress
    progress.QUIET_S, convert = 0.05, finishing.convert
    finishing.convert = lambda *arguments: (time.sleep(0.5), convert(*arguments))
    """
    script = write_script(tmp_path, source)
    *earlier, last = run(
        *PYXPHI, "record", "-o", tmp_path / "run", script
    ).whole_stderr.splitlines()
    assert re.match(r"pyxphi: \d+ s into ending the recording, rank 0 is compressing", earlier[0])
    assert "the run is in" in last


def progress_of(folder, rank, capfd):
    with progress.reporting_progress(folder, rank):
        time.sleep(0.3)
    return capfd.readouterr().err


def test_only_the_first_of_slow_neighbours_says_how_much_is_written(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(progress, "QUIET_S", 0.01)
    for rank in (1, 2):
        journal_path(tmp_path, rank).mkdir()
        (journal_path(tmp_path, rank) / "chunks").touch()
        os.truncate(journal_path(tmp_path, rank) / "chunks", 900_000_000)
    partial_path(log_path(tmp_path, 1)).write_bytes(bytes(2_000_000))
    assert "rank 1 is writing its log: 2 of about 900 MB\n" in progress_of(tmp_path, 1, capfd)
    assert progress_of(tmp_path, 2, capfd) == ""


@pytest.mark.parametrize(
    ("source", "converts_itself"),
    [
        ("", True),
        ("import numpy", True),
        ("import sys\nsys.path.clear()", True),
        ("import h5py", False),
        ("import sys\nsys.modules['numpy'] = None", False),
        (
            "from threading import *\nThread(target=Event().wait, daemon=True).start()",
            False,
        ),
    ],
)
def test_a_second_interpreter_converts_only_where_it_must(tmp_path, source, converts_itself):
    script, folder = write_script(tmp_path, MARKED + source), tmp_path / "run"
    result = run(PYTHON, "-c", RECORD_AND_TELL, "record", "-o", folder, script)
    assert result.stderr == ""
    assert has_whole_log(folder)
    loaded = set(result.stdout.split())
    assert ("pyxphi.log.writer" in loaded) == converts_itself
    assert not loaded & {"importlib.metadata", "pandas", "scipy", "rich", "mpi4py.MPI"}


def test_converting_opens_a_journal_a_few_times_however_long_it_is(tmp_path):
    source = """
    import sys, pyxphi
    for _ in range(1_000_000):
        with pyxphi.region("work"): pass
    sys.addaudithook(lambda event, details: event == "open" and print(details[0]))
    """
    opened = run(*PYXPHI, "record", "-o", tmp_path / "run", write_script(tmp_path, source)).stdout
    assert 1 <= opened.count("journal/chunks\n") <= 2
    assert 1 <= opened.count("journal/rings\n") <= 3
