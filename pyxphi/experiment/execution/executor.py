"""Carries out one task where its nodes can be reached: beside the sweep, or in a batch job.

It is a process of its own so that it can adopt, and so end, whatever the command leaves behind,
and so that it still cleans up when the sweep is killed.

    python -m pyxphi.experiment.execution.executor FOLDER [ID OF THE SWEEP'S PROCESS]
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.execution import processes
from pyxphi.experiment.execution.agent_pool import agents_on
from pyxphi.experiment.execution.cooldown import cool_down
from pyxphi.experiment.execution.placement import Placement, placement_for
from pyxphi.experiment.execution.task import OUTPUT_FILE, RUN_FOLDER, Outcome, Task
from pyxphi.experiment.execution.trial import try_settings
from pyxphi.recording.options import variable_name

# A program that names a folder or idle windows of its own must still follow the protocol.
_FORCED_OPTIONS = ("output", "idle_before_s", "idle_after_s")


def _run_task(task: Task, folder: Path) -> Outcome:
    outcome = Outcome()
    try:
        placement = placement_for(task)
        if task.is_trial:
            outcome.settings = try_settings(task, placement)
        else:
            _execute(task, placement, folder, outcome)
    except UnavailableError as error:
        outcome.status, outcome.reason = "failed", str(error)
    finally:
        processes.end_descendants()
    return outcome


def _execute(task: Task, placement: Placement, folder: Path, outcome: Outcome) -> None:
    if task.cooldown_s:
        # Agents of its own: they are gone, with their sensors, before anything is measured.
        with agents_on(placement, task) as agents:
            cool_down(task, lambda seconds: agents.ask("power", seconds=seconds), outcome)
    if not task.settings and not placement.has_other_nodes:
        _run_command(task, placement, folder, outcome)
        return
    with agents_on(placement, task, task.settings) as agents:
        for setting in task.settings:
            outcome.held[setting.name] = held = agents.hold(setting)
            outcome.fixed_nodes = sorted(held.devices)
        _run_command(task, placement, folder, outcome)
        agents.ask("release")


def _run_command(task: Task, placement: Placement, folder: Path, outcome: Outcome) -> None:
    environment = os.environ | task.variables
    environment[variable_name("output")] = str(folder / RUN_FOLDER)
    environment["PYXPHI_FORCED"] = ",".join(_FORCED_OPTIONS)
    environment[processes.MARKER] = task.token
    words = placement.place(task.words, environment, task, folder)
    outcome.start_epoch_s = time.time()
    try:
        with (folder / OUTPUT_FILE).open("wb") as output:
            process = subprocess.Popen(
                words,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
    except OSError as error:
        raise UnavailableError(f"cannot run {words[0]}: {error.strerror}") from None
    try:
        if status := processes.wait_interruptibly(process, task.timeout_s):
            outcome.status, outcome.reason = "failed", _describe_exit(status)
    except subprocess.TimeoutExpired:
        outcome.status = "timeout"
        outcome.reason = f"it was stopped after {task.timeout_s:g} s, idle windows included"
    outcome.end_epoch_s = time.time()


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"the command died of signal {-status} ({signal.strsignal(-status)})"
    return f"the command exited with status {status}"


def main(arguments: list[str]) -> int:
    folder = Path(arguments[0])
    with contextlib.suppress(KeyboardInterrupt), processes.interruptible_once():
        processes.adopt_orphans()
        if arguments[1:]:
            processes.stop_with_parent(int(arguments[1]))
        _run_task(Task.read(folder), folder).write(folder)
        return 0
    return 128 + signal.SIGTERM


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
