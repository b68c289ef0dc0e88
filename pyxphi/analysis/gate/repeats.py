"""Reads the time and the joules of repeated runs, and refuses those that cannot be compared."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from pyxphi.analysis.compare import DOUBTS_ABOUT_A_TOTAL, why_unfinished
from pyxphi.analysis.energy.balance import Balance, RegionEnergy
from pyxphi.analysis.energy.totals import Totals
from pyxphi.analysis.figure import ZERO, Figure, Unavailable, Value
from pyxphi.analysis.logs import Map, RunLogs, analyse_folder
from pyxphi.analysis.notes import Code, Note, distinct
from pyxphi.analysis.overview import caveats
from pyxphi.analysis.profile import OUTSIDE_REGIONS
from pyxphi.analysis.results import Results
from pyxphi.analysis.samples.of_run import self_weights
from pyxphi.errors import InputError

Kind = Literal["total", "region", "function", "kernel"]

_UNRESOLVED = Unavailable("its own joules are unresolved in a run", "see `report --show energy`")
_OR_TIME_ONLY = "or compare the time alone with --time-only"


class Part(NamedTuple):
    kind: Kind
    name: str


TOTAL = Part("total", "total")


class Amounts(NamedTuple):
    """A part's own time, as the mean over the ranks, and its own joules."""

    time_s: Figure = ZERO
    energy_j: Figure = ZERO


@dataclass(frozen=True)
class Repeat:
    folder: str
    identity: object  # the same for two names or copies of one run
    ranks: int
    nodes: int
    cpus: list[str]  # the models
    sensors: str | None  # what its joules rest on; None without any
    sensor_count: int
    amounts: Mapping[Part, Amounts]
    notes: list[Note]

    @property
    def size(self) -> tuple[int, int]:
        return self.ranks, self.nodes


def read_repeats(
    folders: Sequence[str | os.PathLike[str]], region: str | None, time_only: bool, map_: Map
) -> list[Repeat]:
    return [
        analyse_folder(folder, partial(_repeat, os.fspath(folder), region, time_only), map_)
        for folder in folders
    ]


def refuse_unlike(baseline: Sequence[Repeat], candidate: Sequence[Repeat]) -> None:
    """Raises unless each group repeats one configuration, and all runs have like sensors."""
    first_names: dict[object, str] = {}
    for group in (baseline, candidate):
        for run in group:
            if run.identity in first_names:
                raise InputError(
                    f"{first_names[run.identity]} and {run.folder} are the same run, which would "
                    "pass for a repeat; name each run once"
                )
            first_names[run.identity] = run.folder
            if run.size != group[0].size:
                sizes = " and ".join("{} on {}".format(*it.size) for it in (group[0], run))
                raise InputError(
                    f"{group[0].folder} and {run.folder} are no repeats of each other: their ranks "
                    f"on nodes are {sizes}; give each group one configuration"
                )
            _refuse_unlike_sensors(baseline[0], run)
            _refuse_unlike_sensors(group[0], run)


def _refuse_unlike_sensors(first: Repeat, run: Repeat) -> None:
    """A job of another size may have more or fewer sensors, but of the same kinds."""
    if run.sensors != first.sensors:
        has = [it.sensors or "no power" for it in (first, run)]
    elif run.size == first.size and run.sensor_count != first.sensor_count:
        has = [str(it.sensor_count) for it in (first, run)]
    else:
        return
    raise InputError(
        f"the sensors differ: {first.folder} has {has[0]}, and {run.folder} has {has[1]}; record "
        f"all runs with the same sensors, {_OR_TIME_ONLY}"
    )


def _repeat(folder: str, region: str | None, time_only: bool, logs: RunLogs) -> Repeat:
    results = Results(logs, region)
    if (why := why_unfinished("it", results)) is not None:
        raise InputError(f"{why.reason}; {why.remedy}")
    if results.overview.dropped_events:
        raise InputError("it dropped regions, so their figures are too low; repeat that run")
    if not (time_s := results.run.window.length_s):
        raise InputError("the time to compare has no length")
    totals = None if time_only or not results.energy_totals.sensors else results.energy_totals
    if totals and not (energy_j := totals.comparable_j(time_s)):
        raise InputError(f"{energy_j.reason}; repeat that run, {_OR_TIME_ONLY}")
    total = Amounts(Value(time_s), totals.total_j if totals else ZERO)
    doubts = [it for it in totals.notes if it.code in DOUBTS_ABOUT_A_TOTAL] if totals else []
    doubts += [] if results.regions else results.samples.caveats
    return Repeat(
        folder=folder,
        identity=(logs.identity, time_s),
        ranks=logs.size,
        nodes=len(logs.nodes),
        cpus=distinct(filter(None, (rank.log.attrs().get("cpu") for rank in logs.ranks))),
        sensors=_sensors(results, totals) if totals else None,
        sensor_count=sum(each.counted for each in totals.sensors) if totals else 0,
        amounts={TOTAL: total, **dict(_parts(results, with_energy=totals is not None))},
        notes=[*caveats(logs), *(totals.lacks if totals else ()), *doubts],
    )


def _sensors(results: Results, totals: Totals) -> str:
    """Describes the counted sensors in words that are the same wherever the joules compare."""
    counted = [it.sensor.description for it in results.attribution.sensors if it.sensor.counted]
    models = sorted({(it.idle_w, it.core_w) for it in counted if it.source == "modelled"})
    details = [
        ", ".join(totals.sensor_kinds),
        *(f"{idle_w or 0:g} W idle and {core_w or 0:g} W a core" for idle_w, core_w in models),
        *["some hardware is missing"] * any(it.code != Code.SENSOR_GAPS for it in totals.lacks),
    ]
    return f"{totals.source} power of {totals.covers} ({'; '.join(details)})"


def _parts(results: Results, with_energy: bool) -> Iterator[tuple[Part, Amounts]]:
    """Yields the regions, or without any the sampled functions; and then the device's kernels."""
    ranks = results.logs.size
    kind: Kind = "region" if results.regions else "function"
    if results.regions:
        self_s = {name: it.self_s for name, it in results.regions.items()}
        self_s[OUTSIDE_REGIONS] = results.region_tree.outside.self_s
        energies = _by_name(results.energy.balances if with_energy else {})
    else:
        samples = results.sampled_stacks
        weights_ns = self_weights(samples.paths) if samples.is_time else {}
        self_s = {name: weight_ns / 1e9 for name, weight_ns in weights_ns.items()}
        energies = _by_name(results.function_energy if with_energy else {})
    for name, time_s in self_s.items():
        yield Part(kind, name), Amounts(Value(time_s / ranks), _own_j(energies.get(name)))
    for name, kernel in results.kernels.by_name.items():
        energy = results.kernel_energy.by_name[name] if with_energy else ZERO
        energy_j = energy.energy_j if isinstance(energy, RegionEnergy) else energy
        yield Part("kernel", name), Amounts(kernel.device_s / ranks, energy_j)


def _by_name(balances: Mapping[str, Balance]) -> dict[str, RegionEnergy]:
    if not balances:
        return {}
    *_, widest = balances.values()
    return {**widest.regions, OUTSIDE_REGIONS: widest.outside}


def _own_j(energy: RegionEnergy | None) -> Figure:
    if energy is None or energy.own.energy_j is None:
        return _UNRESOLVED
    return Value(max(energy.own.energy_j, 0.0), energy.quality)
