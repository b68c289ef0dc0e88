"""Turns a plan's steps into the executor's tasks."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from pyxphi.experiment.execution import Execution, Step
from pyxphi.experiment.plan import HOST_FREQUENCY, NODES, Plan, Values, kilohertz
from pyxphi.experiment.task import Task

_TRIAL_TIMEOUT_S = 600


def trial_task(plan: Plan, launcher: str) -> Task:
    values = {name: levels[0] for name, levels in plan.parameters.items()}
    if plan.most_nodes:
        values[NODES] = plan.most_nodes
    return replace(
        _placed(plan, launcher, values),
        trial_frequencies_khz=plan.frequencies_khz,
        timeout_s=plan.timing.timeout_s and _TRIAL_TIMEOUT_S,
    )


def execution_task(
    plan: Plan, launcher: str, step: Step, frequency_method: str | None, done: Sequence[Execution]
) -> Task:
    timing, values = plan.timing, step.values
    return replace(
        _placed(plan, launcher, values),
        step=asdict(step),
        words=plan.words(values),
        timeout_s=timing.timeout_s and timing.timeout_s + timing.idle_s,
        frequency_khz=kilohertz(values[HOST_FREQUENCY]) if HOST_FREQUENCY in values else None,
        frequency_method=frequency_method,
        cooldown_s=timing.cooldown_s,
        cooldown_margin_percent=timing.cooldown_margin_percent,
        previous_end_epoch_s=max(filter(None, (each.end_epoch_s for each in done)), default=None),
        baselines_w={node: watts for each in done for node, watts in each.baselines_w.items()},
    )


def _placed(plan: Plan, launcher: str, values: Values) -> Task:
    nodes: Any = values.get(NODES)
    return Task(launcher, nodes, plan.hosts, plan.remote_shell, plan.variables(values))
