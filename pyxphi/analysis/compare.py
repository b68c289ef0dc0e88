"""Scaling metrics and differences across runs. The first run is the reference."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pyxphi.analysis.counters.useful import useful_counts
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value
from pyxphi.analysis.logs import Map, RunLogs, analyse_folder, map_here
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.overview import caveats
from pyxphi.analysis.pop.efficiencies import Pop
from pyxphi.analysis.profile import Region
from pyxphi.analysis.results import Results

_SETTINGS = (
    *("command", "imported_from", "metadata", "options", "environment", "cpu", "system"),
    *("mpi_library", "python_version", "package_versions", "pyxphi_version"),
)
DOUBTS_ABOUT_A_TOTAL = {
    Code.TOTALS_FITTED,
    Code.BELOW_RESOLUTION,
    Code.SHARED_BOARD,
    Code.SHARED_NODE,
    Code.SHARED_GPU,
    Code.METER_DISAGREES,
}
_ALONE = Unavailable("there is no other run", "name two runs or more")


@dataclass(frozen=True)
class Measures:
    """What is compared of one run. In one that did not finish, the amounts are partial."""

    runtime_s: Figure
    hybrid_parallel_efficiency: Figure
    openmp_parallel_efficiency: Figure
    useful_total_s: Figure
    instructions: Figure
    cycles: Figure
    ipc: Figure
    frequency_ghz: Figure
    energy_j: Figure


@dataclass(frozen=True)
class MeasuredRun:
    folder: str
    ranks: int
    ranks_read: int
    nodes: int
    threads: int
    complete: bool
    why_unfinished: Unavailable | None
    energy_source: str | None
    energy_covers: str | None
    energy_sensors: list[str]  # the kinds that are counted
    measures: Measures
    pop: Pop
    regions: Mapping[str, Region]
    notes: list[Note]
    settings: Mapping[str, object]  # how it was made, with nested values under dotted names


@dataclass(frozen=True)
class Scaling:
    """One run against the reference."""

    speedup: Figure
    computational_scaling: Figure
    instruction_scaling: Figure
    ipc_scaling: Figure
    frequency_scaling: Figure
    global_efficiency: Figure
    energy_ratio: Figure


@dataclass(frozen=True)
class Comparison:
    scaling: Literal["strong", "weak"]  # in weak scaling, the problem grows with the threads
    region: str | None
    runs: list[tuple[MeasuredRun, Scaling]]
    differences: Mapping[str, list[object]]  # the settings that differ, with each run's value


def compare(
    folders: Sequence[str | os.PathLike[str]],
    region: str | None = None,
    weak: bool = False,
    map_: Map = map_here,
) -> Comparison:
    # One at a time, because a run's MPI calls can be large.
    runs = [analyse_folder(it, partial(_measure, os.fspath(it), region), map_) for it in folders]
    names = dict.fromkeys(name for run in runs for name in run.settings)
    values = {name: [run.settings.get(name) for run in runs] for name in names}
    return Comparison(
        "weak" if weak else "strong",
        region,
        [(run, _scaling(run, runs[0], weak, is_alone=len(runs) == 1)) for run in runs],
        {name: row for name, row in values.items() if any(each != row[0] for each in row)},
    )


def _measure(folder: str, region: str | None, logs: RunLogs) -> MeasuredRun:
    results = Results(logs, region, will_replay=True)
    energy, pop = results.energy_totals, results.pop
    unfinished = why_unfinished(folder, results)
    whole = Value(1, Quality.MEASURED if unfinished is None else Quality.PARTIAL)
    if isinstance(pop.hybrid, Unavailable) or not pop.parallel_efficiency:
        why = pop.hybrid if isinstance(pop.hybrid, Unavailable) else pop.parallel_efficiency
        hybrid = openmp = useful_s = instructions = cycles = why
    else:
        hybrid, openmp, useful_s = (
            pop.parallel_efficiency,
            Value(1.0),
            Value(sum(pop.useful_s or ())),
        )
        if pop.hybrid:
            tree, useful_s = pop.hybrid.multiplicative, Value(pop.hybrid.useful_total_s)
            hybrid, openmp = tree.parallel_efficiency, tree.openmp_parallel_efficiency
        instructions, cycles = useful_counts(results.run, results.breakdown, results.counts_by_rank)
    estimates = [note(Code.COUNTS_ESTIMATED)] if cycles.quality & Quality.ESTIMATED else []
    doubts = [each for each in energy.notes if each.code in DOUBTS_ABOUT_A_TOTAL]
    return MeasuredRun(
        folder=folder,
        ranks=logs.size,
        ranks_read=len(logs.ranks),
        nodes=len(logs.nodes),
        threads=logs.size + sum(time.team.threads - 1 for time in results.breakdown.ranks),
        complete=logs.complete,
        why_unfinished=unfinished,
        energy_source=energy.source,
        energy_covers=energy.covers,
        energy_sensors=energy.sensor_kinds,
        measures=Measures(
            runtime_s=whole * pop.runtime_s,
            hybrid_parallel_efficiency=hybrid,
            openmp_parallel_efficiency=openmp,
            useful_total_s=whole * useful_s,
            instructions=whole * instructions,
            cycles=whole * cycles,
            ipc=instructions / cycles,
            frequency_ghz=cycles / useful_s / 1e9,
            energy_j=whole * energy.total_j,
        ),
        pop=pop,
        regions=results.regions,
        notes=[*caveats(logs), *energy.lacks, *doubts, *pop.notes, *estimates],
        settings=_settings_of(logs),
    )


def why_unfinished(folder: str, results: Results) -> Unavailable | None:
    """Says why a run's window holds less than the whole of its work, if it does."""
    logs = results.logs
    if logs.running:
        return Unavailable(f"{folder} is still running", "compare it when it has ended")
    if not logs.complete:
        return Unavailable(f"{folder} was cut short or lacks logs", "repeat that run")
    if logs.failures:
        return Unavailable(f"the program failed in {folder}", "repeat that run")
    if results.region is not None and results.overview.dropped_events:
        return Unavailable(
            f"{folder} dropped regions, so its window is too short", "repeat that run"
        )
    return None


