"""What the launcher says about this process, read without starting MPI.

It is a guess, which MPI overrules when it starts; see cython/tools/pmpi/placement.h.
"""

import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pyxphi.recording.job.ancestors import Process, ancestors, boot_id

NAME_THE_RANKS = "set PYXPHI_RANK, PYXPHI_SIZE and PYXPHI_JOB in each process"


class Launcher(NamedTuple):
    name: str
    ranks: tuple[str, ...]  # the first of these variables that is set holds the rank
    size: str
    job: tuple[str, ...]  # the variables that tell one launch from another
    local_size: str = ""  # how many of the ranks are on this node
    needs: tuple[str, ...] = ()  # without one of these, the rank's variable is another's
    or_lacks: str = ""  # unless this one is absent
    address: Callable[[], str] = str  # what else tells launches apart
    starts_mpi: bool = True

    @property
    def rank_variable(self) -> str:
        return next((name for name in self.ranks if _number(name) is not None), "")

    @property
    def is_present(self) -> bool:
        is_own = any(map(os.environ.get, self.needs or self.ranks))
        is_nobody_elses = bool(self.or_lacks) and self.or_lacks not in os.environ
        return bool(self.rank_variable) and (is_own or is_nobody_elses)

    @property
    def known_size(self) -> int | None:
        size = _number(self.size) or 0
        return size if size > (_number(self.rank_variable) or 0) else None

    def job_identity(self) -> str:
        parts = [*(os.environ.get(name, "") for name in self.job), self.address()]
        return "/".join(parts).strip("/")

    @property
    def has_other_ranks(self) -> bool:
        return (self.known_size or (_number(self.rank_variable) or 0) + 1) > 1

    @property
    def depth(self) -> int:
        """How many of the nearest ancestors have this rank and size too, as a wrapper has."""

        def has_them(process: Process) -> bool:
            theirs, names = process.variables, (self.rank_variable, self.size)
            return all(theirs.get(name) == os.environ.get(name) for name in filter(None, names))

        return sum(1 for _ in itertools.takewhile(has_them, ancestors()))


def _hydra_address() -> str:
    """Hydra puts no job id in the environment, but all its proxies report to one address."""
    for process in itertools.islice(ancestors(), _HYDRA.depth + 1):
        if "pmi_proxy" in (words := process.words)[0]:
            flags = ("--control-port", "--upstream-host", "--upstream-port")
            return " ".join(value for flag, value in itertools.pairwise(words) if flag in flags)
    return ""


def _torchrun_node() -> str:
    """By default every job of one node meets at 127.0.0.1:29500, and is named "none"."""
    return boot_id() if _number("LOCAL_WORLD_SIZE") == _number("WORLD_SIZE") else ""


_PMI_RANKS = ("PMI_RANK", "PMI_ID")
_HYDRA = Launcher(
    "Hydra",
    _PMI_RANKS,
    "PMI_SIZE",
    (),
    "MPI_LOCALNRANKS",
    needs=("MPI_LOCALNRANKS",),
    or_lacks="PMI_JOBID",  # Slurm sets that, and its later steps inherit all three
    address=_hydra_address,
)
_SLURM = Launcher(
    "Slurm",
    ("SLURM_PROCID",),
    "SLURM_STEP_NUM_TASKS",
    ("SLURM_JOB_ID", "SLURM_STEP_ID"),
    needs=("SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID"),  # a batch script has neither
)
# Launchers run inside each other, and set each other's variables. The innermost counts, and where
# that does not show, the first of these.
LAUNCHERS = (
    Launcher("named by hand", ("PYXPHI_RANK",), "PYXPHI_SIZE", ("PYXPHI_JOB",), starts_mpi=False),
    Launcher(
        "torchrun",
        ("RANK",),
        "WORLD_SIZE",
        ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"),
        "LOCAL_WORLD_SIZE",
        needs=("WORLD_SIZE",),
        address=_torchrun_node,
        starts_mpi=False,
    ),
    Launcher(
        "LSF",
        ("JSM_NAMESPACE_RANK",),
        "JSM_NAMESPACE_SIZE",
        ("LSB_JOBID", "LSB_JOBINDEX", "PMIX_NAMESPACE"),
    ),
    Launcher(
        "Open MPI",
        ("OMPI_COMM_WORLD_RANK",),
        "OMPI_COMM_WORLD_SIZE",
        ("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"),
        "OMPI_COMM_WORLD_LOCAL_SIZE",
    ),
    Launcher(
        "Intel MPI",
        _PMI_RANKS,
        "PMI_SIZE",
        ("I_MPI_HYDRA_UUID",),
        "MPI_LOCALNRANKS",
        needs=("I_MPI_HYDRA_UUID",),
    ),
    _HYDRA,
    Launcher(
        "MVAPICH",
        ("MV2_COMM_WORLD_RANK",),
        "MV2_COMM_WORLD_SIZE",
        ("MPIRUN_ID",),
        "MV2_COMM_WORLD_LOCAL_SIZE",
    ),
    Launcher(
        "Flux",
        ("FLUX_TASK_RANK", "PMI_RANK"),
        "FLUX_JOB_SIZE",
        ("FLUX_JOB_ID", "FLUX_JOB_ID_PATH"),
        needs=("FLUX_JOB_ID", "FLUX_JOB_SIZE"),
    ),
    _SLURM,
    Launcher("PALS", ("PALS_RANKID",), "", ("PALS_APID",), "PALS_LOCAL_SIZE"),
    Launcher("PMIx", ("PMIX_RANK",), "", ("PMIX_NAMESPACE",)),
    Launcher("PMI", _PMI_RANKS, "PMI_SIZE", ("PMI_JOBID",)),
)


