"""What a sweep is to run. toml_file.py reads it from TOML and checks it."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyxphi.experiment.controls.knobs import HOST_FREQUENCY, KNOBS
from pyxphi.experiment.plan.placeholders import fill, fill_words
from pyxphi.experiment.records import Design, Grid, Level, Values
from pyxphi.recording.options import variable_name

NODES = "nodes"
LAUNCHERS = ("auto", "local", "slurm")


@dataclass(frozen=True)
class Plan(Design):
    seed: int = 0
    budget: int | None = None
    launcher: str = "auto"
    hosts: list[str] = field(default_factory=list)
    remote_shell: list[str] = field(default_factory=lambda: ["ssh", "-o", "BatchMode=yes"])
    sbatch_flags: list[str] = field(default_factory=list)

    @property
    def parameters(self) -> Grid:
        return self.static | self.space

    @property
    def most_nodes(self) -> int | None:
        counts: list[Any] = self.parameters.get(NODES, [])
        return max(counts, default=None)

    @property
    def knobs(self) -> dict[str, list[Any]]:
        """The parameters that the sweep sets. Only the frequency is one outside [controls] too."""
        names = {*self.controls, HOST_FREQUENCY} & self.parameters.keys()
        return {name: self.parameters[name] for name in KNOBS if name in names}

    def words(self, values: Values) -> list[str]:
        return fill_words(self.command, values)

    def own_variables(self, values: Values) -> dict[str, str]:
        return {name: fill(text, values) for name, text in self.env.items()}

    def variables(self, values: Values) -> dict[str, str]:
        return self.own_variables(values) | {
            variable_name("idle_before_s"): str(self.timing.idle_before_s),
            variable_name("idle_after_s"): str(self.timing.idle_after_s),
        }


@dataclass(frozen=True)
class Step:
    """One execution that is to run."""

    static: Values
    config: Values
    purpose: str  # "grid", "explore" or "confirm"

    @property
    def values(self) -> Values:
        return self.static | self.config


def size(grid: Grid) -> int:
    return math.prod(len(levels) for levels in grid.values())


def combinations(grid: Grid) -> list[Values]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def key(values: Mapping[str, Level]) -> str:
    """Identifies a configuration, whatever the order of its parameters."""
    return repr(sorted(values.items()))
