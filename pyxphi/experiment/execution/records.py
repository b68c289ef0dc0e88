"""An execution: before it runs, to the search, and as it is kept in the sweep's folder."""

from dataclasses import dataclass, field

from pyxphi.experiment.plan.definition import Values


@dataclass(frozen=True)
class Step:
    """One execution that is to run."""

    static: Values
    config: Values
    purpose: str  # "grid", "explore" or "confirm"

    @property
    def values(self) -> Values:
        return self.static | self.config


@dataclass(frozen=True)
class Trial:
    """What a search knows of an execution. A failed one has no time."""

    config: Values
    time_s: float | None = None
    energy_j: float | None = None


@dataclass(frozen=True)
class Execution:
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
    frequency_method: str | None = None
    start_epoch_s: float | None = None
    end_epoch_s: float | None = None
    cooldown_s: float = 0.0
    cooldown_end: str | None = None
    baselines_w: dict[str, float] = field(default_factory=dict)  # those that it found
    output_tail: list[str] = field(default_factory=list)  # of a failure

    @property
    def succeeded(self) -> bool:
        return self.status == "ok"
