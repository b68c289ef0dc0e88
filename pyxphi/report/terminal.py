"""The look that all terminal output shares. Plain strings are never read as rich's markup."""

import math
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from pyxphi.recording.launcher import current_launch
from pyxphi.report.escaping import terminal_text
from pyxphi.report.wording import UNAVAILABLE, explanation

_PIPE_COLUMNS = 80


def screen_columns() -> int:
    return shutil.get_terminal_size().columns if _is_terminal() else _PIPE_COLUMNS


def screen_lines() -> float:
    return shutil.get_terminal_size().lines if _is_terminal() else math.inf


def print_blocks(blocks: Iterable[RenderableType]) -> None:
    """Written at once and in whole lines, which a launcher's rank labels cannot split."""
    _write("".join(f"{text}\n" for text in rendered_lines(blocks)))


def print_unwrapped(text: str) -> None:
    """For a command or a path, so that it can be copied."""
    _write(terminal_text(text) + "\n")


def rendered_lines(blocks: Iterable[RenderableType]) -> list[str]:
    console = Console(
        width=screen_columns(),
        force_terminal=_is_terminal(),
        markup=False,
        emoji=False,
        highlight=False,
    )
    with console.capture() as capture:
        for block in blocks:
            console.print(block)
    return [text.rstrip() for text in capture.get().splitlines()]


def _is_terminal() -> bool:
    """Open MPI gives its ranks a terminal even when its own output goes to a file."""
    return sys.stdout.isatty() and not current_launch().size_variable


def _write(text: str) -> None:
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
    grid = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for index, header in enumerate(headers):
        if index < text_columns:
            grid.add_column(line(header), overflow="fold")
        else:
            grid.add_column(line(header), justify="right", no_wrap=True, overflow="fold")
    for row in rows:
        grid.add_row(*map(line, row))
    return grid


def reason_lines(explanations: Iterable[Mapping[str, str]]) -> Iterator[Text]:
    """Says why figures are missing, once for each cause."""
    for text in dict.fromkeys(map(explanation, explanations)):
        yield line(f"{UNAVAILABLE}: {text}.")
