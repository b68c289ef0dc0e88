"""The executor's input and output, a task and its outcome, which are files in one folder."""

import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from pyxphi.experiment.controls.knobs import HOST_FREQUENCY, Setting
from pyxphi.experiment.plan.definition import NODES, Plan, Step
from pyxphi.experiment.records import Execution, Values
from pyxphi.experiment.storage import read_record, write_json

TASK_FILE = "task.json"
OUTCOME_FILE = "outcome.json"
OUTPUT_FILE = "output.txt"
LAUNCHER_OUTPUT_FILE = "launcher.txt"
RUN_FOLDER = "run"
_TRIAL_TIMEOUT_S = 600


@dataclass(frozen=True)
class Task:
    launcher: str  # "local", "srun" or "sbatch"
    nodes: int | None = None  # None leaves it to the command
    hosts: list[str] = field(default_factory=list)
    remote_shell: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    settings: list[Setting] = field(default_factory=list)
    is_trial: bool = False  # nothing runs: the executor finds a way to make each setting in turn
    step: dict[str, Any] = field(default_factory=dict)  # the fields of a Step
    words: list[str] = field(default_factory=list)
    timeout_s: float | None = None
    frequency_khz: int | None = None  # only the first release wrote it, in place of `settings`
    cooldown_s: float = 0.0
    cooldown_margin_percent: float = 0.0
    previous_end_epoch_s: float | None = None
    baselines_w: dict[str, float] = field(default_factory=dict)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def write(self, folder: Path) -> None:
        write_json(folder / TASK_FILE, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Task":
        task = read_record(cls, folder / TASK_FILE, f"remove {folder}")
        if task.frequency_khz:
            return replace(task, settings=[Setting(HOST_FREQUENCY, task.frequency_khz / 1e6)])
        return replace(task, settings=[Setting(*each) for each in task.settings])


class Held(NamedTuple):
    """What became of a setting on all the nodes. In JSON it is a list."""

    method: str
    true_value: float  # the mean
    devices: dict[str, list[str]]  # by node


@dataclass
class Outcome:
    status: str = "ok"  # "ok", "failed" or "timeout"
    reason: str | None = None
    settings: list[Setting] = field(default_factory=list)  # as a trial has found them to work
    held: dict[str, Held] = field(default_factory=dict)  # by knob
    fixed_nodes: list[str] = field(default_factory=list)  # where they were held
    frequency_method: str | None = None  # only the first release wrote it, in place of `held`
    cooldown_s: float = 0.0
    cooldown_end: str | None = None  # "baseline", "limit" or "no sensor"
    baselines_w: dict[str, float] = field(default_factory=dict)
    start_epoch_s: float | None = None
    end_epoch_s: float | None = None

    def __post_init__(self) -> None:
        self.settings = [Setting(*each) for each in self.settings]
        self.held = {name: Held(*each) for name, each in self.held.items()}

    def write(self, folder: Path) -> None:
        write_json(folder / OUTCOME_FILE, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Outcome | None":
        path = folder / OUTCOME_FILE
        return read_record(cls, path, f"remove {folder}") if path.exists() else None


def trial_task(plan: Plan, launcher: str, values: Values) -> Task:
    if plan.most_nodes:
        values = values | {NODES: plan.most_nodes}
    return replace(
        _placed(plan, launcher, values),
        settings=[Setting(name, level) for name, levels in plan.knobs.items() for level in levels],
        is_trial=True,
        timeout_s=plan.timing.timeout_s and _TRIAL_TIMEOUT_S,
    )


def execution_task(
    plan: Plan, launcher: str, step: Step, tried: Sequence[Setting], done: Sequence[Execution]
) -> Task:
    timing, values = plan.timing, step.values
    return replace(
        _placed(plan, launcher, values),
        step=asdict(step),
        words=plan.words(values),
        timeout_s=timing.timeout_s and timing.timeout_s + timing.idle_s,
        settings=[each for each in tried if values[each.name] == each.value],
        cooldown_s=timing.cooldown_s,
        cooldown_margin_percent=timing.cooldown_margin_percent,
        previous_end_epoch_s=max(filter(None, (each.end_epoch_s for each in done)), default=None),
        baselines_w={node: watts for each in done for node, watts in each.baselines_w.items()},
    )


def _placed(plan: Plan, launcher: str, values: Values) -> Task:
    nodes: Any = values.get(NODES)
    return Task(launcher, nodes, plan.hosts, plan.remote_shell, plan.variables(values))
