"""Finds a way to set every value of a plan's knobs, by setting each and reading it back."""

from collections.abc import Sequence

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.knobs import Setting
from pyxphi.experiment.execution.agent_pool import Agents, agents_on
from pyxphi.experiment.execution.placement import Placement, SlurmPlacement
from pyxphi.experiment.execution.task import Task


def try_settings(task: Task, placement: Placement) -> list[Setting]:
    """Returns the task's settings, with a request to Slurm in those that Slurm is to make."""
    tried = []
    for name in dict.fromkeys(each.name for each in task.settings):
        tried += _try_knob(task, placement, [each for each in task.settings if each.name == name])
    return tried


def _try_knob(task: Task, placement: Placement, settings: list[Setting]) -> list[Setting]:
    """Tries Slurm first, since it needs no permission and may undo what the sweep sets itself."""
    refusal, slurm = f"{settings[0].name} cannot be set", settings[0].knob.slurm
    if slurm and isinstance(placement, SlurmPlacement):
        try:
            return _try_through_slurm(task, placement, settings)
        except UnavailableError as error:
            refusal += f" through Slurm's {slurm.flag}: {error}; nor directly"
    try:
        with agents_on(placement, task) as agents:
            _require_distinct(settings, [_true_value(agents, each) for each in settings])
    except UnavailableError as error:
        raise UnavailableError(f"{refusal}: {error}") from None
    return settings


def _try_through_slurm(task: Task, placement: Placement, settings: list[Setting]) -> list[Setting]:
    with agents_on(placement, task) as agents:
        by_node = [agents.ask("slurm_request", name=it.name, value=it.value) for it in settings]
    requests, true_values = [], []
    for setting, asked in zip(settings, by_node, strict=True):
        requests.append(setting._replace(slurm_request=min(asked.values())))
        with agents_on(placement, task, requests[-1:]) as agents:
            true_values.append(_true_value(agents, requests[-1]))
    _require_distinct(settings, true_values)
    return requests


def _true_value(agents: Agents, setting: Setting) -> float:
    held = agents.hold(setting)
    agents.ask("release")
    return held.true_value


def _require_distinct(settings: Sequence[Setting], true_values: Sequence[float]) -> None:
    """Raises if two values are one to the hardware, since noise would then rank them."""
    asked_as: dict[float, float] = {}
    for setting, true_value in zip(settings, true_values, strict=True):
        if true_value in asked_as:
            noun, unit = setting.knob.noun, setting.knob.unit
            raise UnavailableError(
                f"{asked_as[true_value]:g} and {setting.value:g} {unit} are the same {noun} here, "
                f"{true_value:.4g} {unit}",
                "keep one of them",
            )
        asked_as[true_value] = setting.value
