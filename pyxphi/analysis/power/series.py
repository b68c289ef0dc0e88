"""What every sensor's readings look like once they are cleaned and aligned."""

from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyxphi.analysis.power.curve import EnergyCurve, counter_curve, meter_curve
from pyxphi.analysis.power.thinning import thinned


class Flaw(IntEnum):
    """What is wrong with an interval between two good readings."""

    NONE = 0
    FAILED_READS = 1
    NO_READINGS = 2
    RESET = 3
    STOOD_STILL = 4
    MAY_HAVE_WRAPPED = 5
    JUMP = 6


@dataclass(frozen=True, kw_only=True)
class SensorFacts:
    """All that is known of a sensor but its readings."""

    name: str
    node: str
    scope: Literal["host", "accelerator"]
    source: Literal["measured", "modelled"]
    counted: bool  # false where another sensor already covers these joules
    ranks: tuple[int, ...]  # the ranks that share it
    device: str | None  # the accelerator's identity, such as its UUID, where it is known
    reading: Literal["energy", "power"]
    update_period_ns: int | None  # what is known beforehand; None where nothing is
    window_ns: int | None  # the time that one power reading averages over
    domain: str = ""  # RAPL's word for it: package, core, uncore, dram or psys
    covers: str = ""  # see sensors/description.py
    inside: str | None = None  # the sensor that contains it
    shared: bool = False  # other jobs may draw on it too
    clock_error_ns: int | None = None  # of a remote sensor's own clock
    prints_in_bursts: bool = False  # most readings arrived together with another


@dataclass(frozen=True, kw_only=True)
class PowerSeries(SensorFacts):
    """One sensor's good readings. Repeated values are kept, since they show when it updated."""

    time_ns: NDArray[np.int64]  # aligned clock, increasing
    values: NDArray[np.float64]  # cumulative joules with wraps corrected, or watts
    known: NDArray[np.bool_]  # per interval between readings; false marks a gap
    flaws: NDArray[np.uint8] | None = None  # per interval; a flawed one may still be `known`
    held_ns: tuple[int, int] = (0, 0)  # how far its first and last power are taken to reach
    derived_curve: EnergyCurve | None = None  # of a series that is a difference of sensors

    @property
    def facts(self) -> SensorFacts:
        """To keep after the readings have been let go."""
        return SensorFacts(**{each.name: getattr(self, each.name) for each in fields(SensorFacts)})

    def energy_between(self, starts_ns: ArrayLike, ends_ns: ArrayLike) -> NDArray[np.float64]:
        """Joules in each interval. Intervals that tile a span add up to it. A gap gives none."""
        return self.curve.energy_j(starts_ns, ends_ns)

    def unknown_ns_between(self, starts_ns: ArrayLike, ends_ns: ArrayLike) -> NDArray[np.float64]:
        """How much of each interval `energy_between` knows nothing about."""
        return np.subtract(ends_ns, starts_ns) - self.curve.known_ns(starts_ns, ends_ns)

    @cached_property
    def curve(self) -> EnergyCurve:
        if self.derived_curve is not None:
            return self.derived_curve
        if self.reading == "energy":
            curve = counter_curve(self.time_ns, self.values, self.known, self.update_period_ns)
        else:
            curve = meter_curve(self.time_ns, self.values, self.known, self.lag_ns)
        return curve.held(*self.held_ns)

    @property
    def lag_ns(self) -> int:
        """A power reading is on average half its window and half an update period old."""
        return ((self.window_ns or 0) + (self.update_period_ns or 0)) // 2

    @cached_property
    def sampling_ns(self) -> int:
        """The usual time between two readings; 0 where there are not two."""
        return int(np.median(thinned(np.diff(self.time_ns)))) if len(self.time_ns) > 1 else 0

    @property
    def resolution_ns(self) -> int:
        return max(self.sampling_ns, self.update_period_ns or 0, self.window_ns or 0)
