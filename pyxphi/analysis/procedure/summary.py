"""The procedure's quantities for each rank, and for all together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from pyxphi.analysis.counters.by_region import RankCounts
from pyxphi.analysis.energy.balance import NO_BASELINE
from pyxphi.analysis.energy.summary import Energy
from pyxphi.analysis.figure import Figure, Value, total
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.offloads import Offloads
from pyxphi.analysis.procedure.amounts import Amounts, RankAmounts, Terms, rank_amounts
from pyxphi.analysis.procedure.formulas import Quantities, quantities_of
from pyxphi.analysis.procedure.powers import Energies, FittedPower, Meter, MeterName, meters_of
from pyxphi.analysis.window import RunInWindow
from pyxphi.log.tables.regions import WORK

_ENOUGH_SAMPLES = 100
_SHORTEST_BASELINE_S = 10.0
_SCOPES: dict[MeterName, str] = {"host": "host", "device": "accelerator"}

_Sums = TypeVar("_Sums", Amounts, Terms, Energies)


@dataclass(frozen=True)
class Procedure:
    overall: Quantities
    ranks: Mapping[int, Quantities]
    baseline_power_w: Mapping[MeterName, Figure]
    baseline_s: Mapping[MeterName, Figure]
    energy_per_atom_step_j: Figure
    fitted: Mapping[tuple[MeterName, str], FittedPower | None]  # by meter and state
    energy_source: str | None
    warnings: list[Note]


def procedure_of(
    run: RunInWindow,
    offloads: Offloads,
    counts: Sequence[RankCounts],
    energy: Energy,
    energy_per_atom_step_j: Figure,
    given: Mapping[str, float],
) -> Procedure:
    numbers, window_s = [rank.number for rank in run.ranks], run.window.length_s
    of_offloads = (each.total for each in offloads.by_rank)
    map_ = run.logs.map_reading(WORK)
    by_rank = list(map_(partial(rank_amounts, given), run.ranks, of_offloads, counts))
    amounts, terms = [each.amounts for each in by_rank], _with_declared_work(by_rank)
    meters = meters_of(energy.attribution)
    energies = list(_energies(dict(zip(numbers, by_rank, strict=True)), meters, energy, window_s))
    ranks = {}
    for index, number in enumerate(numbers):
        powers = [each for meter in meters for each in meter.powers(number)]
        ranks[number] = quantities_of(
            amounts[index], terms[index], energies[index], powers, window_s
        )
    # A rank without a device adds nothing to the device's figures, and takes nothing from them.
    users = [own for n, own in zip(numbers, energies, strict=True) if n in meters[1].by_rank]
    on_devices = _summed(users or energies)
    all_energies = replace(
        _summed(energies),
        device_energy_j=on_devices.device_energy_j,
        device_energy_by_means_j=on_devices.device_energy_by_means_j,
    )
    powers = [each for meter in meters for each in meter.powers()]
    overall = quantities_of(_summed(amounts), _summed(terms), all_energies, powers, window_s)
    balances = {name: energy.balances.get(scope) for name, scope in _SCOPES.items()}
    baseline_s = {name: it.idle_s if it else NO_BASELINE for name, it in balances.items()}
    return Procedure(
        overall,
        ranks,
        {name: it.baseline_w if it else NO_BASELINE for name, it in balances.items()},
        baseline_s,
        energy_per_atom_step_j,
        {(m.name, state): it for m in meters[:2] for state, it in m.fitted(energy.attribution)},
        energy.totals.source,
        list(_warnings(overall, baseline_s, energy)),
    )


def _summed(by_rank: Sequence[_Sums]) -> _Sums:
    columns = zip(*(vars(each).values() for each in by_rank), strict=True)
    return type(by_rank[0])(*map(total, columns))


def _with_declared_work(by_rank: Sequence[RankAmounts]) -> list[Terms]:
    """Puts declared work in the place of counted work, if any rank declared some."""
    terms = [each.terms for each in by_rank]
    if any(each.declared_flops is not None for each in by_rank):
        flops = (Value(each.declared_flops or 0.0) for each in by_rank)
        terms = [replace(own, flops=it) for own, it in zip(terms, flops, strict=True)]
    if any(each.declared_bytes is not None for each in by_rank):
        moved = (Value(each.declared_bytes or 0.0) for each in by_rank)
        terms = [replace(own, bytes=it) for own, it in zip(terms, moved, strict=True)]
    return terms


def _energies(
    by_rank: Mapping[int, RankAmounts], meters: Sequence[Meter], energy: Energy, window_s: float
) -> Iterator[Energies]:
    """Yields each rank's joules. Ranks that share a sensor have equal parts of it."""
    totals, (host, device, core_dram) = energy.totals, meters
    parts_j: dict[tuple[int, str], float] = defaultdict(float)
    for sensor, attributed in zip(totals.sensors, energy.attribution.sensors, strict=True):
        for rank in attributed.ranks if sensor.counted else ():
            parts_j[rank, sensor.scope] += (sensor.energy_j.value or 0) / len(attributed.ranks)
    for rank, own in by_rank.items():
        compute_s, in_regions_s, offload_s = (
            figure.value or 0.0
            for figure in (
                own.amounts.host_compute_s,
                own.terms.in_regions_s,
                own.amounts.offload_host_s,
            )
        )
        on_host = rank, compute_s, in_regions_s - compute_s
        host_j = host.energy_j(*on_host)
        device_j = device.energy_j(rank, min(offload_s, window_s), max(window_s - offload_s, 0.0))
        own_j = parts_j[rank, "host"] + parts_j[rank, "accelerator"]
        yield Energies(
            host_energy_by_means_j=host_j,
            device_energy_by_means_j=device_j,
            core_dram_energy_by_means_j=core_dram.energy_j(*on_host),
            energy_by_means_j=host_j + device_j if rank in device.by_rank else host_j,
            energy_j=totals.total_j and Value(own_j, totals.total_j.quality),
            device_energy_j=totals.accelerator_j
            and Value(parts_j[rank, "accelerator"], totals.accelerator_j.quality),
        )


def _warnings(
    overall: Quantities, baseline_s: Mapping[MeterName, Figure], energy: Energy
) -> Iterator[Note]:
    for meter, idle_s in baseline_s.items():
        for power in overall.powers:
            if power.meter == meter and 0 < (count := power.samples.value or 0) <= _ENOUGH_SAMPLES:
                yield note(
                    Code.FEW_SAMPLES,
                    meter=meter,
                    state=power.state,
                    count=count,
                    least=_ENOUGH_SAMPLES,
                )
        if idle_s and idle_s.value < _SHORTEST_BASELINE_S:
            yield note(
                Code.SHORT_BASELINE, meter=meter, time_s=idle_s.value, least_s=_SHORTEST_BASELINE_S
            )
    if energy.totals.total_j and not energy.totals.complete:
        yield note(Code.ENERGY_PARTIAL)
