"""The screen of `pyxphi top` for a large job."""

import os
import shutil
from pathlib import Path

import pytest
from rich.text import Text

from pyxphi.analysis.figure import Quality, Unavailable, Value
from pyxphi.analysis.live.job_watch import Job, Node
from pyxphi.analysis.live.places import Place, State, grouped
from pyxphi.analysis.live.profile import Profile
from pyxphi.analysis.mpi.open_calls import OpenCall
from pyxphi.report.live import live_document, rank_ranges
from pyxphi.report.renderers import terminal


def large_job(still_s=300.0):
    def place(rank):
        if rank == 777:
            return Place(True, "output", still_s, None, still_s)
        return Place(True, f"step{rank % 40}", still_s, OpenCall("MPI_Allreduce", 0), still_s)

    nodes = [
        Node(f"nid{n:03}", Value(300 if n == 99 else 900), Value(5e6), 0.1) for n in range(128)
    ]
    nodes[50] = Node("nid050", Unavailable("it is silent"), Value(4e6, Quality.PARTIAL), 60)
    return Job(
        folder=Path("runs/a"),
        size=1024,
        states={State.RUNNING: 1024},
        elapsed_s=36_000,
        age_s=60,
        still_s=still_s,
        groups=grouped((rank, State.RUNNING, [place(rank)]) for rank in range(1024)),
        nodes=nodes,
        power_w=nodes[50].power_w,
        energy_j=Value(6.39e8, Quality.PARTIAL),
        lacks=[],
        regions=Profile({f"step{n}": Value(1 / 40) for n in range(40)}, 60, 1024),
        functions=None,
        untraced=None,
        dropped_rows=0,
        problems=[],
    )


@pytest.mark.parametrize(("columns", "lines"), [(80, 24), (50, 20), (200, 60)])
def test_a_thousand_ranks_fit_and_the_odd_one_shows(monkeypatch, columns, lines):
    monkeypatch.setattr(terminal, "_is_terminal", lambda: True)
    monkeypatch.setattr(shutil, "get_terminal_size", lambda: os.terminal_size((columns, lines)))
    monkeypatch.setenv("TERM", "xterm")
    shown = Text.from_ansi(terminal.text_of(live_document(large_job()))).plain.splitlines()
    assert len(shown) < lines
    assert max(map(len, shown)) <= columns
    text = " ".join(" ".join(shown).split())
    assert "Hang? No rank has moved for 0:05:00, and 1,023 wait in MPI." in text
    assert "still for 777 output -" in text
    assert "more places" in text
    assert "639,000,000 J (partial)" in text
    if lines >= 24:
        assert "nid050 n/a 4,000,000 (partial) 60.0 s nid099 300.0" in text


def test_a_job_that_moves_is_no_hang():
    assert live_document(large_job(still_s=4.0)).caveats == []


def test_rank_ranges():
    assert rank_ranges([*range(777), *range(778, 1024)]) == "0-776,778-1023"
    assert rank_ranges(range(0, 1024, 2)) == "0,2,4,6,8,10,… (512)"
