"""Each region's speed against the machine's ceilings."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.roofline import ceilings, roofline
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import UNAVAILABLE, explanation, figure, percent, some

_MOST_ESSENTIAL_ROWS = 4
SOURCE_MARKS = {"counted": "*", "estimated from counters": "~"}


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    if ceilings(logs):
        yield from _section(roofline(logs, window), _MOST_ESSENTIAL_ROWS)


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    result = roofline(logs, window)
    yield from _section(result, None)
    if roof := result["ceilings"]:
        yield line(
            f"One CPU alone: {_giga(roof['one_cpu_flops_per_s'])} GFLOP/s, "
            f"{_giga(roof['one_cpu_bytes_per_s'])} GB/s. "
            f"STREAM triad on all: {_giga(roof['triad_bytes_per_s'])} GB/s."
        )


def _section(result: dict[str, Any], most_rows: int | None) -> Iterator[RenderableType]:
    yield heading("Roofline of the whole job")
    if roof := result["ceilings"]:
        yield line(
            f"Measured on {roof['cpus']} CPU(s): {_giga(roof['flops_per_s'])} GFLOP/s "
            f"({roof['instruction_set']}, double), {_giga(roof['bytes_per_s'])} GB/s"
        )
        if roof["disturbed"]:
            yield line("These are too low: other work was using the CPUs as they were measured.")
    else:
        yield line(f"No roof: {explanation(result)}.")
    points = dict(list(result["regions"].items())[:most_rows])
    if not points:
        yield line("No work is known: give regions flops= and bytes=, or count flops,memory.")
        return
    headers = ("region", "FLOP/B", "GFLOP/s", "GB/s", "bound by", "% of roof")
    yield table(headers, (_row(name, point) for name, point in points.items()))
    yield from map(line, remarks(points))


def _row(name: str, point: dict[str, Any]) -> list[str]:
    return [
        name,
        figure(point["flops_per_byte"], 3),
        SOURCE_MARKS.get(point["flops_source"], "") + _giga(point["flops_per_s"]),
        SOURCE_MARKS.get(point["bytes_source"], "") + _giga(point["bytes_per_s"]),
        point["bound"] or UNAVAILABLE,
        percent(point["share_of_roof"]),
    ]


def remarks(points: dict[str, dict[str, Any]]) -> Iterator[str]:
    sources = {point[key] for point in points.values() for key in ("flops_source", "bytes_source")}
    if sources & SOURCE_MARKS.keys():
        yield "* counted, ~ estimated from counters (bytes are a lower bound); else declared"
    if any((point["share_of_roof"] or 0) > 1 for point in points.values()):
        yield "Above the roof: the data fit in a cache, or the work is in single precision."
    for reason in dict.fromkeys(point["reason"] for point in points.values() if point["reason"]):
        names = [name for name, point in points.items() if point["reason"] == reason]
        yield f"{some(names)}: {reason}."


def _giga(rate: float | None) -> str:
    return figure(None if rate is None else rate * 1e-9, 3)
