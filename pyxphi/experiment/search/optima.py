"""Compares the configurations of one static configuration."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pyxphi.analysis.intervals import Estimate, estimates, overlap
from pyxphi.experiment.plan.definition import Plan, key, size
from pyxphi.experiment.records import (
    OBJECTIVES,
    Best,
    Configuration,
    Execution,
    Optimum,
    Values,
)
from pyxphi.experiment.search.schedule import search_for
from pyxphi.experiment.search.trials import trials_of


@dataclass
class _Measured:
    config: Values
    executions: list[Execution]
    estimates: dict[str, Estimate] = field(default_factory=dict)  # by objective

    def sample(self, objective: str) -> list[float]:
        pairs = [(each.time_s, each.energy_j) for each in self.executions if each.time_s]
        if objective == "time":
            return [time_s for time_s, _ in pairs]
        return [
            joules * (time_s if objective == "edp" else 1) for time_s, joules in pairs if joules
        ]

    def mean(self, objective: str) -> float:
        return self.estimates[objective].mean


class Comparison:
    def __init__(self, plan: Plan, static: Values, executions: Sequence[Execution]) -> None:
        self._plan, self._static, self._executions = plan, static, executions
        self._measured = _measure(plan, executions)
        times = [each.estimates["time"] for each in self._having("time")]
        self._fastest_s = min((time.mean for time in times), default=math.nan)
        self._fastest_high_s = min((time.high or time.mean for time in times), default=math.nan)
        self._front = _pareto_front(self._having("energy"))

    def best(self) -> Best:
        winners = {name: found for name in OBJECTIVES if (found := self._winner(name))}
        rows = {
            key(each.config): self._row(each, [name for name in winners if winners[name] is each])
            for each in self._measured
        }
        optima = {
            name: self._optimum(name, winner, rows[key(winner.config)])
            for name, winner in winners.items()
        }
        return Best(self._plan, self._static, list(rows.values()), optima)

    def _winner(self, objective: str) -> _Measured | None:
        eligible = [each for each in self._having(objective) if self._is_within_limit(each)]
        if not eligible or not self._was_searched(objective):
            return min(eligible, key=lambda each: each.mean(objective), default=None)
        configs = [each.config for each in eligible]
        chosen = search_for(self._plan).winner(trials_of(self._executions), configs)
        return next(each for each in eligible if key(each.config) == key(chosen))

    def _optimum(self, objective: str, winner: _Measured, row: Configuration) -> Optimum:
        rivals = [
            each.config
            for each in sorted(self._having(objective), key=lambda each: each.mean(objective))
            if each is not winner
            and self._may_be_within_limit(each)
            and (
                overlap(each.estimates[objective], winner.estimates[objective])
                or each.mean(objective) < winner.mean(objective)
            )
        ]
        by_model = self._was_searched(objective)
        whole_space = len(self._measured) == size(self._plan.space)
        is_clear = not rivals and (whole_space or by_model)
        return Optimum(row, "model" if by_model else "mean", whole_space, is_clear, rivals)

    def _row(self, measured: _Measured, optimum_for: list[str]) -> Configuration:
        executions, has_time = measured.executions, "time" in measured.estimates
        succeeded = sum(each.succeeded for each in executions)
        watts = [e.energy_j / e.time_s for e in executions if e.energy_j and e.time_s]
        frequencies_ghz = [each.true_frequency_ghz for each in executions if each.succeeded]
        return Configuration(
            system=self._plan.system,
            static=self._static,
            config=measured.config,
            succeeded=succeeded,
            failed=len(executions) - succeeded,
            source=combined_source(each.source for each in executions),
            partial=any(each.energy_lacks for each in executions),
            estimates=measured.estimates,
            power_w=statistics.fmean(watts) if watts else None,
            true_frequency_ghz=_mean_frequency_ghz(frequencies_ghz),
            slowdown_percent=self._slowdown_percent(measured) if has_time else None,
            within_limit=self._is_within_limit(measured) if has_time else None,
            pareto=key(measured.config) in self._front,
            optimum_for=optimum_for,
        )

    def _was_searched(self, objective: str) -> bool:
        """Tells whether the models choose this optimum. Once a grid goes on, the means do."""
        return objective == self._plan.objective and self._executions[-1].purpose != "grid"

    def _having(self, objective: str) -> list[_Measured]:
        return [each for each in self._measured if objective in each.estimates]

    def _slowdown_percent(self, measured: _Measured) -> float:
        return 100 * (measured.mean("time") / self._fastest_s - 1)

    def _is_within_limit(self, measured: _Measured) -> bool:
        limit = self._plan.max_slowdown_percent
        return limit is None or self._slowdown_percent(measured) <= limit + 1e-9

    def _may_be_within_limit(self, measured: _Measured) -> bool:
        """Tells whether the intervals of its time and of the fastest allow it within the limit."""
        if self._is_within_limit(measured):
            return True
        time, limit = measured.estimates["time"], self._plan.max_slowdown_percent or 0
        return time.low is not None and time.low <= (1 + limit / 100) * self._fastest_high_s


def combined_source(sources: Iterable[str | None]) -> str | None:
    known = set(filter(None, sources))
    return "modelled" if "modelled" in known else next(iter(known), None)


def _mean_frequency_ghz(frequencies_ghz: Sequence[float | None]) -> float | None:
    """Returns the mean to the kHz, or None if an execution did not record its frequency."""
    known = [ghz for ghz in frequencies_ghz if ghz]
    is_complete = known and len(known) == len(frequencies_ghz)
    return round(statistics.fmean(known), 6) if is_complete else None


def _measure(plan: Plan, executions: Sequence[Execution]) -> list[_Measured]:
    """Groups the executions by configuration, in the order of the plan's values."""
    groups = defaultdict(list)
    for execution in executions:
        groups[key(execution.config)].append(execution)
    measured = [
        _Measured({name: group[0].config[name] for name in plan.space}, group)
        for group in groups.values()
    ]
    measured.sort(key=lambda each: [plan.space[name].index(v) for name, v in each.config.items()])
    for objective in OBJECTIVES:
        found = estimates([each.sample(objective) for each in measured])
        for each, estimate in zip(measured, found, strict=True):
            if estimate:
                each.estimates[objective] = estimate
    return measured


def _pareto_front(measured: Sequence[_Measured]) -> set[str]:
    front, least_j = set(), math.inf
    for each in sorted(measured, key=lambda each: (each.mean("time"), each.mean("energy"))):
        if each.mean("energy") < least_j:
            front.add(key(each.config))
            least_j = each.mean("energy")
    return front
