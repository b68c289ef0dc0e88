"""The POP efficiencies, as indented trees."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import mpi_activity
from pyxphi.analysis.pop.efficiencies import pop
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, reason_lines, table
from pyxphi.report.wording import figure, left_out, percent

Figures = Mapping[str, Any]
Tree = Sequence[tuple[str, str]]  # an indented label, and the figure's key

MPI_TREE: Tree = (
    ("Parallel efficiency", "parallel_efficiency"),
    ("  Load balance", "load_balance"),
    ("  Communication", "communication_efficiency"),
    ("    Serialisation (modelled)", "serialisation_efficiency"),
    ("    Transfer (modelled)", "transfer_efficiency"),
)
MULTIPLICATIVE_TREE: Tree = (
    ("Hybrid parallel efficiency", "parallel_efficiency"),
    ("  MPI parallel efficiency", "mpi_parallel_efficiency"),
    ("  OpenMP parallel efficiency", "openmp_parallel_efficiency"),
    ("    Load balance", "openmp_load_balance"),
    ("    Communication", "openmp_communication_efficiency"),
)
_ADDITIVE_TREE: Tree = (
    ("Parallel efficiency", "parallel_efficiency"),
    ("  Process efficiency", "process_efficiency"),
    *((f"  {label}", key) for label, key in MPI_TREE[1:]),
    ("  Thread efficiency", "thread_efficiency"),
    ("    Serial regions", "serial_region_efficiency"),
    ("    OpenMP regions", "openmp_region_efficiency"),
)
_TALP_TREE: Tree = (
    ("Parallel efficiency", "parallel_efficiency"),
    ("  MPI parallel efficiency", "mpi_parallel_efficiency"),
    ("  OpenMP parallel efficiency", "openmp_parallel_efficiency"),
    ("    Serialisation", "openmp_serialisation_efficiency"),
    ("    Load balance", "openmp_load_balance"),
    ("    Scheduling", "openmp_scheduling_efficiency"),
)
DEVICE_TREE: Tree = (
    ("Device parallel efficiency", "parallel_efficiency"),
    ("  Load balance", "load_balance"),
    ("  Communication", "communication_efficiency"),
    ("  Orchestration", "orchestration_efficiency"),
    ("Host offload efficiency", "offload_efficiency"),
)
_MOST_REGIONS = 20


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    figures = pop(logs, window)
    products: list[str] = []
    if logs.size > 1 and figures["parallel_efficiency"] is not None:
        products += _products(MPI_TREE, figures)
    if figures["hybrid"] and figures["parallel_efficiency"] is not None:
        products += _products(MULTIPLICATIVE_TREE[:3], figures["hybrid"]["multiplicative"])
    if figures["devices"]:
        products += _products(DEVICE_TREE, figures["devices"])
    if logs.size > 1 or figures["hybrid"] or figures["devices"]:
        yield heading("POP efficiencies, %")
        yield from map(line, products)
        yield from _remarks(figures)


def _products(tree: Tree, figures: Figures) -> Iterator[str]:
    """A line for each efficiency that has factors, which takes less room than the tree."""
    depths = [len(label) - len(label.lstrip()) for label, _ in tree]
    terms = [f"{label.strip()} {percent(figures[key])}" for label, key in tree]
    for number, depth in enumerate(depths):
        end = next((n for n in range(number + 1, len(tree)) if depths[n] <= depth), len(tree))
        if factors := [terms[n] for n in range(number, end) if depths[n] == depth + 2]:
            yield f"{terms[number]} = {' × '.join(factors)}"
        elif not depth:
            yield terms[number]


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    figures = pop(logs, window)
    yield heading(f"POP efficiencies, %, from the {figures['source']}")
    yield _tree(MPI_TREE, figures)
    yield line(
        f"Runtime {figure(figures['runtime_s'])} s; on an ideal network (modelled) "
        f"{figure(figures['ideal_runtime_s'])} s."
    )
    if by_node := figures["node_load_balance"]:
        yield line(
            f"Load balance is {percent(by_node['between_nodes'])} % between nodes and "
            f"{percent(by_node['within_nodes'])} % within them."
        )
    yield from _remarks(figures)
    yield from _by_region(mpi_activity(logs, window)["regions"])
    yield from _hybrid_details(figures["hybrid"])
    yield from _device_details(figures["devices"])


def _tree(tree: Tree, figures: Figures) -> Table:
    return table(("", ""), ((label, percent(figures[key])) for label, key in tree))


def _remarks(figures: Figures) -> Iterator[RenderableType]:
    yield from map(line, figures["notes"])
    yield from reason_lines(figures["unavailable"].values())


def _by_region(regions: Figures | None) -> Iterator[RenderableType]:
    if not regions:
        return
    yield heading("Own time by region, per rank")
    yield table(
        ("region", "useful s", "most s", "balance %", "MPI s", "waiting s"),
        (
            [
                name,
                figure(own["useful_mean_s"]),
                figure(own["useful_max_s"]),
                percent(
                    own["useful_mean_s"] / own["useful_max_s"] if own["useful_max_s"] else None
                ),
                figure(own["mpi_mean_s"]),
                figure(own["waiting_mean_s"]),
            ]
            for name, own in list(regions.items())[:_MOST_REGIONS]
        ),
    )
    yield from map(line, left_out(len(regions) - _MOST_REGIONS, "regions"))


def _hybrid_details(hybrid: Figures | None) -> Iterator[RenderableType]:
    for title, key, tree in (
        ("multiplicative", "multiplicative", MULTIPLICATIVE_TREE),
        ("additive", "additive", _ADDITIVE_TREE),
        ("as TALP counts", "talp", _TALP_TREE),
    ):
        if hybrid and hybrid[key]:
            yield heading(f"MPI and {hybrid['threads']} threads in all, {title}, %")
            yield _tree(tree, hybrid[key])


def _device_details(devices: Figures | None) -> Iterator[RenderableType]:
    if not devices:
        return
    yield heading("Devices, %")
    yield _tree(DEVICE_TREE, devices)
    yield table(
        ("node", "device", "kernels s", "exposed copies s"),
        (
            [
                each["node"],
                each["device"] + " (on the host's cores)" * each["on_host"],
                figure(each["kernel_s"]),
                figure(each["exposed_transfer_s"]),
            ]
            for each in devices["devices"]
        ),
        text_columns=2,
    )
