"""What the launcher says about this process, read without starting MPI."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

# The innermost launcher comes first: mpirun inside a Slurm job inherits Slurm's variables.
_RANK_AND_SIZE_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_JOB_VARIABLES = (
    "PMIX_NAMESPACE",
    "OMPI_MCA_orte_precondition_transports",
    "PALS_APID",
    "PMI_JOBID",
)
_SLURM_STEP_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID")


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    size_variable: str = ""


def current_launch() -> Launch:
    for rank_variable, size_variable in _RANK_AND_SIZE_VARIABLES:
        rank, size = os.environ.get(rank_variable, ""), os.environ.get(size_variable, "")
        if rank.isdecimal() and size.isdecimal() and int(rank) < int(size):
            if rank_variable == "SLURM_PROCID" and not _is_parallel_slurm_step():
                continue
            return Launch(int(rank), int(size), size_variable)
    return Launch()


def launcher_rank() -> int:
    return current_launch().rank


def job_token() -> str:
    """A short text that the ranks of one launch share and that other launches do not."""
    parts = [os.environ.get(name, "") for name in _JOB_VARIABLES]
    if not any(parts):
        parts = [_hydra_control_address()]
    if not any(parts):
        parts = [os.environ.get(name, "") for name in _SLURM_STEP_VARIABLES]
    return hashlib.sha256("/".join(parts).encode()).hexdigest()[:16]


def _is_parallel_slurm_step() -> bool:
    """An `srun --pty` shell has a task count, but what is typed into it runs alone."""
    return "SLURM_PTY_PORT" not in os.environ


def _hydra_control_address() -> str:
    """Hydra puts no job id in the environment, but all its proxies report to one address."""
    process_id = os.getppid()
    try:
        while process_id > 1:
            process = Path("/proc", str(process_id))
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            if "pmi_proxy" in words[0]:
                return " ".join(
                    words[words.index(flag) + 1]
                    for flag in ("--control-port", "--upstream-host", "--upstream-port")
                    if flag in words
                )
            process_id = int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        pass
    return ""
