"""Trials: the part of an execution that a search learns from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyxphi.experiment.controls.knobs import HOST_FREQUENCY
from pyxphi.experiment.records import Execution, Level, Values


@dataclass(frozen=True)
class Trial:
    config: Values
    time_s: float | None = None  # None if it failed
    energy_j: float | None = None
    true_frequency_ghz: float | None = None


def trials_of(executions: Iterable[Execution]) -> list[Trial]:
    return [Trial(it.config, it.time_s, it.energy_j, it.true_frequency_ghz) for it in executions]


def true_levels(name: str, levels: Sequence[Level], trials: Sequence[Trial]) -> Sequence[Level]:
    """Returns a parameter's levels, with the true frequency for each frequency that has run."""
    if name != HOST_FREQUENCY:
        return levels
    found = {repr(trial.config[name]): trial.true_frequency_ghz for trial in trials}
    return [found.get(repr(level)) or level for level in levels]
