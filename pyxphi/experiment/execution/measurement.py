"""Reads an execution's time and energy from its logs, unless they would mislead."""

import itertools
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyxphi.analysis.energy.totals import SensorTotal, Totals
from pyxphi.analysis.logs import RunLogs, open_run
from pyxphi.analysis.results import Results
from pyxphi.analysis.window import AbsentRegionError
from pyxphi.errors import InputError, PyxphiError
from pyxphi.experiment.controls.knobs import Setting
from pyxphi.experiment.execution.task import Held, Outcome, Task
from pyxphi.experiment.records import Execution
from pyxphi.log.folder import ranks_in
from pyxphi.log.tables.power import INCLUDES_ACCELERATORS
from pyxphi.log.tables.regions import EVENTS
from pyxphi.report.sentences import sentences
from pyxphi.report.wording import explanation
from pyxphi.sensors.sysfs import PCI_ADDRESS

NO_LOG = "the command left no log; it must record with pyxphi"
# A cap that works lets the mean pass it a little, since it takes a moment to slow a device.
_MOST_CAP_FACTOR = 1.1
_GPU = re.compile(rf"GPU-.+|{PCI_ADDRESS}")  # a user's own sensor may name any device


def measured(
    execution: Execution, run: Path, region: str | None, task: Task, outcome: Outcome
) -> Execution:
    try:
        if not run.is_dir() or not ranks_in(run):
            raise InputError(NO_LOG)
        logs = open_run(run)
        nodes = sorted({rank.host_name for rank in logs.ranks})  # as the batch system names them
        _check_labels(logs, nodes, task, outcome)
        if region and logs.dropped_rows.get(EVENTS.name):
            raise InputError(f"its logs dropped regions, so {region!r} may be too short")
        results = Results(logs, region)
        if not (time_s := results.run.window.length_s):
            raise InputError("the time to compare has no length")
        for setting, sensor in itertools.product(task.settings, results.energy_totals.sensors):
            if held := outcome.held.get(setting.name):
                _check_setting(setting, held, sensor)
        energy = _energy(results.energy_totals, time_s, task.settings)
    except PyxphiError as error:
        absent_region = region if isinstance(error, AbsentRegionError) else None
        return replace(execution, status="failed", reason=str(error), absent_region=absent_region)
    return replace(execution, time_s=time_s, node_names=nodes, **energy)


def _check_labels(logs: RunLogs, nodes: list[str], task: Task, outcome: Outcome) -> None:
    if not logs.complete:
        raise InputError("its logs are incomplete, since a rank died or its log is missing")
    for rank in logs.ranks:
        if problem := rank.log.attrs().get("launch_problem"):
            raise InputError(f"its ranks were not one job: {problem}")
        if failure := rank.log.attrs().get("failure"):
            raise InputError(f"the program failed on rank {rank.number}: {failure}")
    if task.nodes and task.nodes not in (len(nodes), len(logs.nodes)):
        raise InputError(
            f"nodes is {task.nodes}, but its ranks ran on {len(nodes)}; tell the launcher how "
            "many ranks go on each node"
        )
    if task.settings and (others := sorted(set(nodes) - set(outcome.fixed_nodes))):
        raise InputError(
            f"it ran on {', '.join(others)}, where the {task.settings[0].knob.noun} was not set; "
            "list every node under hosts, or use Slurm"
        )


def _check_setting(setting: Setting, held: Held, sensor: SensorTotal) -> None:
    """Raises if a sensor shows that its device was not set, or did not keep to its cap."""
    knob, device = setting.knob, sensor.device or sensor.name.removeprefix("perf-")
    if device not in held.devices.get(sensor.node, ()):
        if knob.scope == "accelerator" and _GPU.fullmatch(device):
            raise InputError(
                f"it had the GPU {device} on {sensor.node}, whose {setting.name} was not set; "
                "choose its GPUs in [env], or under Slurm with --gpus-per-node"
            )
    elif knob.unit == "W" and sensor.counted and sensor.covers in ("cpu", "accelerator"):
        mean_w = sensor.mean_w.value
        if mean_w and mean_w > _MOST_CAP_FACTOR * setting.value and not sensor.below_resolution:
            raise InputError(
                f"{device} on {sensor.node} drew {mean_w:.0f} W under a cap of {setting.value:g} "
                "W; choose a cap that it can keep, or compare a longer time"
            )


def _energy(totals: Totals, time_s: float, settings: list[Setting]) -> dict[str, Any]:
    if not (energy_j := totals.comparable_j(time_s)):
        return {"reason": explanation(energy_j)}
    counted = [sensor for sensor in totals.sensors if sensor.counted]
    if not any(it.covers in ("accelerator", *INCLUDES_ACCELERATORS) for it in counted):
        for setting in settings:
            if setting.knob.scope == "accelerator":
                return {"reason": f"no sensor measured the GPUs, on which {setting.name} acts"}
    return {
        "energy_j": energy_j.value,
        "host_j": totals.host_j.value,
        "accelerator_j": totals.accelerator_j.value,
        "source": totals.source,
        "energy_lacks": sentences(totals.lacks),
        "below_resolution": any(
            it.below_resolution and it.method != "regression" for it in counted
        ),
    }
