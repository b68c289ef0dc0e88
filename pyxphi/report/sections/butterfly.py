"""Each region between its callers and its callees."""

from collections.abc import Iterator

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S, CallEdge
from pyxphi.analysis.window import Window
from pyxphi.report.call_graph import TOP, butterflies
from pyxphi.report.terminal import heading, line, table
from pyxphi.report.wording import figure


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    yield heading("Butterfly, summed over ranks")
    yield line("< is a caller and > a callee; calls after + are recursive.")
    yield table(("region", "calls", "total s", "self s"), _rows(logs, window))


def _rows(logs: RunLogs, window: Window) -> Iterator[list[str]]:
    for callers, own, callees in butterflies(logs, window):
        yield from (_row(f"  < {edge.caller or TOP}", edge) for edge in callers)
        yield _row(own.callee, own)
        yield from (_row(f"  > {edge.callee}", edge) for edge in callees)
        yield []


def _row(label: str, edge: CallEdge) -> list[str]:
    calls = f"{edge.calls:,}" + (f"+{edge.recursive_calls:,}" if edge.recursive_calls else "")
    return [label, calls, figure(edge.total_ns / NS_PER_S), figure(edge.self_ns / NS_PER_S)]
