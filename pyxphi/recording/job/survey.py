"""The launcher and the run's file system, for `pyxphi doctor`."""

import fcntl
import mmap
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from pyxphi.counters.survey import Check, Inventory
from pyxphi.recording.job.launcher import (
    LAUNCHERS,
    NAME_THE_RANKS,
    current_launch,
    unknown_rank_variable,
)
from pyxphi.recording.options import Options

_PROBE_BYTES = 4096


def survey_job(options: Options) -> list[Check]:
    return [_launcher(), _file_system(options.output or Path.cwd())]


def _launcher() -> Check:
    """A job's id may hold a host name, so the details only say that its variable is set."""
    launch = current_launch()
    name, token = launch.identified()
    numbers = {each for row in LAUNCHERS for each in (*row.ranks, row.size, row.local_size)}
    others = {each for row in LAUNCHERS for each in (*row.job, *row.needs)} - numbers
    details = {
        "numbers": {each: os.environ[each] for each in sorted(numbers & os.environ.keys())},
        "also_set": sorted(others & os.environ.keys()),
    }
    if name:
        found = f"{name}, rank {launch.rank} of {launch.size or 'a number that it does not give'}"
        if token or launch.size == 1:
            return Inventory("launcher", found, details=details)
        reason = "it names no job, so without MPI or -o each node gets a run of its own"
    elif variable := unknown_rank_variable():
        found, reason = "", f"{variable} suggests one that is not known, so only MPI can join ranks"
    else:
        return Inventory("launcher", "none needed, as this process runs alone", details=details)
    return Inventory("launcher", found, reason, NAME_THE_RANKS, details)


def _file_system(folder: Path) -> Check:
    folder = next(each for each in (folder, *folder.parents) if each.is_dir())
    kind = _kind_of(folder.resolve())
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(bytes(_PROBE_BYTES))
            details = {
                "shared_maps": _works(lambda: mmap.mmap(file.fileno(), _PROBE_BYTES).close()),
                "locks": _works(lambda: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)),
                "fsync": _works(lambda: os.fsync(file.fileno())),
            }
    except OSError as error:
        reason = f"the run's folder, on {kind}, cannot be written to ({error.strerror})"
        return Check("file system", reason=reason, remedy="name another with -o")
    if details["shared_maps"]:
        return Inventory("file system", kind, details=details)
    reason = "it has no shared memory maps, so the newest rows will wait on each node"
    return Inventory("file system", kind, reason, "name a folder for them with --ring-dir", details)


def _kind_of(folder: Path) -> str:
    """Returns the type of the last mount on the nearest mount point."""
    mounts = (line.split() for line in os.fsdecode(Path("/proc/mounts").read_bytes()).splitlines())
    kinds = {point.replace("\\040", " "): kind for _, point, kind, *_ in mounts}
    return next(
        filter(None, (kinds.get(str(each)) for each in (folder, *folder.parents))), "unknown"
    )


def _works(call: Callable[[], object]) -> bool:
    try:
        call()
    except OSError:
        return False
    return True
