"""Counts by region, and the figures that follow from them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.counters.by_region import Count, region_counts
from pyxphi.analysis.counters.figures import FIGURE_GROUPS, SIDES, counter_figures
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import flat_profile
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import UNAVAILABLE, explanation, figure

# Each figure's column, and the factor that brings it to the column's unit.
_COLUMNS = {
    "instructions_per_cycle": ("IPC", 1),
    "frequency_ghz": ("GHz", 1),
    "busy_cpus": ("busy CPUs", 1),
    "mflop_per_s": ("MFLOP/s", 1),
    "memory_bytes_per_s": ("memory GB/s", 1e-9),
    "share_of_stream": ("% STREAM", 100),
    "accesses_per_cache_line": ("ld+st/line", 1),
    "branch_miss_share": ("% mispredicted", 100),
    "stalled_share": ("% stalled", 100),
    "vector_intensity": ("vector intensity", 1),
}
_ESTIMATE_NOTE = "~ estimated: multiplexed, cut by the window, or shared between threads"
_MOST_ESSENTIAL_ROWS, _MOST_COLUMNS, _COLUMN_ROOM = 5, 5, 58

Cells = Mapping[str, Mapping[str, Count | None]]  # by row and column


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    """The default events show here only where they give a hardware figure."""
    summary = counter_figures(logs, window)
    options = logs.ranks[0].log.attrs().get("options", {})
    were_named = options.get("counters") or set(options.get("offload_counters", ())) - {"auto"}
    cells = _figures(logs, window, summary, "host")
    if not any(row[name] for row in cells.values() for name in row if name != "busy CPUs"):
        cells = _counts(logs, window, "host") if were_named else {}
    if cells:
        yield heading("Counters, summed over ranks (--show counters)")
        yield from _tables(dict(list(cells.items())[:_MOST_ESSENTIAL_ROWS]), most_tables=1)
    if were_named and (names := [event["name"] for event in summary["events"] if event["reason"]]):
        yield line(f"Not counted: {', '.join(names)} (--show counters says why)")


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    summary = counter_figures(logs, window)
    if not summary["events"]:
        yield heading("Counters")
        yield line("Nothing was counted: record with --counters, such as --counters ipc,memory.")
        return
    for side in SIDES:
        cells = _counts(logs, window, side)
        if side == "host" and any(count is not None for count in summary["process"].values()):
            cells["(whole process)"] = _marked(summary["process"], summary["estimated_process"])
        if cells:
            yield heading(f"Counts on the {side}, summed over ranks, children included")
            yield from _tables(cells)
        if cells := _figures(logs, window, summary, side):
            yield heading(f"Derived from the counts on the {side}")
            yield from _tables(cells)
    yield from _missing(logs, summary)


def _marked(values: Mapping[str, Any], estimated: Sequence[str]) -> dict[str, Count | None]:
    return {
        name: None if value is None else Count(value, name in estimated)
        for name, value in values.items()
    }


def _counts(logs: RunLogs, window: Window, side: Any) -> dict[str, Mapping[str, Count | None]]:
    counts = region_counts(logs, window, side)
    return {
        name: counts[name].events
        for name in _longest_first(logs, window)
        if name in counts and any(counts[name].events.values())
    }


def _figures(
    logs: RunLogs, window: Window, summary: dict[str, Any], side: str
) -> dict[str, Mapping[str, Count | None]]:
    cells: dict[str, Mapping[str, Count | None]] = {}
    for region in _longest_first(logs, window):
        figures = summary["regions"].get(region, {}).get(side)
        if figures and any(figures[name] is not None for name in _COLUMNS):
            cells[region] = {
                column: None
                if figures[name] is None
                else Count(figures[name] * factor, name in figures["estimated"])
                for name, (column, factor) in _COLUMNS.items()
            }
    return cells


def _longest_first(logs: RunLogs, window: Window) -> list[str]:
    return [r.name for r in sorted(flat_profile(logs, window), key=lambda r: -r.total_ns)]


def _tables(cells: Cells, most_tables: int | None = None) -> Iterator[RenderableType]:
    """Columns that hold nothing are left out, and the rest are spread over tables that fit."""
    columns = dict.fromkeys(name for row in cells.values() for name in row if row[name])
    pages: list[list[str]] = []
    for column in columns:
        if not pages or not _fit([*pages[-1], column], cells):
            pages.append([])
        pages[-1].append(column)
    pages = pages[:most_tables]
    for page in pages:
        rows = ([name, *(_text(row.get(column)) for column in page)] for name, row in cells.items())
        yield table(("region", *page), rows)
    shown = (row.get(column) for row in cells.values() for page in pages for column in page)
    if any(count and count.estimated for count in shown):
        yield line(_ESTIMATE_NOTE)


def _fit(columns: list[str], cells: Cells) -> bool:
    widths = (
        max(len(column), *(len(_text(row.get(column))) for row in cells.values())) + 2
        for column in columns
    )
    return len(columns) <= _MOST_COLUMNS and sum(widths) <= _COLUMN_ROOM


def _text(count: Count | None) -> str:
    if count is None:
        return UNAVAILABLE
    is_whole = float(count.value).is_integer() and count.value < 1e12
    return "~" * count.estimated + (f"{count.value:,.0f}" if is_whole else figure(count.value))


def _missing(logs: RunLogs, summary: dict[str, Any]) -> Iterator[RenderableType]:
    names_by_cause: dict[str, list[str]] = {}
    for event in summary["events"]:
        if event["reason"]:
            some = event["failed_ranks"] < len(logs.ranks)
            where = f"on the {event['side']}" + some * f" of {event['failed_ranks']} rank(s)"
            names_by_cause.setdefault(f"{where}: {explanation(event)}", []).append(event["name"])
    if names_by_cause:
        yield heading("Not counted")
    for cause, names in names_by_cause.items():
        yield line(f"{', '.join(names)} {cause}")
    figures = [of_side for sides in summary["regions"].values() for of_side in sides.values()]
    lacking = [name for name in FIGURE_GROUPS if all(each[name] is None for each in figures)]
    if lacking and not names_by_cause:
        groups = dict.fromkeys(g for name in lacking for g in FIGURE_GROUPS[name].split(","))
        yield line(f"More figures come from --counters {','.join(groups)} and --roofline.")
