"""Compares the configurations of one static configuration."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pyxphi.experiment.execution.records import Execution
from pyxphi.experiment.plan.definition import OBJECTIVES, Plan, Values, key, size
from pyxphi.experiment.search.intervals import Estimate, estimates
from pyxphi.experiment.search.schedule import search_for, trials_of

_UNITS = {"energy": "j", "time": "s", "edp": "js"}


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
        self._optima = {objective: self._optimum(objective) for objective in OBJECTIVES}

    def configurations(self) -> list[dict[str, Any]]:
        winners = {name: key(found["config"]) for name, found in self._optima.items() if found}
        return [
            self._figures(each)
            | {"optimum_for": [name for name in winners if winners[name] == key(each.config)]}
            for each in self._measured
        ]

    def best(self) -> dict[str, Any]:
        chosen = self._optima[self._plan.objective] or {}
        headline = ("config", "energy_j", "time_s", "source", "clear_winner")
        return {
            "system": self._plan.system,
            "static": self._static,
            **{name: chosen.get(name) for name in headline},
            "tried": len(self._measured),
            "optima": self._optima,
        }

    def _optimum(self, objective: str) -> dict[str, Any] | None:
        eligible = [each for each in self._having(objective) if self._is_within_limit(each)]
        if not eligible:
            return None
        winner = min(eligible, key=lambda each: each.mean(objective))
        by_model = objective == self._plan.objective and self._was_searched()
        if by_model:
            configs = [each.config for each in eligible]
            chosen = search_for(self._plan).winner(trials_of(self._executions), configs)
            winner = next(each for each in eligible if key(each.config) == key(chosen))
        rivals = [
            each.config
            for each in sorted(self._having(objective), key=lambda each: each.mean(objective))
            if each is not winner
            and self._may_be_within_limit(each)
            and (
                each.estimates[objective].overlaps(winner.estimates[objective])
                or each.mean(objective) < winner.mean(objective)
            )
        ]
        whole_space = len(self._measured) == size(self._plan.space)
        return self._figures(winner) | {
            "chosen_by": "model" if by_model else "mean",
            "whole_space": whole_space,
            "clear_winner": not rivals and (whole_space or by_model),
            "rivals": rivals,
        }

    def _figures(self, measured: _Measured) -> dict[str, Any]:
        succeeded = sum(each.succeeded for each in measured.executions)
        figures: dict[str, Any] = {
            "system": self._plan.system,
            "static": self._static,
            "config": measured.config,
            "succeeded": succeeded,
            "failed": len(measured.executions) - succeeded,
            "source": combined_source(each.source for each in measured.executions),
        }
        for objective, unit in _UNITS.items():
            estimate = measured.estimates.get(objective)
            figures[f"{objective}_{unit}"] = estimate and estimate.mean
            figures[f"{objective}_low_{unit}"] = estimate and estimate.low
            figures[f"{objective}_high_{unit}"] = estimate and estimate.high
        watts = [e.energy_j / e.time_s for e in measured.executions if e.energy_j and e.time_s]
        has_time = "time" in measured.estimates
        return figures | {
            "power_w": statistics.fmean(watts) if watts else None,
            "slowdown_percent": self._slowdown_percent(measured) if has_time else None,
            "within_limit": self._is_within_limit(measured) if has_time else None,
            "pareto": key(measured.config) in self._front,
        }

    def _was_searched(self) -> bool:
        """Once a grid goes on from a search, the means decide."""
        return self._executions[-1].purpose != "grid"

    def _having(self, objective: str) -> list[_Measured]:
        return [each for each in self._measured if objective in each.estimates]

    def _slowdown_percent(self, measured: _Measured) -> float:
        return 100 * (measured.mean("time") / self._fastest_s - 1)

    def _is_within_limit(self, measured: _Measured) -> bool:
        limit = self._plan.max_slowdown_percent
        return limit is None or self._slowdown_percent(measured) <= limit + 1e-9

    def _may_be_within_limit(self, measured: _Measured) -> bool:
        """The limit is as uncertain as the fastest time, and so is a time near it."""
        if self._is_within_limit(measured):
            return True
        time, limit = measured.estimates["time"], self._plan.max_slowdown_percent or 0
        return time.low is not None and time.low <= (1 + limit / 100) * self._fastest_high_s


def combined_source(sources: Iterable[str | None]) -> str | None:
    known = set(filter(None, sources))
    return "modelled" if "modelled" in known else next(iter(known), None)


def _measure(plan: Plan, executions: Sequence[Execution]) -> list[_Measured]:
    """In the order of the plan's values."""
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
