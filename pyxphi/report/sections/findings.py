"""The largest losses, in words."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from pyxphi.analysis.findings import SMALLEST_LOSS, findings
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    if found := findings(logs, window):
        grid = Table.grid(padding=(0, 1))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for number, finding in enumerate(found, start=1):
            grid.add_row(f"{number}.", line(f"{finding['text']} (--show {finding['section']})"))
        yield heading("Findings, largest loss first")
        yield grid


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    blocks = list(essentials(logs, window))
    nothing = f"No loss that could be measured reaches {100 * SMALLEST_LOSS:.0f} % of the time."
    yield from blocks or (heading("Findings"), line(nothing))
