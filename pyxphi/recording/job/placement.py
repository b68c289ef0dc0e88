"""Which rank this process is, and where its journal goes."""

import contextlib
import itertools
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pyxphi.errors import InputError
from pyxphi.log.journal import DISK_WARNING, HostJournal
from pyxphi.notices import warn_once
from pyxphi.recording.job import claims
from pyxphi.recording.job.launcher import current_launch, job_token
from pyxphi.recording.job.world import World, running_mpi
from pyxphi.recording.options import Options

_TRUSTED_CLOCK_SOURCES = {"x86_64": "tsc", "aarch64": "arch_sys_counter"}
_recording_numbers = itertools.count()


@dataclass(frozen=True)
class Placement:
    rank: int
    size: int
    job_token: str
    world: World | None = None  # None where the ranks cannot talk, or not yet
    is_alone: bool = False  # the other ranks of the MPI job do not record
    folder: Path | None = None


def launch_mismatch() -> str | None:
    """Why the launcher's ranks and MPI's are not the same job, if they are not."""
    mpi, launch = running_mpi(), current_launch()
    if mpi is None or launch.size == 1 or mpi.COMM_WORLD.size != 1:
        return None
    name = " ".join(map(str, mpi.get_vendor()[:1]))
    return (
        f"the launcher started {launch.size} processes ({launch.size_variable}={launch.size}), "
        f"but each is an MPI world of one rank: the launcher does not belong to the {name} that "
        "mpi4py has loaded. Use that MPI's own mpirun, give srun the right --mpi, or set "
        "MPI4PY_LIBMPI to the launcher's libmpi"
    )


def place(options: Options, *, in_program: bool) -> Placement:
    """Collective if MPI is running. InputError on every rank if the folder is another run's."""
    mpi, launch = running_mpi(), current_launch()
    own_token = os.urandom(8).hex()
    if in_program and _workers_wait_for_tasks():
        placement = Placement(0, 1, own_token, is_alone=True)
    elif mpi is not None and launch_mismatch() is None:
        world = World(mpi)
        placement = Placement(world.rank, world.size, world.from_first_rank(own_token), world)
    elif launch.size > 1:
        placement = Placement(launch.rank, launch.size, f"{job_token()}{next(_recording_numbers)}")
    else:
        placement = Placement(0, 1, own_token)
    return replace(placement, folder=_agreed_folder(placement, options.output))


def open_journal(placement: Placement, options: Options) -> HostJournal | None:
    """Where it was asked for, else all in the run's folder, else in a temporary one, else None."""
    problem = None if placement.folder else f"cannot write to {claims.DEFAULT_PARENT}"
    for folder, ring_dir in _journal_places(placement, options):
        try:
            journal = _journal_in(folder, placement, replace(options, ring_dir=ring_dir))
        except OSError as error:
            problem = problem or f"cannot write to {error.filename or folder} ({error.strerror})"
            continue
        if problem:
            warn_once(
                DISK_WARNING, f"{problem}; recording to {folder} on {platform.node()} instead"
            )
        return journal
    warn_once(DISK_WARNING, f"{problem}; the program runs unrecorded")
    return None


def trusts_cycle_counter(options: Options) -> bool:
    """The kernel checks that the counter is steady and the same on all cores before it uses it."""
    source = options.sysfs / "devices/system/clocksource/clocksource0/current_clocksource"
    try:
        trusted = _TRUSTED_CLOCK_SOURCES.get(platform.machine())
        return options.clock == "auto" and source.read_text().strip() == trusted
    except OSError:
        return False


def _workers_wait_for_tasks() -> bool:
    """Under `python -m mpi4py.futures`, only rank 0 runs the script."""
    cores = (sys.modules.get(f"mpi4py.futures.{name}") for name in ("_core", "_lib"))
    return any(getattr(core, "SharedPool", None) is not None for core in cores)


def _agreed_folder(placement: Placement, folder: Path | None) -> Path | None:
    """None if it cannot be written to, which must not stop the program."""
    world, refusal = placement.world, None
    try:
        if folder is None and (placement.rank == 0 or world is None):
            folder = (
                claims.shared_new_folder(placement.job_token, placement.rank)
                if world is None and placement.size > 1
                else claims.new_folder()
            )
    except OSError:
        folder = None
    if world is not None:
        folder = world.from_first_rank(folder)
    try:
        if folder is not None:
            claims.claim(folder, placement.job_token, placement.rank)
    except InputError as error:
        refusal = str(error)
    except OSError:
        pass  # opening the journal meets the same error, and reports it
    if world is not None:
        refusal = world.first_message(refusal)
    if refusal is not None:
        raise InputError(refusal)
    return folder


def _journal_places(placement: Placement, options: Options) -> Iterator[tuple[Path, Path | None]]:
    """Each is a folder for the run and one for the rings."""
    if placement.folder:
        yield placement.folder, options.ring_dir
        if options.ring_dir:
            yield placement.folder, None
    with contextlib.suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"pyxphi-{placement.job_token}")
        folder.mkdir(mode=0o700, exist_ok=True)
        yield folder, None


def _journal_in(folder: Path, placement: Placement, options: Options) -> HostJournal:
    ring_name = f"pyxphi-{placement.job_token}-rank-{placement.rank:05d}"
    folder.mkdir(parents=True, exist_ok=True)
    return HostJournal(
        folder,
        placement.rank,
        use_cycle_counter=trusts_cycle_counter(options),
        ring_folder=options.ring_dir and options.ring_dir / ring_name,
        limit_bytes=round(options.log_limit_mb * 1e6),
    )
