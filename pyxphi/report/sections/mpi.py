"""MPI calls, the critical path, who waited for whom, and the traffic between ranks."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import TRAFFIC_COLUMNS, WAIT_COLUMNS, mpi_activity
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line, reason_lines, table
from pyxphi.report.wording import figure, left_out, percent, with_prefix

Figures = Mapping[str, Any]

_MOST_ROWS = 12
_MOST_RANKS_IN_MATRIX = 8


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    activity = mpi_activity(logs, window)
    yield heading("MPI calls, summed over ranks")
    if functions := activity["functions"]:
        rows = [
            [name, f"{own['calls']:,}", figure(own["total_s"]), _size(own["bytes"])]
            for name, own in functions.items()
        ]
        yield from _first_rows(("function", "calls", "s", "bytes"), rows, len(rows))
    elif functions is not None:
        yield line("None.")
    yield from reason_lines(activity["unavailable"].values())
    if logs.size > 1 and activity["critical_path"]:
        yield from _critical_path(activity["critical_path"], activity["regions"])
    if activity["waits"] and activity["waits"]["waiter"]:
        yield from _waits(activity["waits"])
    if activity["traffic"] and activity["traffic"]["sender"]:
        yield from _traffic(activity["traffic"], logs.size)


def _first_rows(
    headers: Sequence[str], rows: Sequence[Sequence[str]], count: int, text_columns: int = 1
) -> Iterator[RenderableType]:
    yield table(headers, rows[:_MOST_ROWS], text_columns)
    yield from map(line, left_out(count - _MOST_ROWS, "rows"))


def _size(count: int) -> str:
    return str(count) if count < 1000 else with_prefix(count)


def _critical_path(path: Figures, regions: Figures) -> Iterator[RenderableType]:
    yield heading(f"Critical path, {figure(path['length_s'])} s")
    rows = [
        [
            name,
            figure(seconds),
            percent(seconds / path["length_s"]),
            figure(regions.get(name, {}).get("useful_mean_s", 0)),
        ]
        for name, seconds in path["regions_s"].items()
    ]
    yield from _first_rows(("region", "s", "%", "mean useful s"), rows, len(rows))
    visits = heapq.nlargest(4, enumerate(path["ranks_s"]), key=lambda visit: visit[1])
    shares = [f"rank {rank} ({percent(s / path['length_s'])} %)" for rank, s in visits if s]
    yield line(f"It runs longest on {', '.join(shares)}.")


def _waits(waits: Figures) -> Iterator[RenderableType]:
    pairs = zip(*(waits[name] for name in WAIT_COLUMNS), strict=True)
    rows = [
        [str(waiter), str(awaited), *map(figure, seconds)]
        for waiter, awaited, *seconds in heapq.nlargest(_MOST_ROWS, pairs, key=lambda row: row[2])
    ]
    headers = ("rank", "waited for", "s", "late send", "late receive", "collective")
    yield heading("Who waited for whom")
    yield from _first_rows(headers, rows, len(waits["waiter"]), text_columns=0)


def _traffic(traffic: Figures, size: int) -> Iterator[RenderableType]:
    pairs = zip(*(traffic[name] for name in TRAFFIC_COLUMNS), strict=True)
    if size <= _MOST_RANKS_IN_MATRIX:
        cells = {(sender, receiver): _size(count) for sender, receiver, _, count in pairs}
        ranks = range(size)
        yield heading("Bytes sent point to point")
        yield table(
            ("from \\ to", *map(str, ranks)),
            ([str(sender), *(cells.get((sender, to), "-") for to in ranks)] for sender in ranks),
        )
        return
    rows = [
        [str(sender), str(receiver), f"{messages:,}", _size(count)]
        for sender, receiver, messages, count in heapq.nlargest(
            _MOST_ROWS, pairs, key=lambda row: row[3]
        )
    ]
    yield heading("Point-to-point traffic, the heaviest pairs")
    headers = ("from", "to", "messages", "bytes")
    yield from _first_rows(headers, rows, len(traffic["sender"]), text_columns=0)
