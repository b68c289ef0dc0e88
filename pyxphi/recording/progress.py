"""Tells the user how far the slow end of a recording is, and then where the run is."""

import contextlib
import os
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from pyxphi._process import SideThread
from pyxphi.log.folder import journal_path, log_path, partial_path
from pyxphi.log.journal_format import CHUNKS_FILE
from pyxphi.notices import say

QUIET_S = 2.0  # An end that is over by then says nothing.
_LONGEST_GAP_S = 60.0
# The user's shell is still there, wherever the program has gone since.
_FIRST_WORKING_FOLDER = os.environ.get("PWD", "")


@contextlib.contextmanager
def reporting_progress(folder: Path, rank: int) -> Iterator[None]:
    """Prints a line now and then while the block runs, at gaps that double.

    They are whole lines, since a launcher's output is no terminal. The thread is a native one,
    because Python starts none of its own while it exits.
    """
    began_s, is_over = time.monotonic(), False

    def turn() -> tuple[list[int], float] | None:
        if is_over:
            return None
        elapsed_s = time.monotonic() - began_s
        if elapsed_s >= QUIET_S and not _is_left_to_another(folder, rank):
            say(
                f"{elapsed_s:.0f} s into ending the recording, rank {rank} is {_work(folder, rank)}"
            )
        return [], min(max(elapsed_s, QUIET_S), _LONGEST_GAP_S)

    thread = None
    with contextlib.suppress(OSError):  # The log matters more than its progress.
        thread = SideThread("pyxphi-progress", turn)
    try:
        yield
    finally:
        is_over = True
        if thread:
            thread.wake()
            thread.join(_LONGEST_GAP_S)


def say_where_the_run_is(folder: Path) -> None:
    is_nearby = _FIRST_WORKING_FOLDER and Path(_FIRST_WORKING_FOLDER) in folder.parents
    shown = shlex.quote(str(folder.relative_to(_FIRST_WORKING_FOLDER) if is_nearby else folder))
    say(f"the run is in {shown}; to read it, type: pyxphi report {shown}")


def _is_left_to_another(folder: Path, rank: int) -> bool:
    """Of neighbours that are all slow only the first speaks, and not a thousand ranks."""
    return rank > 0 and _size_mb(journal_path(folder, rank - 1) / CHUNKS_FILE) is not None


def _work(folder: Path, rank: int) -> str:
    """Tells the stage from the files, which also works when another process converts."""
    compressed_mb = _size_mb(journal_path(folder, rank) / CHUNKS_FILE) or 0
    written_mb = _size_mb(partial_path(log_path(folder, rank)))
    if written_mb is None:
        return f"compressing its rows and naming its samples: {compressed_mb:,.0f} MB so far"
    return f"writing its log: {written_mb:,.0f} of about {max(compressed_mb, written_mb):,.0f} MB"


def _size_mb(path: Path) -> float | None:
    try:
        return path.stat().st_size / 1e6
    except OSError:
        return None
