"""Estimates how long the rest of a sweep will take."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pyxphi.experiment.plan.definition import Plan, Step, key
from pyxphi.experiment.records import Execution


def duration_range_s(plan: Plan, count: int, done: Sequence[Execution]) -> tuple[float, float]:
    """Returns the time of `count` executions with no cool-down, and with each in full."""
    each_s = plan.timing.idle_s + (run_time_s(plan, done) or 0)
    return count * each_s, count * each_s + max(count - 1, 0) * plan.timing.cooldown_s


def run_time_s(plan: Plan, done: Sequence[Execution]) -> float | None:
    """Returns the program's own time, as far as it is known."""
    spans = [e.end_epoch_s - e.start_epoch_s for e in done if e.end_epoch_s and e.start_epoch_s]
    if not spans:
        return plan.timing.expected_run_s
    return max(0.0, statistics.fmean(spans) - plan.timing.idle_s)


class Pace:
    """Learns how long a step takes. Static configurations differ most, so each has its mean."""

    def __init__(self, steps_left: Mapping[str, int]) -> None:
        self._left = dict(steps_left)
        self._spans_s: defaultdict[str, list[float]] = defaultdict(list)

    def note(self, step: Step, span_s: float) -> None:
        self._spans_s[key(step.static)].append(span_s)
        self._left[key(step.static)] -= 1

    def time_left_s(self) -> float:
        means = {static: statistics.fmean(spans) for static, spans in self._spans_s.items()}
        usual_s = statistics.fmean(means.values())
        return sum(count * means.get(static, usual_s) for static, count in self._left.items())
