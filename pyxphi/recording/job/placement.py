"""Which rank this process is and which folder is its run's, as far as is known at the start."""

import contextlib
import itertools
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from pyxphi.errors import InputError
from pyxphi.log.journal import HostJournal
from pyxphi.notices import say, warn_once
from pyxphi.recording.job import claims
from pyxphi.recording.job.launcher import (
    NAME_THE_RANKS,
    Launch,
    current_launch,
    token_of,
    unknown_rank_variable,
)
from pyxphi.recording.job.world import World, running_mpi
from pyxphi.recording.options import Options

_recording_numbers = itertools.count()


@dataclass(frozen=True)
class Placement:
    launch: Launch  # with MPI's rank and size, if MPI is running
    job_token: str
    own_token: str
    is_folder_named: bool
    world: World | None = None  # None where the ranks cannot talk, or not yet
    is_alone: bool = False  # the other ranks of the MPI job do not record
    folder: Path | None = None
    is_folder_taken: bool = False  # by what may be another rank of this job

    @property
    def rank(self) -> int:
        return self.launch.rank

    @property
    def size(self) -> int | None:
        """None where the launcher does not say, or may not mean this process."""
        return None if self.launch.may_be_alone else self.launch.size

    @property
    def forwarding_link(self) -> Path | None:
        """Where a journal that has moved leaves word of its new place."""
        parent = self.folder and (self.folder if self.is_folder_named else self.folder.parent)
        return parent and parent / f".moved-{self.own_token}"

    def variables(self, options: Options) -> dict[str, str]:
        """Returns what the PMPI layer reads, here or in a child. See cython/tools/pmpi/job.c."""
        launch = self.launch
        sizes = launch.size or 0, launch.ranks_on_node or 0
        told = *sizes, launch.wants_mpi_ranks, options.clock_exchange, os.getpid()
        return {
            "XPHI_RANKS": "" if self.is_alone else " ".join(f"{each:d}" for each in told),
            "XPHI_JOURNAL_MOVED": str(self.forwarding_link or ""),
        }

    def leave_word_in(self, journal: HostJournal) -> None:
        """Gives cython/tools/pmpi/placement.c what it needs to move the journal."""
        for name, token in (("job", self.job_token), ("recording", self.own_token)):
            journal.add_to_number(name, int(token_of(token)[:15], 16))
        journal.add_to_number("folder is named", self.is_folder_named)
        journal.add_to_number("is aside", journal.path.parent != self.folder)


def launch_mismatch() -> str | None:
    """Why the launcher's ranks and MPI's are not the same job, if they are not."""
    mpi, launch = running_mpi(), current_launch()
    if mpi is None or not launch.wants_mpi_ranks or mpi.COMM_WORLD.size != 1:
        return None
    name = " ".join(map(str, mpi.get_vendor()[:1]))
    return (
        f"the launcher ({launch.identified()[0]}) started {launch.size or 'several'} processes, "
        f"but each is an MPI world of one rank: the launcher does not belong to the {name} that "
        "mpi4py has loaded. Use that MPI's own mpirun, give srun the right --mpi, or set "
        "MPI4PY_LIBMPI to the launcher's libmpi"
    )


def place(options: Options, *, in_program: bool) -> Placement:
    """Collective if MPI is running. InputError on every rank if the folder is another run's."""
    mpi, launch = running_mpi(), current_launch()
    own_token, is_named = os.urandom(8).hex(), options.output is not None
    placement = Placement(launch, claims.UNSURE + own_token, own_token, is_named)
    if in_program and _workers_wait_for_tasks():
        placement = replace(placement, launch=Launch(), is_alone=True)
    elif mpi is not None and mpi.COMM_WORLD.size > 1:
        world = World(mpi)
        launch = Launch(world.rank, world.size, launch.launchers)
        token = world.from_first_rank(own_token)
        placement = replace(placement, launch=launch, job_token=token, world=world)
    elif launch.size != 1:
        token = f"{_launch_token(launch, options.output)}{next(_recording_numbers)}"
        placement = replace(placement, job_token=token)
    return _with_agreed_folder(placement, options.output)


def say_where_it_went(placement: Placement, journal: HostJournal) -> None:
    """Warns of a rank that is not where the user expects it. Only now can MPI no longer mend it."""
    folder, is_settled = journal.folder, journal.number("MPI size")
    is_aside = folder.parent == placement.folder and journal.number("is aside")
    variable = None if placement.launch.launchers else unknown_rank_variable()
    if is_aside and not (is_settled and journal.file.rank):
        warn_once(
            "aside",
            f"{placement.folder} was in use by a recording that neither MPI nor a known launcher "
            f"ties to this one, which is in {folder}. If they are one job, {NAME_THE_RANKS}; if "
            "not, give each its own -o",
        )
    elif variable and os.environ[variable] == "1" and not is_settled:  # one rank says it for all
        warn_once(
            "launcher",
            f"{variable} suggests a launcher that pyxphi does not know, and MPI was not started, "
            f"so each process is a run that is charged the whole node; {NAME_THE_RANKS}",
        )
    elif folder != journal.path.parent and not placement.is_folder_named and placement.rank == 0:
        say(f"rank {journal.file.rank} has joined the others in {folder}")


def tidy_up(placement: Placement, first_folder: Path, journal: HostJournal, size: int) -> None:
    """Removes what has served to bring the ranks together. `size` is 0 if it is not known."""
    folder = journal.path.parent
    if link := placement.forwarding_link:
        with contextlib.suppress(OSError):
            link.unlink()
    if size:
        claims.release(folder, placement.job_token, journal.rank, size)
    if first_folder != folder and not (
        placement.is_folder_named and first_folder == placement.folder
    ):
        claims.remove_if_vacated(first_folder)


def _launch_token(launch: Launch, folder: Path | None) -> str:
    """Where the launcher names no job, the folder stands for it, or else the node's launcher."""
    _, token = launch.identified()
    return token or claims.UNSURE + (token_of(str(folder)) if folder else launch.token_on_node())


def _workers_wait_for_tasks() -> bool:
    """Under `python -m mpi4py.futures`, only rank 0 runs the script."""
    cores = (sys.modules.get(f"mpi4py.futures.{name}") for name in ("_core", "_lib"))
    return any(getattr(core, "SharedPool", None) is not None for core in cores)


def _with_agreed_folder(placement: Placement, folder: Path | None) -> Placement:
    """The folder is None if it cannot be made, which must not stop the program."""
    world, refusal, is_taken = placement.world, None, False
    with contextlib.suppress(OSError):
        if folder is None and (placement.rank == 0 or world is None):
            folder = (
                claims.shared_new_folder(placement.job_token, placement.rank)
                if world is None and placement.launch.size != 1
                else claims.new_folder()
            )
    if world is not None:
        folder = world.from_first_rank(folder)
    try:
        is_taken = bool(folder and not claims.claim(folder, placement.job_token, placement.rank))
        if folder and is_taken and world:  # MPI has said who is in this job
            raise claims.folder_in_use(folder)
    except InputError as error:
        refusal = str(error)
    except OSError:
        pass  # opening the journal meets the same error, and reports it
    if world is not None:
        refusal = world.first_message(refusal)
    if refusal is not None:
        raise InputError(refusal)
    return replace(placement, folder=folder, is_folder_taken=is_taken)
