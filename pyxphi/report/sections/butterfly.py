"""Each region between its callers and its callees."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S, CallEdge, butterfly, flat_profile
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import figure, heading, line, table


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    yield heading("Butterfly, summed over ranks")
    yield line("< is a caller and > a callee; calls after + are recursive.")
    yield table(("region", "calls", "total s", "self s"), _rows(logs, window))


def _rows(logs: RunLogs, window: Window) -> Iterator[list[str]]:
    callers: dict[str, list[CallEdge]] = defaultdict(list)
    callees: dict[str | None, list[CallEdge]] = defaultdict(list)
    for edge in butterfly(logs, window):
        callers[edge.callee].append(edge)
        callees[edge.caller].append(edge)
    for region in sorted(flat_profile(logs, window), key=lambda region: -region.total_ns):
        outermost_calls = region.calls - region.recursive_calls
        own = CallEdge(
            None,
            region.name,
            outermost_calls,
            region.recursive_calls,
            region.total_ns,
            region.self_ns,
        )
        yield from (_row(f"  < {edge.caller or '(top)'}", edge) for edge in callers[region.name])
        yield _row(region.name, own)
        yield from (_row(f"  > {edge.callee}", edge) for edge in callees[region.name])
        yield []


def _row(label: str, edge: CallEdge) -> list[str]:
    calls = f"{edge.calls:,}" + (f"+{edge.recursive_calls:,}" if edge.recursive_calls else "")
    return [label, calls, figure(edge.total_ns / NS_PER_S), figure(edge.self_ns / NS_PER_S)]
