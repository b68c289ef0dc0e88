"""The sampled profile: hot functions, hot lines and the annotated listing."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from pyxphi.analysis.hot_lines import LISTED_SHARE, sampled_profile
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import explanation, figure, percent

_MOST_ESSENTIAL_LINES, _MOST_ROWS, _MOST_LISTINGS = 5, 15, 8
_HOT_SHARE = 0.05


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    profile = sampled_profile(logs, window)
    if profile["event"] is None:
        return
    yield heading("Hot lines (--show lines)")
    yield from map(line, basis_notes(profile))
    yield from _hot_lines(profile, _MOST_ESSENTIAL_LINES)


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    profile = sampled_profile(logs, window)
    yield heading("Sampled functions")
    yield from map(line, basis_notes(profile))
    if profile["reason"]:
        return
    yield table(
        ("function", "in", "self %", "total %"),
        (
            [row["function"], base_name(row), *map(percent, _shares(row))]
            for row in profile["functions"][:_MOST_ROWS]
            if row["total_share"] >= LISTED_SHARE
        ),
        text_columns=2,
    )
    yield heading("Hot lines")
    yield from _hot_lines(profile, _MOST_ROWS)
    for listing in profile["listings"][:_MOST_LISTINGS]:
        hottest = max(row["total_share"] for row in listing["lines"])
        if listing["self_share"] >= 2 * LISTED_SHARE or hottest >= _HOT_SHARE:
            yield from _listing(listing)


def basis_notes(profile: Mapping[str, Any]) -> Iterator[str]:
    if profile["reason"]:
        yield f"None: {explanation(profile)}."
    else:
        cpu_s, samples = profile["cpu_s"], profile["samples"]
        what = (
            f"{figure(cpu_s, 3)} s of CPU" if cpu_s else f"{profile['count']:,} {profile['event']}"
        )
        # The widest 95 % interval of a share, which is that of one half.
        margin = figure(98 / math.sqrt(samples), 2)
        yield (f"{samples:,} samples of {what}; shares are good to {margin} points.")
    for caveat in profile["caveats"]:
        yield f"Note: {caveat}."


def _hot_lines(profile: dict[str, Any], most: int) -> Iterator[RenderableType]:
    for row in profile["lines"][:most]:
        if row["self_share"] >= LISTED_SHARE:
            place = f"{base_name(row)}:{row['line']}"
            text = (row["text"] or row["function"]).strip()
            yield _cut(f"{percent(row['self_share']):>5} %  {place:<22} {text}")
    if (unplaced := profile["share_without_line"] or 0) >= LISTED_SHARE:
        yield line(
            f"{percent(unplaced):>5} %  on native threads, in code without debug information"
        )


def _listing(listing: dict[str, Any]) -> Iterator[RenderableType]:
    yield heading(listing["file"])
    yield line("self %  total %   line")
    previous = None
    for row in listing["lines"]:
        if previous is not None and row["line"] > previous + 1:
            yield line(f"{'...':>22}")
        previous = row["line"]
        own, total = (percent(share) if share >= 0.0005 else "" for share in _shares(row))
        style = "bold red" if row["self_share"] >= _HOT_SHARE else ""
        yield _cut(f"{own:>6}  {total:>7}  {row['line']:>5}  {row['text']}", style)


def _cut(text: str, style: str = "") -> RenderableType:
    """A line of source is cut at the terminal's edge, where wrapping would garble the listing."""
    cut: Text = line(text, style)
    cut.no_wrap, cut.overflow = True, "ellipsis"
    return Group(cut)


def _shares(row: dict[str, Any]) -> tuple[float, float]:
    return row["self_share"], row["total_share"]


def base_name(row: dict[str, Any]) -> str:
    return str(row["file"]).rpartition("/")[2]
