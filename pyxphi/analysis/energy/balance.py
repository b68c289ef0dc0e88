"""The regions' joules on some sensors together. docs/json.md explains the fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import Floats, Ints
from pyxphi.analysis.energy.by_node import NamedEnergy, SensorEnergy
from pyxphi.analysis.energy.estimate import Interval, Sums, sums_of
from pyxphi.analysis.energy.unresolved import Joint, explain_unresolved
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, source_of
from pyxphi.analysis.profile import OUTSIDE_REGIONS

OUTSIDE_NAME = "(outside any region)"  # in JSON and DataFrames

NO_BASELINE = Unavailable(
    "the run has no idle window with readings", "record with --idle-before-s 20 --idle-after-s 10"
)
_UNRESOLVED = Unavailable("it is unresolved", "see its interval")


@dataclass(frozen=True)
class Joules:
    """Energy with its 95 % interval, as a mean power, and split into baseline and dynamic."""

    energy_j: Figure  # unavailable where the interval is too wide
    low_j: float
    high_j: float
    method: str
    quality: int  # of all its figures
    power_w: Figure
    baseline_j: Figure
    dynamic_j: Figure
    dynamic_low_j: Figure
    dynamic_high_j: Figure

    @property
    def source(self) -> str:
        return source_of(self.quality)


@dataclass(frozen=True)
class RegionEnergy(Joules):
    own: Interval  # without its children
    gap_s: float
    split_equally: bool
    joint: Joint | None  # of an unresolved region


@dataclass(frozen=True)
class Balance(Joules):
    """The total of some sensors, and how it is made up."""

    baseline_w: Figure
    idle_s: Figure
    regions_j: float  # the sum of the regions' own joules that are resolved
    unresolved_j: float
    regions: Mapping[str, RegionEnergy]
    outside: RegionEnergy

    @property
    def largest_first(self) -> dict[str, RegionEnergy]:
        """The regions, with any time outside them."""
        rows = [
            *self.regions.items(),
            *[(OUTSIDE_REGIONS, self.outside)] * (self.outside.high_j > 0),
        ]
        return dict(sorted(rows, key=lambda row: -row[1].low_j - row[1].high_j))


def balance_of(run: NamedEnergy, sensors: list[SensorEnergy], quality: int = 0) -> Balance:
    """Adds up some sensors, of which at least one has readings in the window."""
    estimates = [each.estimate for each in sensors if each.estimate]
    names, quality = [*run.names, OUTSIDE_NAME], quality | _quality_of(sensors)
    regions = region_energies(sensors, names, run.within, run.own, quality)
    is_gapped = any(each.gap_s.any() for each in estimates)
    everything = sums_of(estimates, np.ones((1, run.own.shape[1])))
    (total,) = _joules(everything, [quality | Quality.PARTIAL * is_gapped], {})
    idle, own = [it.baseline for it in estimates if it.baseline], sums_of(estimates, run.own)
    has_idle = len(idle) == len(estimates)
    return Balance(
        **vars(total),
        baseline_w=Value(sum(each.watts for each in idle), quality) if has_idle else NO_BASELINE,
        idle_s=Value(min(each.idle_s for each in idle)) if has_idle else NO_BASELINE,
        regions_j=float(own.energy_j[:-1] @ own.is_resolved[:-1]),
        unresolved_j=float(own.energy_j @ ~own.is_resolved),
        regions=dict(zip(run.names, regions, strict=False)),
        outside=regions[-1],
    )


def region_energies(
    sensors: list[SensorEnergy], names: list[str], within: Floats, own: Floats, quality: int | Ints
) -> list[RegionEnergy]:
    """Returns the joules of each row of `within`, which holds a fraction for each state."""
    estimates = [each.estimate for each in sensors if each.estimate]
    side_by_side = np.any([each.side_by_side for each in estimates], axis=0)
    # A parent of two regions that split their joules by rule is not itself split by it.
    is_split = (own @ side_by_side > 0) & (own @ side_by_side >= own @ ~side_by_side)
    gaps_s = within @ np.max([each.gap_s for each in estimates], axis=0)
    qualities = (quality | _quality_of(sensors) | Quality.PARTIAL * (gaps_s > 0)).tolist()
    sums = sums_of(estimates, within)
    reasons, joints = explain_unresolved(estimates, sums, names, within, own)
    columns = (
        _joules(sums, qualities, reasons),
        sums_of(estimates, own).intervals,
        gaps_s.tolist(),
        is_split.tolist(),
        map(joints.get, range(len(names))),
    )
    return [RegionEnergy(*vars(it).values(), *more) for it, *more in zip(*columns, strict=True)]


def _quality_of(sensors: list[SensorEnergy]) -> int:
    is_modelled = any(each.sensor.description.source == "modelled" for each in sensors)
    is_partial = not all(each.estimate for each in sensors)
    return Quality.MODELLED * is_modelled | Quality.PARTIAL * is_partial


def _joules(sums: Sums, qualities: list[int], reasons: Mapping[int, Unavailable]) -> list[Joules]:
    dynamic_j = sums.energy_j - sums.baseline_j, sums.dynamic_low_j, sums.dynamic_high_j
    rows = np.transpose([sums.energy_j, sums.power_w, sums.baseline_j, *dynamic_j]).tolist()
    found = []
    for row, (interval, values, quality) in enumerate(
        zip(sums.intervals, rows, qualities, strict=True)
    ):
        figures = [NO_BASELINE if math.isnan(it) else Value(it, quality) for it in values]
        energy_j, power_w, baseline_j, dynamic, *dynamic_bounds = figures
        if interval.energy_j is None:
            energy_j = power_w = dynamic = reasons.get(row, _UNRESOLVED)
        bounds = interval.low_j, interval.high_j, interval.method, quality
        found.append(Joules(energy_j, *bounds, power_w, baseline_j, dynamic, *dynamic_bounds))
    return found
