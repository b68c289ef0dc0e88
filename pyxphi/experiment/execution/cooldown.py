"""The cool-down: a rest between two executions, until power is back at its baseline.

It is taken just before an execution, on the nodes that this one will use. So the time spent
reading the last run, or waiting in a queue, counts as rest, and nothing follows the last run.
"""

import time
from collections.abc import Callable

from pyxphi.experiment.execution.task import Outcome, Task

# Long enough for the sensors that average over a second to show the present.
_WINDOW_S = 1.0
_BASELINE_WINDOW_S = 3.0

ReadPower = Callable[[float], dict[str, float | None]]  # seconds → each node's measured watts


def cool_down(task: Task, read_power: ReadPower, outcome: Outcome) -> None:
    start = time.monotonic()
    if task.previous_end_epoch_s is None:
        outcome.baselines_w = _measured(read_power(min(_BASELINE_WINDOW_S, task.cooldown_s)))
    else:
        rested_s = max(0.0, time.time() - task.previous_end_epoch_s)
        outcome.cooldown_end = _wait(task, read_power, start + task.cooldown_s - rested_s, outcome)
    outcome.cooldown_s = time.monotonic() - start


def _wait(task: Task, read_power: ReadPower, deadline: float, outcome: Outcome) -> str:
    """Waits for the baseline or the deadline, and returns which ended the wait.

    A node without a baseline rests in full, and its power then becomes its baseline.
    """
    ceiling = 1 + task.cooldown_margin_percent / 100
    watts: dict[str, float | None] = {}
    while (left_s := deadline - time.monotonic()) > 0:
        if watts and (left_s < _WINDOW_S or not _measured(watts)):
            time.sleep(left_s)
            break
        watts = read_power(min(_WINDOW_S, left_s))
        if all(
            power is not None and power <= ceiling * task.baselines_w.get(node, -1)
            for node, power in watts.items()
        ):
            return "baseline"
    measured = _measured(watts)
    outcome.baselines_w = {node: measured[node] for node in measured.keys() - task.baselines_w}
    return "no sensor" if watts and not measured else "limit"


def _measured(watts: dict[str, float | None]) -> dict[str, float]:
    return {node: power for node, power in watts.items() if power is not None}
