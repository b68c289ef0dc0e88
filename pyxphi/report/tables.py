"""Tables of figures, and their layout as text.

The layout labels every figure that is modelled, estimated or partial, and explains every one that
is unavailable, so no section has to remember that.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value
from pyxphi.report import wording
from pyxphi.report.wording import UNAVAILABLE, explanation, left_out, quality_label, some

_MOST_REASONS = 12
_ESTIMATE_NOTE = "~ estimated: multiplexed, cut by the window, or shared between threads."


@dataclass(frozen=True)
class Column:
    heading: str
    show: Callable[[float], str] | None = None  # None for a column of text
    is_optional: bool = False  # a narrow screen does without it
    is_efficiency: bool = False  # a page shades its cells


def numbers(heading: str, digits: int = 4, unit: float = 1, is_optional: bool = False) -> Column:
    """Returns a column that shows its numbers in multiples of `unit`."""
    return Column(heading, lambda value: wording.significant(value / unit, digits), is_optional)


counts = partial(Column, show="{:,.0f}".format)
percents = partial(Column, show=wording.percent)
efficiencies = partial(Column, show=wording.percent, is_efficiency=True)


class Label(NamedTuple):
    """A row's name."""

    text: str
    depth: int = 0  # in a tree
    colour: str = ""  # of the same thing in the charts


class Remarked(NamedTuple):
    """A figure in a frame of text, such as "{} ± 3". One that is unavailable may fill no frame."""

    figure: Figure | float
    frame: str


Entry: TypeAlias = str | Label | Remarked | Figure | float | None  # None does not apply


class Cell(NamedTuple):
    text: str
    value: float | None = None  # what it sorts by
    depth: int = 0
    colour: str = ""


class Layout(NamedTuple):
    headings: list[str]
    rows: list[list[Cell]]
    notes: list[str]


@dataclass(frozen=True)
class Table:
    name: str  # its id on a page
    columns: Sequence[Column]
    rows: Sequence[Sequence[Entry]]
    most_rows: int | None = None
    rest_in: str = "report --json"  # where to find the rows that are left out
    is_ordered: bool = False  # the order has a meaning, as in a tree, so it cannot be sorted
    marked: Sequence[int] = ()  # rows that stand out
    reasons_in: str | None = None  # where to find why figures are n/a, if not under the table

    def layout(self, most_rows: int | None = None) -> Layout:
        """Returns the table as text. `most_rows` is the medium's own limit."""
        rows = self.rows[: self.most_rows][:most_rows]
        headings, columns, qualities = [], [], 0
        for number, column in enumerate(self.columns):
            entries = [row[number] for row in rows]
            own = {int(each.quality) for each in map(_figure_in, entries) if each}
            # What holds for a whole column is said once, in its heading.
            common = sum(flag for flag in Quality if own and all(each & flag for each in own))
            headings.append(column.heading + quality_label(common))
            columns.append([_cell(entry, column, common) for entry in entries])
            qualities |= sum(flag for flag in Quality if any(each & flag for each in own))
        notes = [_ESTIMATE_NOTE] * bool(qualities & Quality.ESTIMATED) + list(self._reasons(rows))
        notes += left_out(len(self.rows) - len(rows), "rows", self.rest_in)
        return Layout(headings, [list(row) for row in zip(*columns, strict=True)], notes)

    def _reasons(self, rows: Sequence[Sequence[Entry]]) -> Iterator[str]:
        names_by_reason: dict[Unavailable, dict[str, None]] = defaultdict(dict)
        for row in rows:
            for entry in row:
                if isinstance(entry, Unavailable):
                    names_by_reason[entry][_cell(row[0], self.columns[0], 0).text] = None
        if names_by_reason and self.reasons_in is not None:
            yield from [f"Why {UNAVAILABLE}: {self.reasons_in}."] * bool(self.reasons_in)
            return
        for why, names in list(names_by_reason.items())[:_MOST_REASONS]:
            yield f"{UNAVAILABLE} for {some(list(names))}: {explanation(why)}."
        yield from left_out(len(names_by_reason) - _MOST_REASONS, "reasons", self.rest_in)


def _figure_in(entry: Entry) -> Value | None:
    figure = entry.figure if isinstance(entry, Remarked) else entry
    return figure if isinstance(figure, Value) else None


def _cell(entry: Entry, column: Column, in_heading: int) -> Cell:
    match entry:
        case None:
            return Cell("-")
        case str():
            return Cell(entry)
        case Label():
            return Cell(entry.text, None, entry.depth, entry.colour)
    figure, frame = entry if isinstance(entry, Remarked) else (entry, "{}")
    if isinstance(figure, Unavailable):
        return Cell(frame.format(UNAVAILABLE))
    known = figure if isinstance(figure, Value) else Value(figure)
    text = "~" * bool(known.quality & Quality.ESTIMATED) + (column.show or str)(known.value)
    return Cell(frame.format(text) + quality_label(known.quality - in_heading), known.value)
