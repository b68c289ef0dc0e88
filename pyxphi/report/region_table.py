"""The default report's table: the main regions' time and energy, in as many rows as fit."""

from collections.abc import Iterator, Sequence
from itertools import chain

from rich.console import RenderableType

from pyxphi.analysis.energy.figures import Figure
from pyxphi.analysis.energy.summary import energy_summary
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S, RegionTimes, flat_profile
from pyxphi.analysis.window import Window
from pyxphi.report.sections.energy import interval_text, mark_notes, marks
from pyxphi.report.sections.profile import region_label
from pyxphi.report.terminal import heading, line, rendered_lines, table
from pyxphi.report.wording import NO_REGIONS, figure, percent

_FEWEST_ROWS, _MOST_ROWS = 5, 16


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
    energy = energy_summary(logs, window)
    sources = {scope: balance["source"] for scope, balance in energy["balance"].items()}
    headers = ["region", "calls", *(("min s", "mean s", "max s") if logs.size > 1 else "s"), "%"]
    headers += [_energy_header(scope, source) for scope, source in sources.items()]
    digits = 4 if len(sources) < 2 else 3  # two columns of energy leave less room
    rows, figures = [], []
    for region in sorted(regions, key=lambda region: -region.total_ns):
        own = [energy["regions"][region.name][scope] for scope in sources]
        times = _time_cells(region, window, logs.size > 1, digits)
        rows.append([region_label(region), *times, *(_energy_cell(each, digits) for each in own)])
        figures += own
    what = "Time per rank, joules with 95 % intervals" if sources else "Time per rank"
    part = f" ({len(regions)} of {count_in_all:,})" * (len(regions) < count_in_all)
    yield heading(f"{what}, children included{part}")
    yield table(headers, rows)
    yield from map(line, mark_notes(figures))
    if any(each["energy_j"] is None for each in figures):
        yield line("? unresolved; --show energy gives joint figures and what would help.")


def _time_cells(region: RegionTimes, window: Window, has_spread: bool, digits: int) -> list[str]:
    by_rank_s = region.total_ns_by_rank / NS_PER_S
    mean_s, calls = by_rank_s.mean(), region.calls / len(by_rank_s)
    times_s = (by_rank_s.min(), mean_s, by_rank_s.max()) if has_spread else (mean_s,)
    return [
        f"{calls:,.{0 if calls.is_integer() else 1}f}",
        *(figure(time_s, digits) for time_s in times_s),
        percent(mean_s * NS_PER_S / window.length_ns if window.length_ns else None),
    ]


def _energy_header(scope: str, source: str) -> str:
    return f"{'modelled ' * (source == 'modelled')}{scope} J"


def _energy_cell(each: Figure, digits: int) -> str:
    """With the wider side of its 95 % interval."""
    energy_j = each["energy_j"]
    if energy_j is None:
        return f"{interval_text(each)}?{marks(each)}"
    doubt_j = max(each["high_j"] - energy_j, energy_j - each["low_j"])
    return f"{figure(energy_j, digits)} ± {figure(doubt_j, 2)}{marks(each)}"
