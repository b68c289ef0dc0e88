"""Active and idle power: the procedure's means of samples, and the regression beside them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.energy.estimate import Estimate, sums_of
from pyxphi.analysis.energy.of_run import RunEnergy, SensorEnergy
from pyxphi.analysis.procedure.quantities import Missing, Quantities, Quantity, product, total
from pyxphi.analysis.sample_means import Phase, in_offload, phases_of

STATES = ("active", "idle")
ENOUGH_SAMPLES = 100

_NO_SENSOR = {
    "host": Missing("no sensor has readings of the host", "see `pyxphi doctor`"),
    "device": Missing("no sensor has readings of an accelerator", "see `pyxphi doctor`"),
    "core_dram": Missing(
        "the host has no RAPL domains for all its cores and for its memory",
        "use the host's figures, which are of package and memory",
    ),
}


@dataclass(frozen=True)
class Meter:
    """The sensors whose sum is one of the procedure's powers."""

    name: str
    sensors: list[SensorEnergy]

    @cached_property
    def _by_rank(self) -> dict[int, list[SensorEnergy]]:
        shared: dict[int, list[SensorEnergy]] = {}
        for sensor in self.sensors:
            for rank in sensor.ranks:
                shared.setdefault(rank, []).append(sensor)
        return shared

    def has(self, rank: int) -> bool:
        return rank in self._by_rank

    def of_rank(self, rank: int) -> "Meter":
        return Meter(self.name, self._by_rank.get(rank, []))

    def means(self, ranks: set[int] | None = None) -> Quantities:
        """Summed over the sensors, each with the samples of those of `ranks` that share it."""
        found: Quantities = {}
        for index, state in enumerate(STATES):
            pairs = [self._mean(sensor, index, ranks) for sensor in self.sensors]
            absent = _NO_SENSOR[self.name]
            found[f"{self.name}_{state}_power_w"] = total([mean for mean, _ in pairs] or [absent])
            found[f"{self.name}_{state}_samples"] = min((n for _, n in pairs), default=absent)
        return found

    def _mean(
        self, sensor: SensorEnergy, index: int, ranks: set[int] | None
    ) -> tuple[Quantity, int]:
        means = [
            sensor.means[rank] for rank in sensor.means.keys() & (ranks or sensor.means.keys())
        ]
        samples = sum(int(each.counts[index]) for each in means)
        if not samples:
            state = f"{'device' if self.name == 'device' else 'host'} was {STATES[index]}"
            return Missing(f"no power sample was taken while the {state}", "run for longer"), 0
        # The ranks sort the same samples, so together they have no more of them than one has.
        most = max(int(each.counts[index]) for each in means)
        return sum(float(each.sums_w[index]) for each in means) / samples, most

    def energy_j(self, rank: int, active_s: float, idle_s: float) -> Quantity:
        """A rank's part of power × time, summed over the two states."""
        terms = []
        for sensor in self.sensors:
            busy_s = sensor.means[rank].busy_s if rank in sensor.means else 0.0
            moved_s = min(max(busy_s - active_s, 0.0), idle_s)  # work that outlasts its launch
            for index, time_s in enumerate((active_s + moved_s, idle_s - moved_s)):
                if time_s > 0:
                    mean_w, _ = self._mean(sensor, index, {rank})
                    terms.append(product(mean_w, time_s / len(sensor.ranks)))
        return total(terms) if self.sensors else _NO_SENSOR[self.name]


def meters_of(run: RunEnergy) -> list[Meter]:
    counted = [each for each in run.sensors if each.sensor.counted]
    rapl = [each for each in run.sensors if each.sensor.description.domain in ("core", "dram")]
    packages = [each for each in run.sensors if each.sensor.description.domain == "package"]
    present = {(each.sensor.node, each.sensor.description.domain) for each in rapl}
    has_both = packages and all(
        (each.sensor.node, domain) in present for each in packages for domain in ("core", "dram")
    )
    return [
        Meter("host", [each for each in counted if each.sensor.description.scope == "host"]),
        Meter(
            "device", [each for each in counted if each.sensor.description.scope == "accelerator"]
        ),
        Meter("core_dram", rapl if has_both else []),
    ]


def fitted_powers(run: RunEnergy, meter: Meter) -> dict[str, Any]:
    """The same states' powers by regression, in watts with their intervals."""
    estimates = [each.estimate for each in meter.sensors if each.estimate]
    phase, offloaded = phases_of(run.tree.paths), in_offload(run.tree.paths)
    if meter.name == "device":
        states = (offloaded, ~offloaded)
    else:
        states = (phase == Phase.COMPUTE, ~np.isin(phase, (Phase.COMPUTE, Phase.OUTSIDE)))
    found: dict[str, Any] = {}
    for state, nodes in zip(STATES, states, strict=True):
        parts = run.tree.parts_of(nodes)
        seen = [each for each in estimates if parts @ each.share_s > 0]
        found[f"{meter.name}_{state}_fitted"] = _in_watts(seen, parts) if seen else None
    return found


def _in_watts(estimates: list[Estimate], parts: Floats) -> dict[str, Any]:
    sums = sums_of(estimates, parts[None])
    (figure,) = sums.figures
    each_w = [
        np.ravel([own.low_j, own.high_j]) / (parts @ estimate.share_s)
        for estimate in estimates
        for own in [estimate.sums(parts[None])]
    ]
    low_w, high_w = np.sum(each_w, axis=0).tolist()
    power_w = None if figure.energy_j is None else float(sums.power_w[0])
    return {"power_w": power_w, "low_w": low_w, "high_w": high_w, "method": figure.method}
