"""The quantities of the Xeon Phi measurement procedure."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.procedure.summary import procedure_summary
from pyxphi.analysis.window import Window
from pyxphi.report.sections.run import shows_loop
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import UNAVAILABLE, explanation, figure

# Each row: the key, its label with its unit, and the factor to that unit.
_TIMES = (
    ("host_compute_s", "host compute, s", 1.0),
    ("halo_s", "halo exchanges, s", 1.0),
    ("reduce_s", "reductions, s", 1.0),
    ("device_compute_s", "device compute, s", 1.0),
    ("transfer_s", "transfers, s", 1.0),
    ("transfer_by_difference_s", "offloads less device compute, s", 1.0),
    ("io_s", "input and output, s", 1.0),
    ("outside_regions_s", "outside regions, s", 1.0),
)
_RATES = (
    ("bus_traffic_bytes", "bus traffic, MB", 1e-6),
    ("bus_bandwidth_bytes_per_s", "bus bandwidth, GB/s", 1e-9),
    ("host_memory_traffic_bytes", "host memory traffic, MB", 1e-6),
    ("host_memory_bandwidth_bytes_per_s", "host memory bandwidth, GB/s", 1e-9),
    ("device_memory_traffic_bytes", "device memory traffic, MB", 1e-6),
    ("device_memory_bandwidth_bytes_per_s", "device memory bandwidth, GB/s", 1e-9),
    ("vectorisation_intensity", "vectorisation intensity", 1.0),
    ("operations_per_cycle", "operations per cycle", 1.0),
    ("device_throughput_gflop_per_s", "device throughput, GFLOP/s", 1.0),
    ("device_work_gflop", "device work, GFLOP", 1.0),
    ("device_gflop_per_j", "device GFLOP/J", 1.0),
    ("device_mb_per_j", "device MB/J", 1.0),
)
_WITH_HOST_ENERGY = (
    ("energy_j", "energy, J", 1.0),
    ("energy_by_means_j", "energy by means of samples, J", 1.0),
    ("core_dram_energy_by_means_j", "core + DRAM by means, J", 1.0),
    ("energy_delay_product_j_s", "energy × delay, J s", 1.0),
    ("gflop_per_j", "GFLOP/J", 1.0),
    ("mb_per_j", "MB/J", 1.0),
    ("energy_per_atom_step_j", "µJ per atom-step in loop", 1e6),
)


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    procedure = procedure_summary(logs, window)
    known = [
        f"{figure(procedure[key] * factor, 3)} {unit}"
        for key, unit, factor in (
            ("energy_per_atom_step_j", "µJ per atom-step", 1e6),
            ("gflop_per_j", "GFLOP/J", 1.0),
            ("mb_per_j", "MB/J", 1.0),
        )
        if procedure[key] is not None and (shows_loop(window) or "atom" not in key)
    ]
    if known:
        label = "Modelled efficiency" if procedure["energy_source"] == "modelled" else "Efficiency"
        yield line(f"{label}: {', '.join(known)}.")


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    procedure = procedure_summary(logs, window)
    mark = " (modelled)" if procedure["energy_source"] == "modelled" else ""
    rows = [*_TIMES, *_RATES, *((key, label + mark, f) for key, label, f in _WITH_HOST_ENERGY)]
    yield heading("The offload procedure")
    yield table(
        ("quantity", "all ranks", "lowest rank", "highest rank"),
        (_row(procedure, *row) for row in rows),
    )
    yield heading("Power by state: the procedure's means of samples, and the regression")
    yield table(
        ("state", "mean W", "samples", "regression W", "95 % interval"),
        (
            _power_row(procedure, f"{name}_{state}", f"{label} {state}{mark * (name == 'host')}")
            for name, label in (
                ("host", "host"),
                ("core_dram", "core + DRAM"),
                ("device", "device"),
            )
            for state in ("active", "idle")
            if procedure[f"{name}_{state}_samples"] is not None
        ),
    )
    yield line("Means mislead for states shorter than a reading, and waiting in MPI is not idling.")
    yield from map(line, procedure["warnings"])
    yield from _unavailable(procedure, {key: label.partition(",")[0] for key, label, _ in rows})


def _row(procedure: dict[str, Any], key: str, label: str, factor: float) -> list[str]:
    of_ranks = [rank[key] for rank in procedure["ranks"] if rank.get(key) is not None]
    values = (procedure[key], min(of_ranks, default=None), max(of_ranks, default=None))
    cells = [figure(None if value is None else value * factor) for value in values]
    return [label, *cells] if key in procedure["ranks"][0] else [label, cells[0], "", ""]


def _power_row(procedure: dict[str, Any], key: str, label: str) -> list[str]:
    cells = [label, figure(procedure[f"{key}_power_w"]), f"{procedure[f'{key}_samples']:,}"]
    if not (fitted := procedure.get(f"{key}_fitted")):
        return [*cells, UNAVAILABLE, ""]
    power = "unresolved" if fitted["power_w"] is None else figure(fitted["power_w"])
    return [*cells, power, f"{figure(fitted['low_w'])} to {figure(fitted['high_w'])}"]


def _unavailable(procedure: dict[str, Any], labels: dict[str, str]) -> Iterator[RenderableType]:
    by_cause: dict[str, list[str]] = {}
    for key, label in labels.items():
        if why := procedure["unavailable"].get(key):
            by_cause.setdefault(explanation(why), []).append(label)
    for cause, names in by_cause.items():
        yield line(f"{UNAVAILABLE} {', '.join(names)}: {cause}.")
