"""The look that all terminal output shares. Plain strings are never read as rich's markup."""

import shutil
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from pyxphi.recording.launcher import current_launch
from pyxphi.report.cells import terminal_text

UNAVAILABLE = "n/a"
_PIPE_COLUMNS = 80


def print_blocks(blocks: Iterable[RenderableType]) -> None:
    """Written at once and in whole lines, which a launcher's rank labels cannot split."""
    # Open MPI gives its ranks a terminal even when its own output goes to a file.
    is_terminal = sys.stdout.isatty() and not current_launch().size_variable
    console = Console(
        width=shutil.get_terminal_size().columns if is_terminal else _PIPE_COLUMNS,
        force_terminal=is_terminal,
        markup=False,
        emoji=False,
        highlight=False,
    )
    with console.capture() as capture:
        for block in blocks:
            console.print(block)
    text = "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def heading(text: str) -> Text:
    """After an empty line."""
    return Text("\n" + terminal_text(text), style="bold")


def line(text: str, style: str = "") -> Text:
    return Text(terminal_text(text), style=style)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> Table:
    """The first `text_columns` are left-aligned and may fold; figures are never cut."""
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for index, header in enumerate(headers):
        if index < text_columns:
            grid.add_column(line(header), overflow="fold")
        else:
            grid.add_column(line(header), justify="right", no_wrap=True, overflow="fold")
    for row in rows:
        grid.add_row(*map(line, row))
    return grid


def figure(value: float | None, digits: int = 4) -> str:
    """To `digits` significant digits, without an exponent where people would not write one."""
    if value is None or value != value:
        return UNAVAILABLE
    if 10**digits <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def percent(fraction: float | None) -> str:
    return UNAVAILABLE if fraction is None else f"{100 * fraction:.1f}"
