"""Chooses an execution's nodes, keeps its command to them and starts agents on them."""

import os
import re
import shlex
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.knobs import GPU_VARIABLES, Setting
from pyxphi.experiment.execution.processes import MARKER
from pyxphi.experiment.execution.task import Task

_HOST_FILE_VARIABLES = (
    "HYDRA_HOST_FILE",
    "OMPI_MCA_orte_default_hostfile",
    "PRTE_MCA_prte_default_hostfile",
)
_AGENT_VARIABLES = ("PYTHONPATH", "LD_LIBRARY_PATH", "XDG_STATE_HOME", *GPU_VARIABLES)


@dataclass(frozen=True)
class AgentCommand:
    words: list[str]
    node_count: int = 1


class HostPlacement:
    """This machine, or the first of the plan's hosts."""

    def __init__(self, task: Task) -> None:
        self._hosts = task.hosts[: task.nodes]
        self._remote_shell = task.remote_shell
        self.has_other_nodes = not all(map(_is_this_node, self._hosts))

    def agent_commands(
        self, agent: list[str], environment: Mapping[str, str], settings: Sequence[Setting]
    ) -> list[AgentCommand]:
        passed = [f"{name}={environment[name]}" for name in _AGENT_VARIABLES if name in environment]
        remote = shlex.join(["env", *passed, *agent])
        return [
            AgentCommand(agent if _is_this_node(host) else [*self._remote_shell, host, remote])
            for host in self._hosts or ["localhost"]
        ]

    def place(
        self, words: list[str], environment: dict[str, str], task: Task, folder: Path
    ) -> list[str]:
        """Returns the words to run, and adds to `environment`."""
        if self._hosts:
            host_file = folder / "hosts.txt"
            host_file.write_text("".join(f"{host}\n" for host in self._hosts))
            environment.update(dict.fromkeys(_HOST_FILE_VARIABLES, str(host_file)))
            if "-x" not in words:
                # Open MPI forwards no variables over ssh unasked, and refuses this beside -x.
                names = {*task.variables, MARKER, *filter(_is_option, environment)}
                environment.setdefault("OMPI_MCA_mca_base_env_list", ";".join(sorted(names)))
        return words


class SlurmPlacement:
    """The first nodes of the allocation that this process is in."""

    def __init__(self, task: Task) -> None:
        self._allocated = allocated_nodes()
        self._nodes = self._allocated[: task.nodes]
        self._srun_flags = [f"--nodes={len(self._nodes)}", f"--nodelist={','.join(self._nodes)}"]
        here = os.environ.get("SLURMD_NODENAME")
        self.has_other_nodes = not all(name == here or _is_this_node(name) for name in self._nodes)

    def agent_commands(
        self, agent: list[str], environment: Mapping[str, str], settings: Sequence[Setting]
    ) -> list[AgentCommand]:
        """Returns one step for all nodes. Slurm keeps a step's settings while the step lives."""
        flags = ["--overlap", "--whole", "--mpi=none", "--export=ALL", "--job-name=pyxphi-agent"]
        if requests := [f"{it.slurm.flag}={it.slurm_argument}" for it in settings if it.slurm]:
            flags += requests
            # Slurm sets only the CPUs that the step's tasks are bound to.
            cpus = _per_node(environment.get("SLURM_JOB_CPUS_PER_NODE", ""))[: len(self._nodes)]
            flags.append(f"--cpus-per-task={min(cpus, key=int, default=1)}")
        return [AgentCommand([*self._once_per_node(), *flags, *agent], len(self._nodes))]

    def place(
        self, words: list[str], environment: dict[str, str], task: Task, folder: Path
    ) -> list[str]:
        if len(self._nodes) < len(self._allocated):
            self._narrow(environment)
        for setting in task.settings:
            if option := setting.knob.slurm:
                environment.pop(option.variable, None)  # the job's own request
                if setting.slurm and option.on_every_step:
                    environment[option.variable] = setting.slurm_argument
        program = Path(words[0]).name
        if program == "srun":
            return [words[0], *(self._srun_flags if task.nodes else []), *words[1:]]
        if self.has_other_nodes and re.fullmatch(r"python[\d.]*|pyxphi", program):
            return [*self._once_per_node(), *words]
        return words

    def _once_per_node(self) -> list[str]:
        return ["srun", *self._srun_flags, f"--ntasks={len(self._nodes)}", "--ntasks-per-node=1"]

    def _narrow(self, environment: dict[str, str]) -> None:
        """Limits Slurm's variables to these nodes, since each MPI's mpirun reads them."""
        count = len(self._nodes)
        environment.update(dict.fromkeys(("SLURM_JOB_NUM_NODES", "SLURM_NNODES"), str(count)))
        listed = ",".join(self._nodes)
        environment.update(dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), listed))
        for name in environment.keys() & {"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"}:
            environment[name] = ",".join(_per_node(environment[name])[:count])
        for name in environment.keys() & {"SLURM_NTASKS", "SLURM_NPROCS"}:
            tasks = _per_node(environment.get("SLURM_TASKS_PER_NODE", ""))
            environment[name] = str(sum(map(int, tasks)) or count)


Placement = HostPlacement | SlurmPlacement


def placement_for(task: Task) -> Placement:
    return HostPlacement(task) if task.launcher == "local" else SlurmPlacement(task)


def in_allocation() -> bool:
    return bool(os.environ.get("SLURM_JOB_ID") and os.environ.get("SLURM_JOB_NODELIST"))


def allocated_nodes() -> list[str]:
    return slurm_output("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()


def slurm_output(*words: str, script: str = "") -> str:
    try:
        done = subprocess.run(words, input=script, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise UnavailableError(
            f"cannot run {words[0]}: {error.strerror}",
            "put Slurm's commands on PATH, or use --launcher local",
        ) from None
    if done.returncode:
        raise UnavailableError(f"{words[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


def _per_node(compressed: str) -> list[str]:
    """Expands Slurm's list of counts: 4(x3),2 is 4,4,4,2."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", compressed)
    return [count for count, times in groups for _ in range(int(times or 1))]


def _is_option(variable: str) -> bool:
    return variable.startswith("PYXPHI_")


def _is_this_node(name: str) -> bool:
    own = socket.gethostname()
    return name in ("localhost", own, own.partition(".")[0])
