"""Runs a plan's executions into a folder, going on from whatever the folder already holds."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from pyxphi.errors import InputError
from pyxphi.experiment.controls.knobs import HOST_FREQUENCY, KNOBS
from pyxphi.experiment.execution import preflight
from pyxphi.experiment.execution.launchers import abandon, choose_launcher, launch
from pyxphi.experiment.execution.measurement import NO_LOG, measured
from pyxphi.experiment.execution.task import (
    OUTPUT_FILE,
    RUN_FOLDER,
    TASK_FILE,
    Outcome,
    Task,
    execution_task,
)
from pyxphi.experiment.folder import SweepFolder
from pyxphi.experiment.forecast import Pace
from pyxphi.experiment.plan.definition import Plan, Step
from pyxphi.experiment.records import Execution, Values
from pyxphi.experiment.search.schedule import Schedule
from pyxphi.experiment.storage import last_lines
from pyxphi.report.wording import counted


class Progress(Protocol):
    def say(self, message: str) -> None: ...

    def begin(self, finished: int, total: int, values: Values) -> None: ...

    def end(self, execution: Execution, time_left_s: float) -> None: ...


def run_sweep(
    plan: Plan, schedule: Schedule, folder: SweepFolder, progress: Progress, retry_failed: bool
) -> None:
    """Runs the executions that are left. The caller holds the folder's lock."""
    warm_since_s = time.time() if folder.unfinished_folders() else None
    _recover_unfinished(plan, folder)
    _reread_for_a_corrected_region(plan, folder)
    done = folder.executions()
    if retry_failed:
        done = _set_failures_aside(folder, done)
    remaining = schedule.remaining(done)
    if not remaining:
        return
    launcher = choose_launcher(plan)
    preflight.check_machine(plan, launcher)
    for name in sorted((KNOBS.keys() & plan.parameters.keys()) - plan.knobs.keys()):
        progress.say(f"The sweep does not set {name}, since it is not under [controls].")
    tried = []
    if plan.knobs:
        progress.say(f"Trying each value of {', '.join(plan.knobs)}.")
        tried = preflight.tried_settings(plan, launcher, folder)
    if done:
        progress.say(f"Resuming after {counted(len(done), 'finished execution')}.")

    total, pace = len(done) + remaining.total(), Pace(remaining)
    start = time.monotonic()
    for step in schedule.steps(done):
        progress.begin(len(done), total, step.values)
        place = folder.new_execution_folder(done[-1].number + 1 if done else 1)
        task = execution_task(plan, launcher, step, tried, done)
        if warm_since_s:  # an execution that was cut short has also warmed the nodes
            task, warm_since_s = replace(task, previous_end_epoch_s=warm_since_s), None
        done.append(_execution_from(plan, task, launch(task, place, plan), place))
        folder.add(done[-1], place)
        previous_start, start = start, time.monotonic()
        pace.note(step, start - previous_start)
        progress.end(done[-1], pace.time_left_s())
        if not any(each.succeeded or each.absent_region for each in done[:-1]):
            _refuse_absent_region(done[-1])
        if total > 2 and [each.reason for each in done[:3]] == [NO_LOG, NO_LOG]:
            raise InputError(
                f"in the first two executions, {NO_LOG}. Put `pyxphi record` into the plan's "
                "command, and name a new folder; if only those configurations are at fault, the "
                "same command goes on"
            )


def _recover_unfinished(plan: Plan, folder: SweepFolder) -> None:
    """Keeps the executions that finished unobserved, and sets aside those that were cut short."""
    if (folder.trial_folder / TASK_FILE).exists() and not Outcome.read(folder.trial_folder):
        abandon(Task.read(folder.trial_folder))
    for place in folder.unfinished_folders():
        if outcome := Outcome.read(place):
            folder.add(_execution_from(plan, Task.read(place), outcome, place), place)
            continue
        if (place / TASK_FILE).exists():
            abandon(Task.read(place))
        folder.set_aside(place)


def _reread_for_a_corrected_region(plan: Plan, folder: SweepFolder) -> None:
    """Reads again the logs that lacked the old region. They hold every region, so none reruns."""
    reread = []
    for execution in folder.executions():
        place = folder.execution_folder(execution.number)
        if execution.absent_region not in (None, plan.region) and (outcome := Outcome.read(place)):
            reread.append(_execution_from(plan, Task.read(place), outcome, place))
            folder.add(reread[-1], place)
    if reread and not any(each.succeeded for each in reread):
        _refuse_absent_region(reread[0])


def _refuse_absent_region(execution: Execution) -> None:
    """Stops the sweep, since a misspelt region would fail every execution in turn."""
    if execution.absent_region:
        raise InputError(
            f"in execution {execution.number}, {execution.reason}. Correct region in the plan and "
            "run the same command, which keeps that execution; if only this configuration lacks "
            "the region, change nothing and the same command goes on"
        )


def _set_failures_aside(folder: SweepFolder, done: list[Execution]) -> list[Execution]:
    for execution in done:
        if not execution.succeeded:
            folder.set_aside(folder.execution_folder(execution.number))
    return [each for each in done if each.succeeded]


def _execution_from(plan: Plan, task: Task, outcome: Outcome, place: Path) -> Execution:
    step, frequency = Step(**task.step), outcome.held.get(HOST_FREQUENCY)
    execution = Execution(
        int(place.name),
        step.static,
        step.config,
        step.purpose,
        outcome.status,
        outcome.reason,
        command=task.words,
        launcher=task.launcher,
        control_methods={name: held.method for name, held in outcome.held.items()},
        frequency_method=frequency.method if frequency else outcome.frequency_method,
        true_frequency_ghz=round(frequency.true_value, 6) if frequency else None,
        start_epoch_s=outcome.start_epoch_s,
        end_epoch_s=outcome.end_epoch_s,
        cooldown_s=outcome.cooldown_s,
        cooldown_end=outcome.cooldown_end,
        baselines_w=outcome.baselines_w,
    )
    if execution.succeeded:
        execution = measured(execution, place / RUN_FOLDER, plan.region, task, outcome)
    if not execution.succeeded:
        execution = replace(execution, output_tail=last_lines(place / OUTPUT_FILE))
    return execution
