"""`pyxphi top`."""

import argparse
import contextlib
import time
from pathlib import Path

from pyxphi.analysis.live.job_watch import Job, JobWatch
from pyxphi.cli.progress import showing_progress
from pyxphi.cli.screen import Screen, full_screen, is_interactive
from pyxphi.errors import InputError, LogError
from pyxphi.log.folder import present_ranks
from pyxphi.log.liveness import THREE_HEARTBEATS_S
from pyxphi.profiler.annotation import running_function_names
from pyxphi.report.blocks import Document
from pyxphi.report.live import live_document
from pyxphi.report.renderers import terminal

_REFRESH_S, _RETRY_S = 2.0, 0.5
_MOST_RETRIES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="the job's folder")
    parser.add_argument(
        "--once", action="store_true", help="print one screen and exit, as in a pipe"
    )


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.folder
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the one that the job records into")
    watch = JobWatch(folder, running_function_names)
    if arguments.once or not is_interactive():
        job = _look_once(watch, folder)
    else:
        with full_screen() as screen:
            job = _follow(watch, screen, folder)
    if job:
        terminal.print_document(live_document(job))
    return 0


def _note_heartbeats(watch: JobWatch) -> None:
    """Looks and waits, so that the next look tells whose heartbeat advances."""
    watch.look()
    time.sleep(THREE_HEARTBEATS_S)


def _await_a_readable_rank(watch: JobWatch) -> None:
    """Gives a job that has only just begun the time to make its journals."""
    for _ in range(_MOST_RETRIES):
        with contextlib.suppress(LogError):
            _note_heartbeats(watch)
            return
        time.sleep(_RETRY_S)
    _note_heartbeats(watch)


def _look_once(watch: JobWatch, folder: Path) -> Job | None:
    present_ranks(folder)  # A folder without any is an error at once.
    with showing_progress() as now:
        now("reading the ranks")
        _await_a_readable_rank(watch)
        watch.look()
        now("adding up the joules so far")
        due_s = time.monotonic() + _REFRESH_S
        for _ in watch.backlog():
            if time.monotonic() > due_s:  # so that the screen is not old by the time it is printed
                due_s = _refreshed(watch)[1]
        for _ in watch.backlog():  # what those looks have added to it
            pass
        return watch.job()


def _refreshed(watch: JobWatch) -> tuple[Job | None, float]:
    """Returns the job now, and when to look again. Slow files get as long a rest as they took."""
    start_s = time.monotonic()
    watch.look()
    job, end_s = watch.job(), time.monotonic()
    return job, max(start_s + _REFRESH_S, 2 * end_s - start_s)


def _follow(watch: JobWatch, screen: Screen, folder: Path) -> Job | None:
    """Shows the job until it ends or the user quits, and returns it as it was last seen."""
    job = None
    screen.show(Document(f"Reading {folder}", "", [], []))
    while True:
        try:
            if job is None:
                _note_heartbeats(watch)
            job, due_s = _refreshed(watch)
        except LogError as error:
            job, due_s = None, time.monotonic() + _RETRY_S
            screen.show(Document("Waiting for the job; q quits", "", [str(error)], []))
        has_worked = False
        for _ in watch.backlog():
            has_worked = True
            if time.monotonic() > due_s or screen.wants_to_quit(0):
                break
        else:
            job = watch.job() if has_worked else job
            if job and job.has_ended:
                return job
        if job:
            screen.show(live_document(job))
        if screen.wants_to_quit(due_s - time.monotonic()):
            return job
