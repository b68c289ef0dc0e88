"""Works out what a sweep would do. It runs nothing and writes nothing."""

import shlex
from collections.abc import Sequence

from pyxphi.experiment.execution.launchers import choose_launcher, sbatch_words
from pyxphi.experiment.execution.task import execution_task
from pyxphi.experiment.forecast import duration_range_s, run_time_s
from pyxphi.experiment.plan.definition import Plan, Step
from pyxphi.experiment.records import Execution, PlannedCommand, Preview
from pyxphi.experiment.search.schedule import Schedule


def preview(plan: Plan, schedule: Schedule, done: Sequence[Execution]) -> Preview:
    launcher = choose_launcher(plan)
    count = schedule.remaining(done).total()
    shortest_s, longest_s = duration_range_s(plan, count, done)
    return Preview(
        executions=count,
        finished=len(done),
        search=schedule.name,
        launcher=launcher,
        idle_s=plan.timing.idle_s,
        cooldown_s=plan.timing.cooldown_s,
        run_s=run_time_s(plan, done),
        shortest_s=shortest_s,
        longest_s=longest_s,
        commands=[_command(plan, launcher, step) for step in schedule.known_steps(done)],
    )


def _command(plan: Plan, launcher: str, step: Step) -> PlannedCommand:
    task = execution_task(plan, launcher, step, tried=(), done=())
    job = shlex.join(sbatch_words(task, plan)) if launcher == "sbatch" else None
    return PlannedCommand(
        step.static, step.config, plan.own_variables(step.values), task.words, job
    )