def _scaling(run: MeasuredRun, reference: MeasuredRun, weak: bool, is_alone: bool) -> Scaling:
    growth = run.threads / reference.threads if weak else 1

    def relative(name: str, pick: Callable[[Measures], Figure]) -> Figure:
        """Returns this run's figure over the reference's."""
        if is_alone:
            return _ALONE
        below, above = (_comparable(each, name, pick(each.measures)) for each in (reference, run))
        return below and above / below

    scaled = Value(growth)
    computational = scaled / relative("useful_total_s", lambda it: it.useful_total_s)
    energy_ratio = relative("energy_j", lambda it: it.energy_j) / growth
    return Scaling(
        speedup=scaled / relative("runtime_s", lambda it: it.runtime_s),
        computational_scaling=computational,
        instruction_scaling=scaled / relative("instructions", lambda it: it.instructions),
        ipc_scaling=relative("ipc", lambda it: it.ipc),
        frequency_scaling=relative("frequency_ghz", lambda it: it.frequency_ghz),
        global_efficiency=run.measures.hybrid_parallel_efficiency
        * (1 if is_alone else computational),
        energy_ratio=energy_ratio and _of_like_sensors(energy_ratio, run, reference),
    )


def _comparable(run: MeasuredRun, name: str, figure: Figure) -> Figure:
    """Returns a figure if it is whole, since a ratio of a part would pass for a saving."""
    if run.why_unfinished is not None:
        return run.why_unfinished
    if figure.quality & Quality.PARTIAL:
        return Unavailable(f"the {name} of {run.folder} is partial", "see its notes, and repeat it")
    if figure.value == 0:
        return Unavailable(f"{run.folder} has no {name} in the window", "choose another --region")
    return figure


def _of_like_sensors(energy_ratio: Figure, run: MeasuredRun, reference: MeasuredRun) -> Figure:
    if run.energy_source != reference.energy_source:
        reason = "one energy is measured and the other modelled"
        return Unavailable(reason, "compare runs of one machine")
    if (run.energy_covers, run.energy_sensors) != (
        reference.energy_covers,
        reference.energy_sensors,
    ):
        first, second = (
            f"{it.folder} has {it.energy_covers} ({', '.join(it.energy_sensors)})"
            for it in (reference, run)
        )
        return Unavailable(
            f"the sensors differ: {first}, and {second}", "record with the same --power"
        )
    return energy_ratio


def _settings_of(logs: RunLogs) -> dict[str, object]:
    log = logs.ranks[0].log
    attributes = {"metadata": dict(log.attrs("metadata")), **log.attrs()}
    settings: dict[str, object] = {}
    for name in _SETTINGS:
        if isinstance(value := attributes.get(name), dict):
            settings |= {f"{name}.{key}": inner for key, inner in value.items()}
        elif value is not None:
            settings[name] = value
    settings.pop("options.output", None)
    return settings
