"""Draws blocks in a terminal. Plain strings are never read as rich's markup."""

import math
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import assert_never

import rich.table
import rich.text
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.segment import Segment, Segments

from pyxphi.recording.launcher import current_launch
from pyxphi.report import blocks
from pyxphi.report.blocks import Block, Document, Elastic, Heading, Text
from pyxphi.report.escaping import terminal_text
from pyxphi.report.tables import Table
from pyxphi.report.wording import percent

_PIPE_COLUMNS = 80
_LEAST_NAME_ROOM = 16  # long names can fold, but figures cannot
_GAP = 2
_HOT_SHARE = 0.05
_STYLES = {"strong": "bold", "warning": "yellow"}


def print_document(document: Document) -> None:
    """Writes at once and in whole lines, which a launcher's rank labels cannot split."""
    text = "".join(f"{line}\n" for line in lines_of(document))
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def lines_of(document: Document) -> list[str]:
    title = ": ".join(filter(None, (document.title, document.subtitle)))
    flat: list[Block] = [Text(title, "strong")] if title else []
    flat += [Text(f"! {caveat}", "warning") for caveat in document.caveats]
    for chapter in document.chapters:
        flat += [Heading(chapter.title)] if chapter.title else []
        shown = [block for block in chapter.blocks if not isinstance(block, blocks.Picture)]
        flat += shown or [Text("It is drawn on the page: --html FILE.")] * bool(chapter.blocks)
    drawn = [[] if isinstance(block, Elastic) else _lines([block]) for block in flat]
    for number, block in enumerate(flat):
        if isinstance(block, Elastic):
            # One line is left for the shell's prompt.
            drawn[number] = _fitted(block, _screen()[1] - 1 - sum(map(len, drawn)))
    return [line for lines in drawn for line in lines]


def _screen() -> tuple[int, float]:
    """Returns the columns and the lines that there is room for."""
    return shutil.get_terminal_size() if _is_terminal() else (_PIPE_COLUMNS, math.inf)


def _is_terminal() -> bool:
    # Open MPI gives its ranks a terminal even when its own output goes to a file.
    return sys.stdout.isatty() and not current_launch().size_variable


def _fitted(block: Elastic, most_lines: float) -> list[str]:
    for rows in reversed(block.rows):
        if len(lines := _lines(block.blocks_for(rows))) <= most_lines:
            break
    return lines


def _lines(some_blocks: Iterable[Block]) -> list[str]:
    console = Console(width=_screen()[0], force_terminal=_is_terminal(), highlight=False)
    with console.capture() as capture:
        for block in some_blocks:
            is_verbatim = isinstance(block, Text) and block.tone == "verbatim"
            for part in _drawn(block):
                console.print(part, soft_wrap=is_verbatim)
    return [line.rstrip() for line in capture.get().splitlines()]


def _drawn(block: Block) -> Iterable[RenderableType]:
    match block:
        case Heading(text):
            return ["", _line(text, "bold")]
        case Text():
            return [_text(block)]
        case Table():
            return _table(block)
        case blocks.Facts(pairs):
            return [_grid(pairs, _GAP, block.colours)]
        case blocks.Ranking(items):
            rows = (f"{text} (--show {chapter})" for text, chapter in items)
            return [_grid([(f"{n}.", row) for n, row in enumerate(rows, start=1)], 1)]
        case blocks.Cards(cards):
            return [_grid([row for card in cards for row in _card_rows(card)], _GAP)]
        case blocks.Listing(lines):
            return _listing(lines)
        case blocks.Folded(title, inner):
            return [part for each in (Heading(title), *inner) for part in _drawn(each)]
        case blocks.Picture() | Elastic():
            return []
    assert_never(block)


def _line(text: str, style: str = "") -> rich.text.Text:
    return rich.text.Text(terminal_text(text), style=style)


def _text(block: Text) -> RenderableType:
    if block.tone != "verbatim":
        return _line(block.text, _STYLES.get(block.tone, ""))
    # Ready-made segments skip rich's layout, which is slow on thousands of lines.
    return Segments(Segment(terminal_text(each) + "\n") for each in block.text.split("\n"))


def _card_rows(card: blocks.Card) -> list[tuple[str, str]]:
    if not card.details:
        return [(card.label, "; ".join(filter(None, (card.value, card.note))))]
    return [(card.label, card.value), *(("", text) for text in (*card.details, card.note) if text)]


def _grid(
    pairs: Iterable[tuple[str, str]], gap: int, colours: Mapping[str, str] | None = None
) -> rich.table.Table:
    grid = rich.table.Table.grid(padding=(0, gap))
    grid.add_column(overflow="fold")
    grid.add_column(overflow="fold")
    for name, value in pairs:
        grid.add_row(_line(name, (colours or {}).get(name, "")), _line(value))
    return grid


def _table(table: Table) -> Iterator[RenderableType]:
    headings, cells, notes = table.layout()
    # A label such as "(modelled)" goes under its heading, where it widens no column.
    headings = [terminal_text(heading).replace(" (", "\n(") for heading in headings]
    rows = [["  " * cell.depth + terminal_text(cell.text) for cell in row] for row in cells]
    widths = [
        max(map(cell_len, [*heading.split("\n"), *column]))
        for heading, *column in zip(headings, *rows, strict=True)
    ]
    for shown in _column_groups(table, widths):
        grid = rich.table.Table(box=None, pad_edge=False, show_header=any(headings))
        for number in shown:
            is_number = table.columns[number].show is not None
            justify = "right" if is_number else "left"
            grid.add_column(
                rich.text.Text(headings[number]),
                justify=justify,  # type: ignore[arg-type]
                no_wrap=is_number,
                overflow="fold",
            )
        for row in rows:
            grid.add_row(*(rich.text.Text(row[number]) for number in shown))
        yield grid
    yield from map(_line, notes)


def _column_groups(table: Table, widths: Sequence[int]) -> list[list[int]]:
    """Fits a table to the screen: drops optional columns, then spreads it over several tables."""

    def fits(numbers: Iterable[int]) -> bool:
        least = (
            widths[n] if table.columns[n].show else min(widths[n], _LEAST_NAME_ROOM)
            for n in numbers
        )
        return sum(width + _GAP for width in least) - _GAP <= _screen()[0]

    kept = list(range(len(widths)))
    for number, column in enumerate(table.columns):
        if column.is_optional and not fits(kept):
            kept.remove(number)
    names = kept[: next((at for at, n in enumerate(kept) if table.columns[n].show), len(kept)) or 1]
    groups = [names.copy()]
    for number in kept[len(names) :]:
        if groups[-1] != names and not fits([*groups[-1], number]):
            groups.append(names.copy())
        groups[-1].append(number)
    return groups


def _listing(lines: Sequence[blocks.SourceLine]) -> Iterator[RenderableType]:
    yield _line("self %  total %   line")
    for before, line in zip([None, *lines], lines, strict=False):
        if before and line.number > before.number + 1:
            yield _line(f"{'...':>22}")
        own, whole = (percent(share) * (share >= 0.0005) for share in line[2:])
        style = "bold red" if line.self_share >= _HOT_SHARE else ""
        text = _line(f"{own:>6}  {whole:>7}  {line.number:>5}  {line.text}", style)
        # Source is cut at the terminal's edge, where wrapping would garble the listing.
        text.no_wrap, text.overflow = True, "ellipsis"
        yield Group(text)