@dataclass(frozen=True)
class Launch:
    """By default that of a process which runs alone, or whose launcher is not known."""

    rank: int = 0
    size: int | None = 1  # None where the launcher does not say
    launchers: tuple[Launcher, ...] = ()  # all that agree on it, the likeliest first
    may_be_alone: bool = False  # it may have been typed into the shell of an interactive job

    @property
    def is_parallel(self) -> bool:
        """Whether other ranks are known to exist."""
        return not self.may_be_alone and (self.size or self.rank + 1) > 1

    @property
    def wants_mpi_ranks(self) -> bool:
        """Whether an MPI world of one rank would show that the launcher is the wrong one."""
        return self.is_parallel and self.starts_mpi

    @property
    def starts_mpi(self) -> bool:
        return any(each.starts_mpi for each in self.launchers)

    @property
    def ranks_on_node(self) -> int | None:
        if sizes := [size for each in self.launchers if (size := _number(each.local_size))]:
            return sizes[0]
        # Slurm writes 4,4,4,2 as "4(x3),2".
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
        by_node = dict(enumerate(int(tasks) for tasks, n in runs for _ in range(int(n or 1))))
        node = _number("SLURM_NODEID")
        return by_node.get(node) if node is not None and _SLURM in self.launchers else None

    def identified(self) -> tuple[str, str]:
        """Returns the launcher's name, and a token that only this launch has, if it gives one."""
        for launcher in self.launchers:
            if identity := launcher.job_identity():
                return launcher.name, token_of(identity)
        return (self.launchers[-1].name if self.launchers else ""), ""

    def token_on_node(self) -> str:
        """Returns a token of the process that has started this node's ranks."""
        starters = itertools.islice(ancestors(), self.launchers[0].depth, None)
        return token_of(next((process.identity for process in starters), boot_id()))


def current_launch() -> Launch:
    present = [launcher for launcher in LAUNCHERS if launcher.is_present]
    if not present:
        return Launch()
    depths = {launcher: launcher.depth for launcher in present}
    first, *others = sorted(present, key=lambda each: (depths[each], not each.has_other_ranks))
    agreeing = (first, *_agreeing(first, others, depths))
    rank = _number(first.rank_variable) or 0
    size = next(filter(None, (each.known_size for each in agreeing)), None)
    is_slurm_task = _SLURM in agreeing and depths[_SLURM] == depths[first]
    is_typed = _is_typed_into_slurm_shell() if is_slurm_task and rank == 0 else False
    return Launch() if is_typed else Launch(rank, size, agreeing, may_be_alone=is_typed is None)


def launcher_rank() -> int:
    return current_launch().rank


def unknown_rank_variable() -> str | None:
    """Returns a variable that seems to give a rank, for when no launcher here is present."""
    names = filter(re.compile(r"(.*_)?(RANK|RANK_?ID|PROCID)").fullmatch, os.environ)
    return next((name for name in names if _number(name)), None)


def _agreeing(
    first: Launcher, others: Iterable[Launcher], depths: dict[Launcher, int]
) -> Iterator[Launcher]:
    """Ranks are not compared, since a match by chance would set one rank apart from the rest."""
    for other in others:
        if first.known_size and other.known_size:
            is_same = first.known_size == other.known_size
        else:
            is_same = depths[first] == depths[other] and other.known_size != 1
        if is_same:
            yield other


def _is_typed_into_slurm_shell() -> bool | None:
    """The shell of `srun --pty` or `salloc` is a step's task 0, but what it starts runs alone.

    Steps that are started from it inherit its variables, but not its terminal. None means that
    the task cannot be seen.
    """
    task_id = _number("SLURM_TASK_PID")
    if "SLURM_PTY_PORT" not in os.environ or task_id == os.getpid():
        return False
    return Process(task_id).has_terminal if task_id else None


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None


def token_of(identity: str) -> str:
    return hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
