"""The regions' joules on some sensors together. docs/energy.md explains the fields."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyxphi.analysis.energy.estimate import Figure, Sums, sums_of
from pyxphi.analysis.energy.of_run import RunEnergy, SensorEnergy
from pyxphi.analysis.energy.unresolved import Unresolved, explain_unresolved

OUTSIDE_NAME = "(outside any region)"


@dataclass(frozen=True)
class Energy(Figure):
    """Joules, also as a mean power and in two parts: idle power over their time, and the rest."""

    source: str
    power_w: float | None
    baseline_j: float | None
    dynamic_j: float | None
    dynamic_low_j: float | None
    dynamic_high_j: float | None


@dataclass(frozen=True)
class RegionEnergy(Energy):
    own: Figure  # without its children
    gap_s: float
    split_equally: bool
    unresolved: Unresolved | None


@dataclass(frozen=True)
class Balance(Energy):
    """The total of some sensors, and how it is made up."""

    baseline_w: float | None
    idle_s: float | None
    regions_j: float  # the sum of the regions' own joules that are resolved
    unresolved_j: float
    regions: dict[str, RegionEnergy]
    outside: RegionEnergy


def balance_of(run: RunEnergy, sensors: list[SensorEnergy]) -> Balance:
    """At least one of the sensors has an estimate."""
    estimates = [each.estimate for each in sensors if each.estimate]
    is_modelled = any(each.sensor.description.source == "modelled" for each in sensors)
    source, names = "modelled" if is_modelled else "measured", [*run.names, OUTSIDE_NAME]
    within, own = sums_of(estimates, run.within), sums_of(estimates, run.own)
    side_by_side = np.any([each.side_by_side for each in estimates], axis=0)
    # A parent of two regions that split their joules by rule is not itself split by it.
    is_split = (run.own @ side_by_side > 0) & (run.own @ side_by_side >= run.own @ ~side_by_side)
    gap_s = run.within @ np.max([each.gap_s for each in estimates], axis=0)
    unresolved = map(
        explain_unresolved(estimates, names, run.within, run.own).get, range(len(names))
    )
    columns = _energies(within, source), own.figures, gap_s.tolist(), is_split.tolist(), unresolved
    regions = [
        RegionEnergy(*vars(whole).values(), *more) for whole, *more in zip(*columns, strict=True)
    ]

    (total,) = _energies(sums_of(estimates, np.ones((1, run.tree.states))), source)
    idle = [each.baseline for each in estimates if each.baseline]
    return Balance(
        **vars(total),
        baseline_w=sum(each.watts for each in idle) if len(idle) == len(estimates) else None,
        idle_s=min(each.idle_s for each in idle) if len(idle) == len(estimates) else None,
        regions_j=float(own.energy_j[:-1] @ own.is_resolved[:-1]),
        unresolved_j=float(own.energy_j @ ~own.is_resolved),
        regions=dict(zip(run.names, regions, strict=False)),
        outside=regions[-1],
    )


def _energies(sums: Sums, source: str) -> list[Energy]:
    resolved = np.where(sums.is_resolved, 1, np.nan)
    columns = {
        "power_w": sums.power_w * resolved,
        "baseline_j": sums.baseline_j,
        "dynamic_j": (sums.energy_j - sums.baseline_j) * resolved,
        "dynamic_low_j": sums.dynamic_low_j,
        "dynamic_high_j": sums.dynamic_high_j,
    }
    known: dict[str, list[Any]] = {
        key: [None if math.isnan(x) else x for x in c.tolist()] for key, c in columns.items()
    }
    return [
        Energy(**vars(figure), source=source, **{key: each[row] for key, each in known.items()})
        for row, figure in enumerate(sums.figures)
    ]
