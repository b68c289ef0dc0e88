"""Decides which execution comes next, given those that have finished."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pyxphi.errors import InputError, PyxphiError
from pyxphi.experiment.plan.definition import Plan, Step, combinations, key, size
from pyxphi.experiment.records import Execution, Grid
from pyxphi.experiment.search.trials import trials_of

if TYPE_CHECKING:
    from pyxphi.experiment.search.bayesian import ModelSearch

MAX_EXECUTIONS = 100_000


class GridSchedule:
    """Rounds that each run every configuration once, in a new order.

    A slow drift, such as a room that warms up, then favours no configuration, and a sweep that
    is stopped early has covered the space evenly.
    """

    name = "grid"

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.total = size(plan.parameters) * plan.repeats

    def remaining(self, done: Sequence[Execution]) -> Counter[str]:
        """Counts the executions left, by the key of their static configuration."""
        return Counter(key(step.static) for step in self.known_steps(done))

    def known_steps(self, done: Sequence[Execution]) -> Iterator[Step]:
        counts = Counter(key(each.static | each.config) for each in done)
        configs = combinations(self._plan.space)
        steps = [
            Step(static, config, "grid")
            for static in combinations(self._plan.static)
            for config in configs
        ]
        shuffler = random.Random(self._plan.seed)
        for finished_rounds in range(self._plan.repeats):
            shuffler.shuffle(steps)
            yield from (step for step in steps if counts[key(step.values)] <= finished_rounds)

    def steps(self, done: Sequence[Execution]) -> Iterator[Step]:
        return self.known_steps(done)


class ModelSchedule:
    """One search for each static configuration, one after the other."""

    name = "model"

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._budget = budget_of(plan)
        self.total = size(plan.static) * self._budget

    def remaining(self, done: Sequence[Execution]) -> Counter[str]:
        budgets = Counter({key(static): self._budget for static in combinations(self._plan.static)})
        return budgets - Counter(key(each.static) for each in done)

    def known_steps(self, done: Sequence[Execution]) -> Iterator[Step]:
        initial_design, groups = search_for(self._plan).initial_design(), by_static(done)
        for static in combinations(self._plan.static):
            yield from (
                Step(static, config, "explore")
                for config in initial_design[len(groups[key(static)]) :]
            )

    def steps(self, done: Sequence[Execution]) -> Iterator[Step]:
        """Yields the search's choices. The caller appends to `done` before it asks for more."""
        search = search_for(self._plan)
        for static in combinations(self._plan.static):
            while choice := search.next(trials_of(by_static(done)[key(static)])):
                self._require_energy(done)
                yield Step(static, *choice)

    def _require_energy(self, done: Sequence[Execution]) -> None:
        succeeded = [each for each in done if each.succeeded]
        has_none = len(succeeded) >= 2 and not any(each.energy_j for each in succeeded)
        if has_none and self._plan.objective != "time":
            raise PyxphiError(
                f"the search cannot go on without energy: {succeeded[-1].reason}; mend that and "
                'start in a new folder, or set objective = "time"'
            )


Schedule = GridSchedule | ModelSchedule


def schedule_for(plan: Plan, search: str) -> Schedule:
    """Returns the schedule that `search` names, or the grid if the budget would pay for it."""
    saves_work = size(plan.space) > 1 and budget_of(plan) < size(plan.space) * plan.repeats
    schedule = ModelSchedule(plan) if search == "model" and saves_work else GridSchedule(plan)
    if schedule.total > MAX_EXECUTIONS:
        raise InputError(
            f"the plan asks for {schedule.total:,} executions and the limit is "
            f"{MAX_EXECUTIONS:,}; list fewer values, lower repeats, or use --search model"
        )
    return schedule


def budget_of(plan: Plan) -> int:
    return plan.budget or default_budget(plan.space)


def default_budget(space: Grid) -> int:
    axis_count = sum(len(levels) > 1 for levels in space.values())
    return max(10, min(size(space) // 4, 20 * axis_count, 100))


def search_for(plan: Plan) -> "ModelSearch":
    from pyxphi.experiment.search.bayesian import (
        ModelSearch,  # a grid does without scipy, slow to import
    )

    return ModelSearch(
        plan.space, budget_of(plan), plan.seed, plan.objective, plan.max_slowdown_percent
    )


def by_static(executions: Iterable[Execution]) -> defaultdict[str, list[Execution]]:
    groups = defaultdict(list)
    for execution in executions:
        groups[key(execution.static)].append(execution)
    return groups
