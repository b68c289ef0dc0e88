"""Draws blocks in a terminal. Plain strings are never read as rich's markup."""

import math
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import assert_never

import rich.table
import rich.text
from rich.cells import cell_len, set_cell_size
from rich.console import Console, Group, RenderableType
from rich.segment import Segment, Segments
from rich.style import Style

from pyxphi.recording.job.launcher import current_launch
from pyxphi.report import blocks
from pyxphi.report.blocks import Block, Document, Elastic, Heading, Text
from pyxphi.report.escaping import terminal_text
from pyxphi.report.tables import Table
from pyxphi.report.wording import percent

_PIPE_COLUMNS = 80
_LEAST_NAME_ROOM = 21  # long names can fold, but figures cannot
_GAP = 2
_HOT_SHARE = 0.05
_STYLES = {"strong": "bold", "warning": "yellow"}


def print_document(document: Document) -> None:
    write(text_of(document))


def write(text: str) -> None:
    """Writes at once and in whole lines, which a launcher's rank labels cannot split."""
    sys.stdout.write(printable(text))
    sys.stdout.flush()


def printable(text: str) -> str:
    """Spells out the characters that the output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def text_of(document: Document) -> str:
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
    return "".join(f"{line}\n" for lines in drawn for line in lines)


def _screen() -> tuple[int, float]:
    """Returns the columns and the lines that there is room for."""
    return shutil.get_terminal_size() if _is_terminal() else (_PIPE_COLUMNS, math.inf)


def _is_terminal() -> bool:
    # Open MPI gives its ranks a terminal even when its own output goes to a file.
    return sys.stdout.isatty() and not current_launch().starts_mpi


def _fitted(block: Elastic, most_lines: float) -> list[str]:
    for rows in reversed(block.rows):
        if len(lines := _lines(block.blocks_for(rows))) <= most_lines:
            break
    return lines


def _console() -> Console:
    return Console(
        width=_screen()[0], force_terminal=_is_terminal(), force_jupyter=False, highlight=False
    )


def _lines(some_blocks: Iterable[Block]) -> list[str]:
    console = _console()
    with console.capture() as capture:
        for block in some_blocks:
            is_verbatim = isinstance(block, Text) and block.tone == "verbatim"
            for part in _drawn(block):
                console.print(part, soft_wrap=is_verbatim)
    return [line.rstrip() for line in capture.get().splitlines()]


def _drawn(block: Block) -> Iterable[RenderableType]:
    match block:
        case Heading(text, is_for_pictures):
            return [] if is_for_pictures else ["", _line(text, "bold")]
        case Text():
            return [_text(block)]
        case Table():
            return _table(block)
        case blocks.Facts(pairs):
            return [_grid(pairs, _GAP, block.colours)]
        case blocks.Ranking(items):
            rows = (f"{text} (--show {chapter}). {detail}" for text, chapter, detail in items)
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
    upper, lower = zip(*(heading.partition(" (")[::2] for heading in headings), strict=True)
    tops = [upper, [f"({it}" * bool(it) for it in lower]] if any(lower) else [upper]
    rows = [[*map(terminal_text, row)] for row in tops if any(row)]
    bold_rows = len(rows)
    rows += [["  " * cell.depth + terminal_text(cell.text) for cell in row] for row in cells]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for shown in _column_groups(table, widths):
        own = {number: widths[number] for number in shown}
        texts = [number for number in shown if table.columns[number].show is None]
        while texts and sum(own.values()) + _GAP * (len(own) - 1) > _screen()[0]:
            if own[widest := max(texts, key=own.__getitem__)] <= _GAP:
                break
            own[widest] = min(own[widest] - 1, _screen()[0])
        yield Segments(
            Segment(line + "\n", Style(bold=True) if number < bold_rows else None)
            for number, row in enumerate(rows)
            for line in _row_lines(row, own, texts)
        )
    yield from map(_line, notes)


def _row_lines(row: Sequence[str], widths: Mapping[int, int], texts: list[int]) -> Iterator[str]:
    """Lays out a row, which rich would take a millisecond for. A folded name keeps its indent."""
    columns = [_folded(row[n], width) if n in texts else [row[n]] for n, width in widths.items()]
    for parts in zip_longest(*columns, fillvalue=""):
        yield (" " * _GAP).join(
            set_cell_size(part, width) if n in texts else " " * (width - cell_len(part)) + part
            for part, (n, width) in zip(parts, widths.items(), strict=True)
        )


def _folded(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    indent = " " * min(len(text) - len(text.lstrip()), width // 2)
    lines = rich.text.Text(text.lstrip()).wrap(_console(), width - len(indent), overflow="fold")
    return [indent + line.plain for line in lines]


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
