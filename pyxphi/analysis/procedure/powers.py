"""Active and idle power: the procedure's means of samples, and the regression beside them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from pyxphi.analysis.energy.by_node import RunEnergy, SensorEnergy
from pyxphi.analysis.energy.estimate import sums_of
from pyxphi.analysis.energy.sample_means import Phase, phases_of
from pyxphi.analysis.energy.totals import NO_SENSOR
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, total

MeterName = Literal["host", "device", "core_dram"]
STATES = ("active", "idle")

_NO_SENSOR: dict[MeterName, Unavailable] = {
    "host": NO_SENSOR["host"],
    "device": NO_SENSOR["accelerator"],
    "core_dram": Unavailable(
        "the host has no RAPL domains for all its cores and for its memory",
        "use the host's figures, which are of package and memory",
    ),
}


@dataclass(frozen=True)
class StatePower:
    """The mean of the samples that were taken in one state."""

    meter: MeterName
    state: str
    power_w: Figure
    samples: Figure


@dataclass(frozen=True)
class FittedPower:
    power_w: Figure
    low_w: float
    high_w: float
    method: str


@dataclass(frozen=True)
class Energies:
    """Joules as mean power times time, and as the sensors counted them."""

    host_energy_by_means_j: Figure
    device_energy_by_means_j: Figure
    core_dram_energy_by_means_j: Figure
    energy_by_means_j: Figure
    energy_j: Figure
    device_energy_j: Figure


@dataclass(frozen=True)
class Meter:
    """The sensors whose sum is one of the procedure's powers."""

    name: MeterName
    sensors: list[SensorEnergy]

    @cached_property
    def by_rank(self) -> dict[int, list[SensorEnergy]]:
        shared = defaultdict(list)
        for sensor in self.sensors:
            for rank in sensor.ranks:
                shared[rank].append(sensor)
        return dict(shared)

    def powers(self, rank: int | None = None) -> Iterator[StatePower]:
        """Yields each state's power, summed over the sensors of one rank or of all."""
        sensors = self.sensors if rank is None else self.by_rank.get(rank, [])
        for index, state in enumerate(STATES):
            means = [self._mean(sensor, index, rank) for sensor in sensors]
            power_w = total((mean_w for mean_w, _ in means), _NO_SENSOR[self.name])
            samples = Value(min(count for _, count in means)) if means else power_w
            yield StatePower(self.name, state, power_w, samples)

    def energy_j(self, rank: int, active_s: float, idle_s: float) -> Figure:
        """Returns a rank's part of power × time, summed over the two states."""
        terms = []
        for sensor in self.by_rank.get(rank, []):
            busy_s = sensor.means[rank].busy_s if rank in sensor.means else 0.0
            moved_s = min(max(busy_s - active_s, 0.0), idle_s)  # work that outlasts its launch
            for index, time_s in enumerate((active_s + moved_s, idle_s - moved_s)):
                if time_s > 0:
                    terms.append(self._mean(sensor, index, rank)[0] * (time_s / len(sensor.ranks)))
        return total(terms) if rank in self.by_rank else _NO_SENSOR[self.name]

    def fitted(self, run: RunEnergy) -> Iterator[tuple[str, FittedPower | None]]:
        """Yields each state's power by regression, or None if it never occurred."""
        paths = run.tree.paths
        phase, offloaded = phases_of(paths), paths.inside(paths.offload)
        on_host = phase == Phase.COMPUTE, ~np.isin(phase, (Phase.COMPUTE, Phase.OUTSIDE))
        states = (offloaded, ~offloaded) if self.name == "device" else on_host
        for state, parts in zip(STATES, map(run.tree.parts_of, states), strict=True):
            seen = [
                it.estimate for it in self.sensors if it.estimate and parts @ it.estimate.share_s
            ]
            if not seen:
                yield state, None
                continue
            each_w = [
                np.ravel([own.low_j, own.high_j]) / (parts @ estimate.share_s)
                for estimate in seen
                for own in [estimate.sums(parts[None])]
            ]
            sums, (low_w, high_w) = sums_of(seen, parts[None]), np.sum(each_w, axis=0).tolist()
            power_w: Figure = Value(float(sums.power_w[0]), max(map(_quality_of, self.sensors)))
            if not sums.is_resolved[0]:
                power_w = Unavailable("the regression is unresolved", "see its interval")
            yield state, FittedPower(power_w, low_w, high_w, sums.intervals[0].method)

    def _mean(self, sensor: SensorEnergy, index: int, rank: int | None) -> tuple[Figure, int]:
        """Returns a state's mean power as one rank or all saw it, and its number of samples."""
        ranks = sensor.means if rank is None else [rank] * (rank in sensor.means)
        counts = [sensor.means[each].counts[index] for each in ranks]
        if not any(counts):
            state = f"{'device' if self.name == 'device' else 'host'} was {STATES[index]}"
            return Unavailable(f"no power sample was taken while the {state}", "run for longer"), 0
        sum_w = sum(sensor.means[each].sums_w[index] for each in ranks)
        # The ranks sort the same samples, so together they have no more of them than one has.
        return Value(sum_w / sum(counts), _quality_of(sensor)), max(counts)


def _quality_of(sensor: SensorEnergy) -> int:
    return Quality.MODELLED * (sensor.sensor.description.source == "modelled")


def meters_of(run: RunEnergy) -> tuple[Meter, Meter, Meter]:
    counted = [each for each in run.sensors if each.sensor.counted]
    rapl = [each for each in run.sensors if each.sensor.description.domain in ("core", "dram")]
    packages = [each for each in run.sensors if each.sensor.description.domain == "package"]
    present = {(each.sensor.node, each.sensor.description.domain) for each in rapl}
    has_both = packages and all(
        (each.sensor.node, domain) in present for each in packages for domain in ("core", "dram")
    )
    return (
        Meter("host", [each for each in counted if each.sensor.description.scope == "host"]),
        Meter("device", [each for each in counted if each.sensor.description.scope != "host"]),
        Meter("core_dram", rapl if has_both else []),
    )
