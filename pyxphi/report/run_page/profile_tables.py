"""The flat profile, the butterfly and the sampled lines."""

from collections.abc import Mapping
from typing import Any

from pyxphi.analysis.hot_lines import LISTED_SHARE
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S, CallEdge, RegionTimes, flat_profile
from pyxphi.analysis.window import Window
from pyxphi.report.call_graph import TOP, butterflies
from pyxphi.report.run_page import cells
from pyxphi.report.run_page.cells import MOST_ROWS, Cell, Table
from pyxphi.report.sections import lines
from pyxphi.report.sections.profile import cost_notes, region_label
from pyxphi.report.timeline.legend import Legend
from pyxphi.report.wording import (
    left_out,
    percent,
    shortened,
)

_MOST_BUTTERFLIES, _MOST_EDGES = 60, 12
_MOST_LISTINGS, _MOST_LISTED_LINES = 8, 300
_MOST_SAMPLED_ROWS = 100


def profile_table(logs: RunLogs, window: Window) -> Table:
    regions, legend = flat_profile(logs, window), Legend(logs, window)
    all_self_ns = sum(region.self_ns for region in regions)

    def row(region: RegionTimes) -> list[Cell]:
        by_rank_ns, outermost = region.total_ns_by_rank, region.calls - region.recursive_calls
        per_call_ns = region.total_ns / outermost if outermost else None
        spread_ns = (float(by_rank_ns.min()), float(by_rank_ns.mean()), float(by_rank_ns.max()))
        return [
            cells.name(region_label(region), legend.colour_of(region.name)),
            cells.name(region.kind),
            cells.count(region.calls),
            cells.number(region.self_ns / all_self_ns if all_self_ns else None, percent),
            *map(_seconds, (region.self_ns, region.total_ns, per_call_ns, *spread_ns)),
        ]

    notes = [
        "Summed over ranks. Self time leaves a region's children out; the last three columns are "
        "the ranks' totals.",
        *left_out(len(regions) - MOST_ROWS, "regions with less self time"),
        *cost_notes(logs, window),
    ]
    headings = ("calls", "self %", "self s", "total s", "s per call", "min s", "mean s", "max s")
    rows = [row(region) for region in regions[:MOST_ROWS]]
    return Table(cells.columns(("region", "kind"), headings), rows, notes)


def butterfly_tables(logs: RunLogs, window: Window) -> tuple[list[tuple[str, Table]], list[str]]:
    """For each region, a row between its callers' and its callees'; and notes on them all."""
    columns = cells.columns(("", "region"), ("calls", "recursive calls", "total s", "self s"))
    found, tables = butterflies(logs, window), []
    for callers, own, callees in found[:_MOST_BUTTERFLIES]:
        above = [_edge_row("called by", edge.caller or TOP, edge) for edge in callers[:_MOST_EDGES]]
        below = [_edge_row("calls", edge.callee, edge) for edge in callees[:_MOST_EDGES]]
        more = len(callers) + len(callees) - len(above) - len(below)
        notes = left_out(more, "callers and callees", "report --show butterfly")
        rows = [*above, _edge_row("", own.callee, own), *below]
        tables.append((shortened(own.callee), Table(columns, rows, notes, [len(above)])))
    more_regions = left_out(len(found) - len(tables), "regions", "report --show butterfly")
    return tables, ["Summed over ranks, the largest total first.", *more_regions]


def _edge_row(role: str, region: str, edge: CallEdge) -> list[Cell]:
    counts = map(cells.count, (edge.calls, edge.recursive_calls))
    return [Cell(role), cells.name(region), *counts, *map(_seconds, (edge.total_ns, edge.self_ns))]


def _seconds(time_ns: float | None) -> Cell:
    return cells.number(time_ns, unit=NS_PER_S)


def lines_table(samples: Mapping[str, Any]) -> Table:
    rows = [
        [
            cells.name(f"{lines.base_name(row)}:{row['line']}"),
            cells.name(row["function"]),
            cells.name((row["text"] or "").strip()),
            *_shares(row),
        ]
        for row in samples["lines"][:_MOST_SAMPLED_ROWS]
        if row["self_share"] >= LISTED_SHARE
    ]
    notes = list(lines.basis_notes(samples))
    if (unplaced := samples["share_without_line"] or 0) >= LISTED_SHARE:
        notes.append(
            f"{percent(unplaced)} % fell on native threads, in code without debug information."
        )
    return Table(cells.columns(("line", "function", "source"), ("self %", "total %")), rows, notes)


def functions_table(samples: Mapping[str, Any]) -> Table:
    rows = [
        [cells.name(row["function"]), cells.name(lines.base_name(row)), *_shares(row)]
        for row in samples["functions"]
        if row["total_share"] >= LISTED_SHARE
    ]
    return Table(
        cells.columns(("function", "in"), ("self %", "total %")), rows[:_MOST_SAMPLED_ROWS]
    )


def listings(samples: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        listing | {"lines": listing["lines"][:_MOST_LISTED_LINES]}
        for listing in samples["listings"][:_MOST_LISTINGS]
    ]


def _shares(row: Mapping[str, Any]) -> list[Cell]:
    return [cells.number(row[key], percent) for key in ("self_share", "total_share")]
