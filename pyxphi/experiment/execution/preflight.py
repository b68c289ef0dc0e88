"""Refuses, before the first execution, a plan that this machine cannot carry out."""

import os
import shutil

from pyxphi.errors import InputError
from pyxphi.experiment.controls.knobs import GPU_VARIABLES, KNOBS, Setting
from pyxphi.experiment.execution.launchers import check_submission, launch
from pyxphi.experiment.execution.placement import allocated_nodes
from pyxphi.experiment.execution.task import trial_task
from pyxphi.experiment.folder import SweepFolder
from pyxphi.experiment.plan.definition import NODES, Plan, combinations
from pyxphi.experiment.plan.placeholders import names_in
from pyxphi.experiment.records import Values
from pyxphi.recording.options import resolve_options


def check_machine(plan: Plan, launcher: str) -> None:
    resolve_options({}, {name: text for name, text in os.environ.items() if name not in plan.env})
    if launcher == "sbatch":  # the compute nodes may have programs that this node lacks
        check_submission(trial_task(plan, launcher, _variants(plan, [])[0]), plan)
        return
    _check_nodes(plan, launcher)
    for values in _variants(plan, [plan.command[0], plan.env.get("PATH", "")]):
        program = next(iter(plan.words(values)), "")
        if not shutil.which(program, path=plan.own_variables(values).get("PATH")):
            raise InputError(
                f"command begins with {program!r}, which is not a program that can be run from "
                "here; put it on PATH or give its full path"
            )


def tried_settings(plan: Plan, launcher: str, folder: SweepFolder) -> list[Setting]:
    """Sets, reads back and restores each knob's values, on the most nodes and every set of GPUs."""
    sets_gpus = any(KNOBS[name].scope == "accelerator" for name in plan.knobs)
    gpu_lists = [plan.env.get(name, "") for name in GPU_VARIABLES] if sets_gpus else []
    for values in _variants(plan, gpu_lists):
        shutil.rmtree(folder.trial_folder, ignore_errors=True)
        folder.trial_folder.mkdir(exist_ok=True)  # on NFS, the last job's open files may keep it
        outcome = launch(trial_task(plan, launcher, values), folder.trial_folder, plan)
        if outcome.status != "ok":
            raise InputError(f"{outcome.reason}; or take it out of the plan")
    return outcome.settings


def _check_nodes(plan: Plan, launcher: str) -> None:
    wanted = plan.most_nodes or 1
    if launcher == "srun":
        have, where, remedy = len(allocated_nodes()), "this allocation has", "ask Slurm for more"
    elif plan.hosts:
        have, where, remedy = len(plan.hosts), "hosts lists", "list more hosts"
    elif NODES in names_in([*plan.command, *plan.env.values()]) and not plan.knobs:
        return  # the command finds its own nodes, and each run's logs show whether it did
    else:
        have, where = 1, "the local launcher has"
        remedy = 'add hosts = ["a", "b"] to the plan, or use --launcher slurm'
    if wanted > have:
        raise InputError(f"nodes goes up to {wanted}, but {where} {have}; {remedy}")


def _variants(plan: Plan, texts: list[str]) -> list[Values]:
    """Returns one configuration for each way of filling the placeholders of `texts`."""
    deciding = names_in(texts)
    return combinations({
        name: levels if name in deciding else levels[:1] for name, levels in plan.parameters.items()
    })  # fmt: skip
