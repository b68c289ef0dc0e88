"""Starts the executor, here or as a Slurm batch job, and waits for its outcome."""

import contextlib
import math
import os
import subprocess
import time
from pathlib import Path

from pyxphi.errors import InputError, UnavailableError
from pyxphi.experiment.execution import executor
from pyxphi.experiment.execution.placement import in_allocation, slurm_output
from pyxphi.experiment.execution.processes import end_marked, module_command, wait_interruptibly
from pyxphi.experiment.execution.task import LAUNCHER_OUTPUT_FILE, Outcome, Task
from pyxphi.experiment.plan.definition import Plan
from pyxphi.experiment.storage import last_lines

# The script holds nothing of the user's: folders and programs reach it as arguments.
_BATCH_SCRIPT = '#!/bin/sh\ncd "$1" && shift && exec "$@"\n'
_LONGEST_POLL_S = 30.0  # administrators ask that scripts do not call squeue more often
_TIME_LIMIT_MARGIN_S = 300
_FILE_SYSTEM_LAG_S = 5
_CANCEL_TIMEOUT_S = 60
_QUEUE_FAILURES_TOLERATED = 20


def choose_launcher(plan: Plan) -> str:
    """Returns "local", "srun" or "sbatch"."""
    if plan.launcher == "local" or (plan.launcher == "auto" and plan.hosts):
        return "local"
    if in_allocation():
        return "srun"
    return "sbatch" if plan.launcher == "slurm" or plan.sbatch_flags else "local"


def launch(task: Task, folder: Path, plan: Plan) -> Outcome:
    """Runs a task and returns its outcome. If interrupted, it first cleans the nodes up."""
    task.write(folder)
    if task.launcher == "sbatch":
        _run_as_job(task, folder, plan)
    else:
        _run_here(task, folder)
    said = "".join(f": {line}" for line in last_lines(folder / LAUNCHER_OUTPUT_FILE, 1))
    return Outcome.read(folder) or Outcome("failed", f"it was ended from outside{said}")


def abandon(task: Task) -> None:
    """Ends whatever is left of a task that an earlier start did not see finish."""
    if task.launcher == "sbatch":
        _cancel(task)
    else:
        end_marked(task.token)


def sbatch_words(task: Task, plan: Plan) -> list[str]:
    """Returns the sbatch command. The plan's flags can replace its time limit, but no more."""
    limit = []
    if task.timeout_s:
        limit = [
            f"--time={math.ceil((task.timeout_s + task.cooldown_s + _TIME_LIMIT_MARGIN_S) / 60)}"
        ]
    nodes = [f"--nodes={task.nodes}"] if task.nodes else []
    return ["sbatch", *limit, *plan.sbatch_flags, "--exclusive", *nodes]


def check_submission(task: Task, plan: Plan) -> None:
    try:
        slurm_output(*sbatch_words(task, plan), "--test-only", script=_BATCH_SCRIPT)
    except UnavailableError as error:
        remedy = error.remedy or "check sbatch_flags, nodes and timing.timeout_s in the plan"
        raise InputError(f"Slurm would not take the job: {error.reason}; {remedy}") from None


def _run_here(task: Task, folder: Path) -> None:
    with (folder / LAUNCHER_OUTPUT_FILE).open("wb") as output:
        process = subprocess.Popen(
            [*module_command(executor.__name__), str(folder), str(os.getpid())],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        wait_interruptibly(process)
    finally:
        process.terminate()
        if process.wait():
            end_marked(task.token)


def _run_as_job(task: Task, folder: Path, plan: Plan) -> None:
    script = folder / "job.sh"
    script.write_text(_BATCH_SCRIPT)
    try:
        slurm_output(
            *sbatch_words(task, plan),
            f"--job-name={_job_name(task)}",
            f"--output={str(folder / LAUNCHER_OUTPUT_FILE).replace('%', '%%')}",
            "--export=ALL",
            "--no-requeue",
            str(script),
            os.getcwd(),
            *module_command(executor.__name__),
            str(folder),
        )
        _wait_for_job(task, folder)
    except BaseException:
        with contextlib.suppress(UnavailableError):
            _cancel(task)
        raise


def _wait_for_job(task: Task, folder: Path) -> None:
    pause_s, failures = 1.0, 0
    while not _wait_for_outcome(folder, pause_s):
        pause_s = min(1.5 * pause_s, _LONGEST_POLL_S)
        try:
            is_queued, failures = _is_queued(task), 0
        except UnavailableError:  # a controller that restarts does not end the job
            failures += 1
            if failures > _QUEUE_FAILURES_TOLERATED:
                raise
            continue
        if not is_queued:
            _wait_for_outcome(folder, _FILE_SYSTEM_LAG_S)
            return


def _wait_for_outcome(folder: Path, timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        os.listdir(folder)  # makes an NFS client forget that the file was absent
        if Outcome.read(folder):
            return True
        time.sleep(0.2)
    return False


def _cancel(task: Task) -> None:
    slurm_output("scancel", *_job_filter(task))
    deadline = time.monotonic() + _CANCEL_TIMEOUT_S
    while _is_queued(task) and time.monotonic() < deadline:
        time.sleep(1)


def _is_queued(task: Task) -> bool:
    return bool(slurm_output("squeue", "--all", "--noheader", *_job_filter(task)).strip())


def _job_filter(task: Task) -> list[str]:
    """Selects the job by its name, which is on disk before the job exists and is never reused."""
    return [f"--name={_job_name(task)}", f"--user={os.getuid()}"]


def _job_name(task: Task) -> str:
    return f"pyxphi-{task.token}"
