"""Opens a rank's journal as near to where it was asked for as the file systems allow."""

import contextlib
import errno
import itertools
import os
import platform
from collections.abc import Iterator
from pathlib import Path

from pyxphi.log.folder import SIDE_PREFIX, has_rank
from pyxphi.log.journal import DISK_WARNING, HostJournal
from pyxphi.notices import warn_once
from pyxphi.recording.job.claims import DEFAULT_PARENT
from pyxphi.recording.job.clocks import trusts_cycle_counter
from pyxphi.recording.job.placement import Placement
from pyxphi.recording.options import Options


def open_journal(placement: Placement, options: Options) -> HostJournal | None:
    """Moves the rings alone if that will do, and else the run. None if nothing can be written."""
    problem = f"cannot write to {DEFAULT_PARENT}"
    if placement.folder:
        try:
            return _in_own_folder(placement.folder, placement, options)
        except OSError as error:
            problem = _cannot_write(error, placement.folder)
    for local in _local_folders():
        with contextlib.suppress(OSError):
            journal = _in_free_folder(local / f"pyxphi-{placement.job_token}", placement, options)
            warn_once(
                DISK_WARNING,
                f"{problem}; recording to {journal.path.parent} on {platform.node()} instead. Name "
                "a folder that can be written to with -o",
            )
            return journal
    warn_once(DISK_WARNING, f"{problem}; the program runs unrecorded")
    return None


def _in_own_folder(folder: Path, placement: Placement, options: Options) -> HostJournal:
    if not placement.is_folder_taken:
        with contextlib.suppress(FileExistsError):  # a process with the same rank was quicker
            return _with_rings_nearby(folder, placement, options)
    return _in_free_folder(folder / f"{SIDE_PREFIX}{placement.job_token}", placement, options)


def _in_free_folder(stem: Path, placement: Placement, options: Options) -> HostJournal:
    """The ranks of one job share the first folder of that name that no earlier job has used."""
    folders = (Path(f"{stem}-{number}") if number > 1 else stem for number in itertools.count(1))
    while True:
        if not has_rank(folder := next(folders), placement.rank):
            folder.mkdir(mode=0o777 if placement.is_folder_taken else 0o700, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                return _with_rings_nearby(folder, placement, options)


def _with_rings_nearby(folder: Path, placement: Placement, options: Options) -> HostJournal:
    """Tries the rings in the folder named for them, then in the run's, then on this node."""
    first_error = None
    for ring_dir in _ring_dirs(options):
        try:
            journal = _journal_in(folder, ring_dir, placement, options)
        except OSError as error:
            is_about_rings = ring_dir or error.errno == errno.ENODEV
            if isinstance(error, FileExistsError) or not is_about_rings:
                raise
            first_error = first_error or error
            continue
        if first_error and (options.ring_dir or placement.rank == 0):
            problem = _cannot_write(first_error, options.ring_dir or folder)
            warn_once("rings", _moved_rings(problem, folder, ring_dir))
        return journal
    raise first_error or OSError(errno.ENOENT, os.strerror(errno.ENOENT))


def _ring_dirs(options: Options) -> Iterator[Path | None]:
    if options.ring_dir:
        yield options.ring_dir
    yield None
    yield from _local_folders()


def _local_folders() -> Iterator[Path]:
    """Sites often point TMPDIR at the same file system as the run."""
    import tempfile

    with contextlib.suppress(OSError):
        yield Path(tempfile.gettempdir())
    yield Path("/dev/shm")


def _journal_in(
    folder: Path, ring_dir: Path | None, placement: Placement, options: Options
) -> HostJournal:
    folder.mkdir(parents=True, exist_ok=True)
    return HostJournal(
        folder,
        placement.rank,
        use_cycle_counter=trusts_cycle_counter(options),
        ring_folder=ring_dir and ring_dir / f"pyxphi-rings-{placement.own_token}",
        limit_bytes=round(options.log_limit_mb * 1e6),
    )


def _cannot_write(error: OSError, folder: Path) -> str:
    if error.errno == errno.ENODEV:
        return f"the file system of {folder} has no shared memory maps"
    return f"cannot write to {error.filename or folder} ({error.strerror})"


def _moved_rings(problem: str, folder: Path, ring_dir: Path | None) -> str:
    if ring_dir is None:
        return f"{problem}; the rings stay in {folder}. Name another folder with --ring-dir"
    return (
        f"{problem}; the run goes to {folder} all the same, but its newest rows wait in {ring_dir} "
        "on each node, where a killed job leaves them. Name a folder for them with --ring-dir"
    )
