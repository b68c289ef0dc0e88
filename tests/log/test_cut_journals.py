"""Journals whose files were cut short, or copied one by one while the job ran."""

import itertools
import os
import shutil
import signal
import tarfile

import pytest

import pyxphi
from pyxphi.cli import main
from pyxphi.log.journal_format import RING_HEADER
from pyxphi.log.journal_notes import JournalNotes
from tests.log.test_released_formats import ARCHIVE
from tests.support.launch import PYXPHI, run, started, write_script
from tests.support.power import wait_until

STEPS = 150_000
PROGRAM = """
    import itertools, os, sys, time, pyxphi
    with pyxphi.region("outer"):
        for step in range(int(sys.argv[1])):
            with pyxphi.region(f"step {step // 50_000}"):
                if step % 5000 == 0:
                    time.sleep(0.02)
        time.sleep(0.4)
        os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    script = write_script(folder, PROGRAM)
    run(*PYXPHI, "record", "-o", folder / "run", script, STEPS, status=-signal.SIGKILL)
    return folder / "run"


def steps_and_dropped(folder):
    """The same as it is and once it has been recovered."""
    found = []
    for _ in range(2):
        summary = pyxphi.load(folder).summary()
        calls = sum(each["calls"] for name, each in summary["regions"].items() if name != "outer")
        found.append((calls, summary["dropped_events"], " ".join(summary["caveats"])))
        assert main(["recover", str(folder)]) == 0
    assert found[0] == found[1]
    return found[0]


def cut(run_folder, name, by_bytes):
    path = run_folder / "rank-00000.journal" / name
    os.truncate(path, max(path.stat().st_size - by_bytes, 0))


@pytest.mark.parametrize("by_bytes", [100, 100_000, 10**9])
def test_chunks_that_are_cut_short_lose_only_their_rows(killed, tmp_path, by_bytes):
    cut(shutil.copytree(killed, tmp_path / "run"), "chunks", by_bytes)
    calls, dropped, caveats = steps_and_dropped(tmp_path / "run")
    assert calls + dropped == STEPS
    assert dropped == 32_768 if by_bytes == 100 else 0 < dropped < STEPS
    assert "cut short" in caveats


@pytest.mark.parametrize("by_bytes", [1, 60, 2000])
def test_notes_that_are_cut_short_are_made_whole_from_their_ring(killed, tmp_path, by_bytes):
    cut(shutil.copytree(killed, tmp_path / "run"), "notes", by_bytes)
    assert pyxphi.load(tmp_path / "run").profile().calls["step 2"] == 50_000
    assert steps_and_dropped(tmp_path / "run")[:2] == (STEPS, 0)


def test_rings_whose_notes_were_copied_before_their_last_rows(killed, tmp_path):
    journal = shutil.copytree(killed, tmp_path / "run") / "rank-00000.journal"
    earlier_bytes = (journal / "notes").read_bytes().rindex(b'["path"')
    os.truncate(journal / "notes", earlier_bytes)
    with (journal / "rings").open("r+b") as rings:
        rings.seek(JournalNotes(journal).header["notes_ring"][0])
        rings.write(RING_HEADER.pack(earlier_bytes, earlier_bytes, 0, 0, 0))
    assert pyxphi.load(tmp_path / "run").profile().calls["(name lost)"] == 50_000
    calls, dropped, caveats = steps_and_dropped(tmp_path / "run")
    assert (calls, dropped) == (STEPS, 0)
    assert "copied while the job ran" in caveats


@pytest.mark.parametrize("by_bytes", [2_000_000, 5_000_000, 10**9])
def test_rings_that_are_cut_short_leave_the_chunks(killed, tmp_path, by_bytes):
    cut(shutil.copytree(killed, tmp_path / "run"), "rings", by_bytes)
    calls, _, caveats = steps_and_dropped(tmp_path / "run")
    assert calls >= STEPS // 32_768 * 32_768
    assert "cut short" in caveats


def test_a_released_journal_without_its_last_notes(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    notes = tmp_path / "killed/rank-00000.journal/notes"
    text = notes.read_bytes()
    notes.write_bytes(text[: text.rindex(b'["path"') + 10])
    summary = pyxphi.load(tmp_path / "killed").summary()
    assert sum(region["calls"] for region in summary["regions"].values()) == 32
    assert "cut short" in " ".join(summary["caveats"])


def test_a_running_job_copied_file_by_file_in_any_order(tmp_path):
    script, journal = write_script(tmp_path, PROGRAM), tmp_path / "run/rank-00000.journal"
    orders = list(itertools.permutations(["chunks", "notes", "rings"]))
    with started(*PYXPHI, "record", "-o", tmp_path / "run", script, 10**9):
        for turn in range(3):
            size = (journal / "chunks").stat().st_size if turn else 0
            wait_until(
                lambda size=size: (
                    journal.exists()
                    and sum(it.stat().st_size for it in journal.glob("chunks")) > size + 100_000
                )
            )
            for order in orders:
                (copy := tmp_path / "".join(order) / journal.name).mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copy(journal / order[turn], copy)
    for order in orders:
        shutil.copy(journal.with_suffix(".h5"), tmp_path / "".join(order))
        assert steps_and_dropped(tmp_path / "".join(order))[0] > 30_000, order
        assert pyxphi.load(tmp_path / "".join(order)).profile().open_calls["outer"] == 1
