"""Trials: the part of an execution that a search learns from."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyxphi.experiment.records import Execution, Values


@dataclass(frozen=True)
class Trial:
    config: Values
    time_s: float | None = None  # None if it failed
    energy_j: float | None = None


def trials_of(executions: Iterable[Execution]) -> list[Trial]:
    return [Trial(each.config, each.time_s, each.energy_j) for each in executions]
