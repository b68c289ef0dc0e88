"""A sweep's design, its executions, and its results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value
from pyxphi.analysis.intervals import Estimate

OBJECTIVES = ("energy", "time", "edp")

Level = str | int | float | bool | list[str]  # one value of a parameter
Values = dict[str, Level]
Grid = dict[str, list[Level]]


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
class Design:
    """What a sweep measures and compares. A plan adds how it is searched and launched."""

    command: list[str]
    region: str | None = None
    repeats: int = 3
    system: str | None = None
    objective: str = "energy"
    max_slowdown_percent: float | None = None
    static: Grid = field(default_factory=dict)
    space: Grid = field(default_factory=dict)
    controls: list[str] = field(default_factory=list)  # the keys of `space` that are knobs
    env: dict[str, str] = field(default_factory=dict)
    timing: Timing = Timing()


@dataclass(frozen=True)
class Execution:
    """One finished run of the command. Its fields are the keys of its result.json."""

    number: int
    static: Values
    config: Values
    purpose: str
    status: str  # "ok", "failed" or "timeout"
    reason: str | None = None  # why it failed, or why it has no energy
    command: list[str] = field(default_factory=list)
    launcher: str = "local"
    time_s: float | None = None
    energy_j: float | None = None
    host_j: float | None = None
    accelerator_j: float | None = None
    source: str | None = None  # "measured" or "modelled"
    below_resolution: bool = False  # the time compared is too short for a sensor
    energy_lacks: list[str] = field(default_factory=list)  # why the energy is too low
    absent_region: str | None = None  # the plan's region, if it failed for want of that
    node_names: list[str] = field(default_factory=list)
    control_methods: dict[str, str] = field(default_factory=dict)  # how each knob was set
    frequency_method: str | None = None
    true_frequency_ghz: float | None = None  # what the hardware made of host_frequency_ghz
    start_epoch_s: float | None = None
    end_epoch_s: float | None = None
    cooldown_s: float = 0.0
    cooldown_end: str | None = None
    baselines_w: dict[str, float] = field(default_factory=dict)  # those that it found
    output_tail: list[str] = field(default_factory=list)  # of a failure

    @property
    def succeeded(self) -> bool:
        return self.status == "ok"


@dataclass(frozen=True)
class Configuration:
    """The means over the executions of one point of the space."""

    system: str | None
    static: Values
    config: Values
    succeeded: int
    failed: int
    source: str | None  # "modelled" if any execution's energy is
    partial: bool  # some execution's energy is too low
    estimates: Mapping[str, Estimate]  # by objective, of those that have data
    power_w: float | None
    true_frequency_ghz: float | None
    slowdown_percent: float | None
    within_limit: bool | None
    pareto: bool
    optimum_for: Sequence[str]

    def figure(self, objective: str) -> Figure:
        if objective not in self.estimates:
            return Unavailable("no execution gave it")
        quality = Quality.MODELLED * (self.source == "modelled") | Quality.PARTIAL * self.partial
        return Value(self.estimates[objective].mean, 0 if objective == "time" else quality)


@dataclass(frozen=True)
class Optimum:
    row: Configuration
    chosen_by: str  # "mean" or "model"
    whole_space: bool  # every configuration ran
    clear_winner: bool
    rivals: Sequence[Values]  # those that the intervals do not rule out


@dataclass(frozen=True)
class Best:
    """The optima of one static configuration, and all that they were chosen from."""

    plan: Design
    static: Values
    rows: Sequence[Configuration]
    optima: Mapping[str, Optimum]  # by objective, of those that have data

    @property
    def space_size(self) -> int:
        return math.prod(map(len, self.plan.space.values()))


class Code(Enum):
    MODELLED = auto()
    MODELLED_WITHOUT_KNOBS = auto()
    MIXED_SOURCES = auto()
    PARTIAL_ENERGY = auto()
    NO_ENERGY = auto()
    BELOW_RESOLUTION = auto()
    MIXED_SCOPES = auto()
    ROUNDED_FREQUENCY = auto()
    UNFINISHED = auto()
    FAILURES = auto()
    OTHER_SETTING = auto()


@dataclass(frozen=True)
class Notice:
    """What a reader must know before trusting an optimum."""

    code: Code
    count: int = 0  # the executions that it concerns
    out_of: int = 0
    details: tuple[object, ...] = ()
    system: str | None = None  # set if it concerns a compared sweep


@dataclass(frozen=True)
class SweepResults:
    plan: Design
    search: str
    notices: Sequence[Notice]
    remaining: int
    source: str | None
    runs: Sequence[Execution]
    best: Sequence[Best]
    compared: Sequence[Best]

    @property
    def failures(self) -> list[Execution]:
        return [run for run in self.runs if not run.succeeded]


@dataclass(frozen=True)
class PlannedCommand:
    static: Values
    config: Values
    env: dict[str, str]
    command: list[str]
    job: str | None  # the sbatch line that submits it


@dataclass(frozen=True)
class Preview:
    """What a sweep has left to run, and how long that will take."""

    executions: int
    finished: int
    search: str
    launcher: str
    idle_s: float
    cooldown_s: float
    run_s: float | None
    shortest_s: float
    longest_s: float
    commands: Sequence[PlannedCommand]  # those that depend on no result
