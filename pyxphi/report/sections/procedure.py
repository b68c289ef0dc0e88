"""The quantities of the Xeon Phi measurement procedure."""

from collections.abc import Iterator

from pyxphi.analysis.figure import Figure
from pyxphi.analysis.procedure.formulas import Quantities
from pyxphi.report.blocks import Block, Heading, notes
from pyxphi.report.section import Report, Section
from pyxphi.report.sentences import sentences
from pyxphi.report.tables import Column, Entry, Table, counts, numbers, spread
from pyxphi.report.wording import significant

_MEANS_MISLEAD = (
    "Means mislead for states shorter than a reading, and waiting in MPI is not idling."
)


def _labelled(of: Quantities) -> dict[str, Figure]:
    amounts, rates, energies, per_joule = of.amounts, of.rates, of.energies, of.per_joule
    return {
        "host compute, s": amounts.host_compute_s,
        "halo exchanges, s": amounts.halo_s,
        "reductions, s": amounts.reduce_s,
        "device compute, s": amounts.device_compute_s,
        "transfers, s": amounts.transfer_s,
        "offloads less device compute, s": rates.transfer_by_difference_s,
        "input and output, s": amounts.io_s,
        "outside regions, s": amounts.outside_regions_s,
        "bus traffic, MB": rates.bus_traffic_bytes / 1e6,
        "bus bandwidth, GB/s": rates.bus_bandwidth_bytes_per_s / 1e9,
        "host memory traffic, MB": amounts.host_memory_traffic_bytes / 1e6,
        "host memory bandwidth, GB/s": rates.host_memory_bandwidth_bytes_per_s / 1e9,
        "device memory traffic, MB": amounts.device_memory_traffic_bytes / 1e6,
        "device memory bandwidth, GB/s": rates.device_memory_bandwidth_bytes_per_s / 1e9,
        "vectorisation intensity": rates.vectorisation_intensity,
        "operations per cycle": rates.operations_per_cycle,
        "device throughput, GFLOP/s": rates.device_throughput_gflop_per_s,
        "device work, GFLOP": amounts.device_work_gflop,
        "device GFLOP/J": per_joule.device_gflop_per_j,
        "device MB/J": per_joule.device_mb_per_j,
        "energy, J": energies.energy_j,
        "energy by means of samples, J": energies.energy_by_means_j,
        "core + DRAM by means, J": energies.core_dram_energy_by_means_j,
        "energy × delay, J s": per_joule.energy_delay_product_j_s,
        "GFLOP/J": per_joule.gflop_per_j,
        "MB/J": per_joule.mb_per_j,
    }


def _details(report: Report) -> Iterator[Block]:
    procedure = report.procedure
    by_rank = [_labelled(own) for own in procedure.ranks.values()]
    rows: list[list[Entry]] = []
    for label, figure in _labelled(procedure.overall).items():
        known = [own[label] for own in by_rank if own[label]]
        rows.append([label, figure, *(spread(known)[::2] if known else ["", ""])])
    rows.append(["µJ per atom-step in loop", procedure.energy_per_atom_step_j * 1e6, "", ""])
    extremes = [numbers(f"{what} rank") for what in ("lowest", "highest")]
    yield Table(
        "procedure",
        [Column("quantity"), numbers("all ranks"), *extremes],
        rows,
        is_ordered=True,
        is_by_row=True,
    )
    rows, has_intervals = [], any(it and it.low_w < it.high_w for it in procedure.fitted.values())
    for it in filter(lambda power: power.samples, procedure.overall.powers):
        fit = procedure.fitted.get((it.meter, it.state))
        interval = fit and f"{significant(fit.low_w)} to {significant(fit.high_w)}"
        state = f"{it.meter.replace('core_dram', 'core + DRAM')} {it.state}"
        fitted = [fit.power_w if fit else None, *[interval or None] * has_intervals]
        rows.append([state, it.power_w, it.samples, *fitted])
    if rows:
        columns = [Column("state"), numbers("mean W"), counts("samples"), numbers("regression W")]
        yield Heading("Power by state: the procedure's means of samples, and the regression")
        yield Table("states", columns + [numbers("95 % interval")] * has_intervals, rows)
        yield from notes([_MEANS_MISLEAD, *sentences(procedure.warnings)])


SECTION = Section("procedure", "The offload procedure", _details)
