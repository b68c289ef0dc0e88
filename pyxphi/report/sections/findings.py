"""The largest losses, in words."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.table import Table

from pyxphi.analysis.findings import SMALLEST_LOSS, findings
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.terminal import heading, line

NO_FINDINGS = f"No loss that could be measured reaches {100 * SMALLEST_LOSS:.0f} % of the time."
_TITLE = "Findings, largest loss first"
_MOST_ESSENTIAL = 3


def essentials(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    if found := findings(logs, window):
        more = len(found) - _MOST_ESSENTIAL
        yield heading(_TITLE + f" ({more} more: --show findings)" * (more > 0))
        yield _numbered(found[:_MOST_ESSENTIAL])


def details(logs: RunLogs, window: Window) -> Iterator[RenderableType]:
    found = findings(logs, window)
    yield heading(_TITLE)
    yield _numbered(found) if found else line(NO_FINDINGS)


def _numbered(found: list[dict[str, Any]]) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for number, finding in enumerate(found, start=1):
        grid.add_row(f"{number}.", line(f"{finding['text']} (--show {finding['section']})"))
    return grid
