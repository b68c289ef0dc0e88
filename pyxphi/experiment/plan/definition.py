"""What a sweep is to run. toml_file.py reads it from TOML and checks it."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pyxphi.experiment.plan.placeholders import Value, fill, fill_words
from pyxphi.recording.options import variable_name

NODES = "nodes"
HOST_FREQUENCY = "host_frequency_ghz"
OBJECTIVES = ("energy", "time", "edp")
LAUNCHERS = ("auto", "local", "slurm")

Values = dict[str, Value]
Grid = dict[str, list[Value]]


@dataclass(frozen=True)
class Timing:
    idle_before_s: float = 20.0
    idle_after_s: float = 10.0
    cooldown_s: float = 60.0
    cooldown_margin_percent: float = 3.0
    timeout_s: float | None = None
    expected_run_s: float | None = None

    @property
    def idle_s(self) -> float:
        return self.idle_before_s + self.idle_after_s


@dataclass(frozen=True)
class Plan:
    command: list[str]
    region: str | None = None
    repeats: int = 3
    seed: int = 0
    system: str | None = None
    launcher: str = "auto"
    hosts: list[str] = field(default_factory=list)
    remote_shell: list[str] = field(default_factory=lambda: ["ssh", "-o", "BatchMode=yes"])
    sbatch_flags: list[str] = field(default_factory=list)
    objective: str = "energy"
    budget: int | None = None
    max_slowdown_percent: float | None = None
    static: Grid = field(default_factory=dict)
    space: Grid = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    timing: Timing = Timing()

    @property
    def parameters(self) -> Grid:
        return self.static | self.space

    @property
    def most_nodes(self) -> int | None:
        counts: list[Any] = self.parameters.get(NODES, [])
        return max(counts, default=None)

    @property
    def frequencies_khz(self) -> list[int]:
        return [kilohertz(ghz) for ghz in self.parameters.get(HOST_FREQUENCY, [])]

    def words(self, values: Values) -> list[str]:
        return fill_words(self.command, values)

    def own_variables(self, values: Values) -> dict[str, str]:
        return {name: fill(text, values) for name, text in self.env.items()}

    def variables(self, values: Values) -> dict[str, str]:
        return self.own_variables(values) | {
            variable_name("idle_before_s"): str(self.timing.idle_before_s),
            variable_name("idle_after_s"): str(self.timing.idle_after_s),
        }


def kilohertz(ghz: Any) -> int:
    return round(float(ghz) * 1e6)


def size(grid: Grid) -> int:
    return math.prod(len(levels) for levels in grid.values())


def combinations(grid: Grid) -> list[Values]:
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def key(values: Mapping[str, Value]) -> str:
    """Identifies a configuration, whatever the order of its parameters."""
    return repr(sorted(values.items()))
