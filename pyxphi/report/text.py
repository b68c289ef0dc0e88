"""The terminal report: its sections, and their order."""

import importlib
import os
import shlex
from collections.abc import Mapping, Sequence

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.procedure.given import give
from pyxphi.analysis.window import window_of
from pyxphi.report.sections import SECTIONS
from pyxphi.report.terminal import line, print_blocks


def print_report(
    folder: str | os.PathLike[str],
    region: str | None = None,
    show: Sequence[str] = (),
    given: Mapping[str, float] | None = None,
) -> None:
    """The essentials of all sections, or the details of those in `show`."""
    print_blocks(
        on_readable_ranks(
            open_run(folder), lambda logs: report_blocks(give(logs, given or {}), region, show)
        )
    )


def report_blocks(logs: RunLogs, region: str | None, show: Sequence[str]) -> list[RenderableType]:
    window = window_of(logs, region)
    blocks: list[RenderableType] = []
    for name in SECTIONS:
        section = importlib.import_module(f"pyxphi.report.sections.{name}")
        if hasattr(section, "essentials") and (not show or name == "run"):
            blocks += section.essentials(logs, window)
        if name in show:
            blocks += section.details(logs, window)
    if not show:
        blocks += ["", line(f"More: pyxphi report {_short_path(logs)} --show all")]
    return blocks


def _short_path(logs: RunLogs) -> str:
    return shlex.quote(min(str(logs.folder), os.path.relpath(logs.folder), key=len))
