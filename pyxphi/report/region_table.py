"""The default report's table: the main regions' time and energy, in as many rows as fit."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from rich.console import RenderableType

from pyxphi.analysis.energy.summary import Entry, energy_summary
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S, RegionTimes, flat_profile
from pyxphi.analysis.window import Window
from pyxphi.report.sections.energy import interval_text, mark_notes, marks
from pyxphi.report.sections.profile import region_label
from pyxphi.report.terminal import heading, line, rendered_lines, screen_columns, table
from pyxphi.report.wording import NO_REGIONS, figure, percent

_FEWEST_ROWS, _MOST_ROWS = 5, 16
_LEAST_NAME_ROOM = 16
_DISPENSABLE = ("calls", "min s", "max s")  # on a narrow screen, in this order

Columns = dict[str, list[str]]  # by header


def region_table(logs: RunLogs, window: Window, most_lines: float) -> list[RenderableType]:
    regions = _main_first(flat_profile(logs, window))
    if not regions:
        return ["", line(f"No regions. {NO_REGIONS}")]
    count = min(len(regions), _MOST_ROWS)
    while True:
        blocks = list(_blocks(logs, window, regions[:count], len(regions)))
        if count <= _FEWEST_ROWS or len(rendered_lines(blocks)) <= most_lines:
            return blocks
        count -= 1


def _main_first(by_own_time: Sequence[RegionTimes]) -> list[RegionTimes]:
    """By turns: own time alone would drop the main loop, and total time a deep stack's hot spot."""
    by_total = sorted(by_own_time, key=lambda region: -region.total_ns)
    by_turns = chain.from_iterable(zip(by_own_time, by_total, strict=True))
    return list({region.name: region for region in by_turns}.values())


def _blocks(
    logs: RunLogs, window: Window, regions: Sequence[RegionTimes], count_in_all: int
) -> Iterator[RenderableType]:
    regions = sorted(regions, key=lambda region: -region.total_ns)
    columns = _time_columns(regions, window, has_spread=logs.size > 1)
    energy, figures = energy_summary(logs, window), []
    for scope, balance in energy["balance"].items():
        of_scope = [energy["regions"][region.name][scope] for region in regions]
        header = f"{'modelled ' * (balance['source'] == 'modelled')}{scope} J"
        columns[header] = list(map(_energy_cell, of_scope))
        figures += of_scope
    for header in _DISPENSABLE:
        if _width(columns) > screen_columns():
            columns.pop(header, None)
    has_intervals = any(each["low_j"] < each["high_j"] for each in figures)
    what = "Time per rank" + ", joules" * bool(figures) + " with 95 % intervals" * has_intervals
    part = f" ({len(regions)} of {count_in_all:,})" * (len(regions) < count_in_all)
    yield heading(f"{what}, children included{part}")
    yield table(list(columns), zip(*columns.values(), strict=True))
    yield from map(line, mark_notes(figures))
    if any(each["energy_j"] is None for each in figures):
        yield line("? unresolved; --show energy gives joint figures and what would help.")


def _time_columns(regions: Sequence[RegionTimes], window: Window, has_spread: bool) -> Columns:
    times_s = np.array([region.total_ns_by_rank for region in regions]) / NS_PER_S
    means_s, window_s = times_s.mean(axis=1), window.length_ns / NS_PER_S
    spread = {"min s": times_s.min(axis=1), "mean s": means_s, "max s": times_s.max(axis=1)}
    calls = [region.calls / times_s.shape[1] for region in regions]
    return {
        "region": list(map(region_label, regions)),
        "calls": [f"{count:,.{0 if count.is_integer() else 1}f}" for count in calls],
        **{
            header: list(map(figure, column))
            for header, column in (spread if has_spread else {"s": means_s}).items()
        },
        "% time": [percent(mean_s / window_s if window_s else None) for mean_s in means_s],
    }


def _width(columns: Columns) -> int:
    """Long names can fold, but figures cannot."""
    names, *others = (max(map(len, [header, *cells])) for header, cells in columns.items())
    return min(names, _LEAST_NAME_ROOM) + sum(2 + width for width in others)


def _energy_cell(each: Entry) -> str:
    """The joules, and the wider side of their 95 % interval unless they are exact."""
    energy_j = each["energy_j"]
    if energy_j is None:
        return f"{interval_text(each)}?{marks(each)}"
    half_width_j = max(each["high_j"] - energy_j, energy_j - each["low_j"])
    interval = f" ± {figure(half_width_j, 2)}" if half_width_j > 0 else ""
    return f"{figure(energy_j)}{interval}{marks(each)}"
