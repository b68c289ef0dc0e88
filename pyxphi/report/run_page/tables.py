"""The tables of energy, offloads, efficiencies, MPI calls and the roofline."""

from collections.abc import Mapping
from typing import Any

from pyxphi.analysis.offloads import bus_bytes_per_s
from pyxphi.report.run_page import cells
from pyxphi.report.run_page.cells import MOST_ROWS, Cell, Table
from pyxphi.report.sections import energy as energy_words
from pyxphi.report.sections import offloads as offload_words
from pyxphi.report.sections import pop as pop_words
from pyxphi.report.sections import roofline as roofline_words
from pyxphi.report.wording import figure, left_out, percent

Figures = Mapping[str, Any]

_MOST_NOTES = 12
_MOST_ENERGY_ROWS = 150


def energy_table(energy: dict[str, Any]) -> Table:
    rows, notes = [], []
    for scope, balance in energy["balance"].items():
        title = energy_words.scope_title(scope, balance)
        regions = energy_words.largest_first(energy, scope)
        shown = dict(list(regions.items())[:_MOST_ENERGY_ROWS])
        rows += [_energy_row(region, scope, each) for region, each in shown.items()]
        notes += [
            f"{title}. {energy_words.balance_text(balance)} {energy_words.baseline_text(balance)}",
            *list(energy_words.unresolved_notes(shown))[:_MOST_NOTES],
            *energy_words.mark_notes(list(shown.values())),
            *left_out(len(regions) - len(shown), "regions"),
        ]
    headings = ("J", "95 % low", "95 % high", "own J", "dynamic J", "mean W")
    return Table(cells.columns(("region", "drawn by", "method"), headings), rows, notes)


def _energy_row(region: str, scope: str, each: dict[str, Any]) -> list[Cell]:
    keys = ("energy_j", "low_j", "high_j", "self_energy_j", "dynamic_j", "power_w")
    return [
        cells.name(region),
        Cell(scope + " (modelled)" * (each["source"] == "modelled")),
        Cell(energy_words.method_text(each)),
        *(cells.number(each[key]) for key in keys),
    ]


def sensors_table(energy: Figures) -> Table:
    rows = [
        [
            *(cells.name(sensor[key]) for key in ("node", "name", "scope", "source", "method")),
            Cell("yes" if sensor["counted"] else "no"),
            *(cells.number(sensor[key]) for key in ("energy_j", "mean_w", "unknown_s")),
        ]
        for sensor in energy["sensors"][:MOST_ROWS]
    ]
    texts = ("node", "sensor", "scope", "source", "method", "in the total")
    notes = left_out(len(energy["sensors"]) - len(rows), "sensors")
    return Table(cells.columns(texts, ("J", "mean W", "gaps s")), rows, notes)


def offloads_table(offloads: dict[str, dict[str, Any]]) -> Table:
    shown = dict(list(offloads.items())[:MOST_ROWS])
    rows = []
    for offload, each in shown.items():
        device = cells.number(each["device_s"])
        rows.append(
            [
                cells.name(offload),
                cells.count(each["calls"]),
                cells.number(each["host_s"]),
                device._replace(text=device.text + "*" * offload_words.is_host_side(each)),
                cells.number(each["transfer_s"]),
                cells.number(each["bytes_to_device"], unit=1e6),
                cells.number(each["bytes_from_device"], unit=1e6),
                cells.number(bus_bytes_per_s(each), unit=1e9),
            ]
        )
    headings = ("calls", "host s", "device s", "transfer s", "MB to", "MB from", "GB/s")
    notes = [
        "Summed over ranks.",
        *offload_words.remarks(shown),
        *left_out(len(offloads) - len(shown), "offloads"),
    ]
    return Table(cells.columns(("offload",), headings), rows, notes)


def pop_table(pop: Figures) -> Table:
    trees = [(pop_words.MPI_TREE, pop)]
    if pop["hybrid"]:
        trees.append((pop_words.MULTIPLICATIVE_TREE, pop["hybrid"]["multiplicative"]))
    if pop["devices"]:
        trees.append((pop_words.DEVICE_TREE, pop["devices"]))
    rows = [
        [tree_label(label), cells.efficiency(figures[key])]
        for tree, figures in trees
        for label, key in tree
    ]
    notes = [f"From the {pop['source']}. An efficiency is the product of those indented under it."]
    if pop["ideal_runtime_s"] is not None:
        notes.append(
            f"The run took {figure(pop['runtime_s'])} s, and would take "
            f"{figure(pop['ideal_runtime_s'])} s on an ideal network (modelled)."
        )
    notes += [*pop["notes"], *cells.reasons(pop["unavailable"].values())]
    return Table(cells.columns(("efficiency",), ("%",)), rows, notes)


def tree_label(indented: str) -> Cell:
    label = indented.lstrip()
    return Cell("\N{EM QUAD}" * ((len(indented) - len(label)) // 2) + label)


def mpi_table(mpi: Figures) -> Table:
    rows = [
        [
            cells.name(function),
            cells.count(own["calls"]),
            cells.number(own["total_s"]),
            cells.count(own["bytes"]),
        ]
        for function, own in (mpi["functions"] or {}).items()
    ]
    return Table(
        cells.columns(("function",), ("calls", "s", "bytes")), rows, ["Summed over ranks."]
    )


def roofline_table(roofline: Figures) -> Table:
    points = dict(list(roofline["regions"].items())[:MOST_ROWS])

    def rate(point: Figures, what: str) -> Cell:
        cell = cells.number(point[f"{what}_per_s"], unit=1e9)
        return cell._replace(
            text=roofline_words.SOURCE_MARKS.get(point[f"{what}_source"], "") + cell.text
        )

    rows = [
        [
            cells.name(region),
            Cell(point["bound"] or "–"),
            cells.number(point["flops_per_byte"]),
            rate(point, "flops"),
            rate(point, "bytes"),
            cells.number(point["share_of_roof"], percent),
        ]
        for region, point in points.items()
    ]
    notes = [] if roofline["ceilings"] else [cells.sentence(roofline)]
    notes += roofline_words.remarks(points)
    headings = ("FLOP/B", "GFLOP/s", "GB/s", "% of roof")
    return Table(cells.columns(("region", "bound by"), headings), rows, notes)
