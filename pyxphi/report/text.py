"""The terminal report: its sections, and their order."""

import importlib
import os
import shlex
from collections.abc import Mapping, Sequence
from types import ModuleType

from rich.console import RenderableType

from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.procedure.given import give
from pyxphi.analysis.window import Window, window_of
from pyxphi.report.region_table import region_table
from pyxphi.report.sections import SECTIONS
from pyxphi.report.terminal import line, print_blocks, rendered_lines, screen_lines

# The sections that have essentials, in the order of the default report.
_ABOVE_TABLE = ("run", "sensors", "procedure", "findings")
_BELOW_TABLE = ("offloads", "pop", "counters", "roofline", "lines")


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
    if not show:
        return _one_screen(logs, window)
    shown = [name for name in SECTIONS if name in show]
    details = [block for name in shown for block in _section(name).details(logs, window)]
    return _essentials(["run"], logs, window) + details


def _one_screen(logs: RunLogs, window: Window) -> list[RenderableType]:
    """The table of regions takes the room that the rest and the shell's prompt leave."""
    above, below = (_essentials(names, logs, window) for names in (_ABOVE_TABLE, _BELOW_TABLE))
    below.append(line(f"More: pyxphi report {_arguments(logs, window)} --show all"))
    room = screen_lines() - 1 - len(rendered_lines(above + below))
    return above + region_table(logs, window, room) + below


def _essentials(names: Sequence[str], logs: RunLogs, window: Window) -> list[RenderableType]:
    return [block for name in names for block in _section(name).essentials(logs, window)]


def _section(name: str) -> ModuleType:
    return importlib.import_module(f"pyxphi.report.sections.{name}")


def _arguments(logs: RunLogs, window: Window) -> str:
    folder = min(str(logs.folder), os.path.relpath(logs.folder), key=len)
    return shlex.join([folder] if window.region is None else [folder, f"--region={window.region}"])
