"""`pyxphi top` on real jobs, in a terminal and in a pipe."""

import functools
import re
import shlex
import socket
import time

import pytest

import pyxphi
from pyxphi.cli import main
from pyxphi.profiler import annotation
from tests.support.launch import PYXPHI, mpirun, started, write_script
from tests.support.native import compile_c
from tests.support.needs import PROJECT_ROOT
from tests.support.power import wait_until
from tests.support.synthetic import write_rank
from tests.support.terminals import in_terminal

PAGE = (PROJECT_ROOT / "docs/top.md").read_text()
NAME = "[red]a\x1b]0;title\x07\n"
SHOWN_NAME = r"[red]a\x1b]0;title\x07\n"


def typed(command):
    words = {"mpirun": mpirun(1)[:-2], "pyxphi": PYXPHI}
    return [part for word in shlex.split(command) for part in words.get(word, [word])]


def without_figures(text):
    return " ".join(re.sub(r"\d+\.\d", "#", text).split())


def once(folder, capfd):
    assert main(["top", str(folder), "--once"]) == 0
    return capfd.readouterr().out


@pytest.mark.multirank
def test_the_manuals_deadlock_in_a_terminal(tmp_path, capfd):
    (tmp_path / "docs").symlink_to(PROJECT_ROOT / "docs")
    record, top = map(typed, re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
    (promised,) = re.findall(r"^```text\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    with in_terminal(*top, cwd=tmp_path) as terminal:
        terminal.wait_for("Waiting for the job")
        with started(*record, cwd=tmp_path):
            with in_terminal(*top, cwd=tmp_path) as interrupted:
                interrupted.wait_for("running")
                interrupted.type(b"\x03")
                assert interrupted.wait_for_exit() == 130
                assert interrupted.is_as_it_was
            terminal.wait_for(r"Hang\? [\s\S]*^relax")
            for line in promised.splitlines():
                # The others depend on the machine's name and sensors.
                if re.match(r"runs|!|ranks|\d|The last|re[gls]|output", line):
                    assert without_figures(line) in without_figures(terminal.text)
            assert float(terminal.wait_for(r"power now ([\d.]+) W")[1]) > 0
            terminal.resize(lines=12, columns=44)
            terminal.wait_for(r"^! Hang\?[\s\S]*^2 +output +MPI_Mprobe +[\d.]+ s$")
            terminal.type(b"q")
            assert terminal.wait_for_exit() == 0
            assert terminal.is_as_it_was
    after = once(tmp_path / "runs/stuck", capfd)
    assert re.search(r"^2 +(silent|killed) +output +MPI_Mprobe", after, re.MULTILINE)
    assert not re.search(r"running|Hang|power now \d", after)


def test_a_job_that_finishes_while_it_is_watched_in_a_terminal(tmp_path):
    folder, word = tmp_path / "run", tmp_path / "end"
    source = f"""
        import os, time, pyxphi
        with pyxphi.region({NAME!r}):
            while not os.path.exists({str(word)!r}):
                time.sleep(0.01)
    """
    with (
        started(*PYXPHI, "record", "-o", folder, write_script(tmp_path, source)) as job,
        in_terminal(*PYXPHI, "top", folder, columns=200) as terminal,
    ):
        terminal.wait_for(rf"^0 +{re.escape(SHOWN_NAME)} ")
        word.touch()
        assert job.wait() == 0
        assert terminal.wait_for_exit() == 0
        assert terminal.is_as_it_was
    assert terminal.screen.title == ""
    assert "1 rank on 1 node: 1 finished" in terminal.text
    shown_j = float(re.search(r"^energy ([\d.,]+) J", terminal.text, re.M)[1].replace(",", ""))
    assert shown_j == pytest.approx(pyxphi.load(folder).summary()["energy"]["total_j"], rel=0.02)


def test_a_native_program_shows_its_functions_if_its_file_is_surely_the_same(
    tmp_path, capfd, monkeypatch
):
    source = """
        __attribute__((noinline)) void spin_for_ever(void) { for (volatile int n = 0;; n++) {} }
        int main(void) { spin_for_ever(); }
    """
    program, folder = compile_c(tmp_path, source), tmp_path / "run"
    with started(*PYXPHI, "record", "-o", folder, program, cwd=tmp_path):
        wait_until((folder / "rank-00000.h5").exists)
        monkeypatch.setattr(socket, "gethostname", lambda: "login")
        wait_until(lambda: re.search(r"^spin_for_ever +~\d+", once(folder, capfd), re.MULTILINE))
        started_s = program.stat().st_ctime - 1  # as if it had been built anew since
        monkeypatch.setattr(annotation, "_latest_start_s", lambda log: started_s)
        assert re.search(r"^\(program\) +~\d+", once(folder, capfd), re.MULTILINE)


def test_one_screen_waits_for_a_rank_that_is_making_its_journal(tmp_path, capfd, monkeypatch):
    (tmp_path / "rank-00000.journal").mkdir()
    monkeypatch.setattr(time, "sleep", lambda _: None)
    assert main(["top", str(tmp_path), "--once"]) == 2
    assert "can be read" in capfd.readouterr().err
    write_once = functools.cache(lambda: write_rank(tmp_path, regions=[("solve", 0, 2)]))
    monkeypatch.setattr(time, "sleep", lambda _: write_once())
    assert "1 finished" in once(tmp_path, capfd)


def test_a_pipe_gets_one_screen_without_control_codes(tmp_path, capfd):
    write_rank(tmp_path, regions=[(NAME, 0, 2)], attrs={"/": {"failure": "ValueError"}})
    assert main(["top", str(tmp_path)]) == 0
    printed = capfd.readouterr().out
    assert "\x1b" not in printed
    assert re.search(rf"^{re.escape(SHOWN_NAME)} +100.0$", printed, re.MULTILINE)
    assert "1 failed" in " ".join(printed.split())
    assert "energy n/a" in printed


@pytest.mark.parametrize(
    ("name", "words"),
    [("absent", "cannot read the run folder"), ("", "holds no run"), ("file", "is not a folder")],
)
def test_a_folder_without_a_run_is_an_error_for_one_screen(tmp_path, capfd, name, words):
    (tmp_path / "file").touch()
    assert main(["top", str(tmp_path / name), "--once"]) == 2
    assert words in capfd.readouterr().err


@pytest.mark.multirank
def test_a_threads_region_and_its_call_share_a_row(tmp_path, capfd):
    source = """
        import threading, pyxphi
        from mpi4py import MPI
        def wait():
            with pyxphi.region("worker"):
                MPI.COMM_WORLD.Recv(bytearray(1))
        with pyxphi.region("main"):
            (thread := threading.Thread(target=wait)).start()
            print(flush=True)
            thread.join()
    """
    folder = tmp_path / "run"
    with started(
        *mpirun(1), *PYXPHI, "record", "-o", folder, write_script(tmp_path, source)
    ) as job:
        job.stdout.readline()
        shown = wait_until(lambda: "MPI_Recv" in (text := once(folder, capfd)) and text)
    assert re.findall(r"^0 \(thread\) +(\S+) +(\S+)", shown, re.MULTILINE) == [
        ("worker", "MPI_Recv")
    ]
