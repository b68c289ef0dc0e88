"""The findings of `pyxphi doctor`, for the terminal."""

from collections.abc import Mapping, Sequence

from rich.console import RenderableType
from rich.table import Table

from pyxphi.counters.survey import Check
from pyxphi.report.terminal import heading, line, print_blocks

_STATE_STYLES = {"yes": "green", "part": "yellow", "no": "red"}


def print_checks(title: str, sections: Mapping[str, Sequence[Check]]) -> None:
    blocks: list[RenderableType] = [line(title)]
    for name, checks in sections.items():
        grid = Table.grid(padding=(0, 1))
        grid.add_column(width=4)
        grid.add_column(overflow="fold")
        for check in checks:
            state = "no" if not check.found else "part" if check.reason else "yes"
            finding = "; but ".join(filter(None, (check.found, check.reason)))
            grid.add_row(line(state, _STATE_STYLES[state]), line(f"{check.subject}: {finding}"))
            if check.remedy:
                grid.add_row("  ->", line(check.remedy))
        blocks += [heading(name), grid]
    print_blocks(blocks)
