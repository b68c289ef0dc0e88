"""Tables of figures, and their layout as text.

The layout labels every figure that is modelled, estimated or partial, and explains every one that
is unavailable, so no section has to remember that.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import and_
from typing import NamedTuple, TypeAlias

from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, total
from pyxphi.analysis.notes import some
from pyxphi.report import wording
from pyxphi.report.wording import UNAVAILABLE, explanation, left_out, quality_label

_MOST_REASONS = 12
_ESTIMATE_NOTE = "~ estimated: sampled, multiplexed, cut by the window, or shared between threads."


@dataclass(frozen=True)
class Column:
    heading: str
    show: Callable[[float], str] | None = None  # None for a column of text
    is_optional: bool = False  # a narrow screen does without it
    is_efficiency: bool = False  # a page shades its cells


def numbers(heading: str, digits: int = 4, unit: float = 1, is_optional: bool = False) -> Column:
    """Returns a column that shows its numbers in multiples of `unit`."""
    return Column(heading, lambda value: wording.significant(value / unit, digits), is_optional)


def texts(*headings: str) -> list[Column]:
    return [Column(heading) for heading in headings]


def spread(figures: Sequence[Figure]) -> list[Figure]:
    """Returns the least, the mean and the most of some figures, unless one is unavailable."""
    mean, ordered = total(figures) / len(figures), sorted(figures, key=lambda it: it.value or 0)
    return [mean and ordered[0], mean, mean and ordered[-1]]


counts = partial(Column, show="{:,.0f}".format)
percents = partial(Column, show=wording.percent)
efficiencies = partial(Column, show=wording.percent, is_efficiency=True)


class Label(NamedTuple):
    """A row's name."""

    text: str
    depth: int = 0  # in a tree
    colour: str = ""  # of the same thing in the charts


class Remarked(NamedTuple):
    """A figure in a frame of text, such as "{} ± 3"."""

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
    marked: Collection[int] = ()  # rows that stand out
    reasons_in: str | None = None  # where to find why figures are n/a, if not under the table
    is_by_row: bool = False  # each row is a quantity, named as "name, unit", and not each column

    def layout(self, most_rows: int | None = None) -> Layout:
        """Returns the table as text. `most_rows` is the medium's own limit."""
        rows = self.rows[: self.most_rows][:most_rows]
        lines = (
            rows if self.is_by_row else [[row[n] for row in rows] for n in range(len(self.columns))]
        )
        qualities = [
            {int(it.quality) for it in map(_unframed, line) if isinstance(it, Value)}
            for line in lines
        ]
        # What holds for a whole column or row is said once, in its heading.
        common = [reduce(and_, own) if own else 0 for own in qualities]
        headings = [
            column.heading + quality_label(0 if self.is_by_row else common[number])
            for number, column in enumerate(self.columns)
        ]
        cells = []
        for number, row in enumerate(rows):
            said = [common[number]] * len(row) if self.is_by_row else common
            name, *rest = map(_cell, row, self.columns, said)
            cells.append(
                [name._replace(text=name.text + quality_label(said[0]) * self.is_by_row), *rest]
            )
        has_estimates = any(each & Quality.ESTIMATED for own in qualities for each in own)
        notes = [_ESTIMATE_NOTE] * has_estimates + list(self._reasons(rows))
        return Layout(
            headings, cells, notes + left_out(len(self.rows) - len(rows), "row", self.rest_in)
        )

    def _reasons(self, rows: Sequence[Sequence[Entry]]) -> Iterator[str]:
        names_by_reason: dict[Unavailable, dict[str, None]] = defaultdict(dict)
        for row in rows:
            for entry in row:
                if isinstance(why := _unframed(entry), Unavailable):
                    name = _cell(row[0], self.columns[0], 0).text
                    names_by_reason[why][name.partition(",")[0] if self.is_by_row else name] = None
        if names_by_reason and self.reasons_in is not None:
            yield from [f"Why {UNAVAILABLE}: {self.reasons_in}."] * bool(self.reasons_in)
            return
        for why, names in list(names_by_reason.items())[:_MOST_REASONS]:
            yield f"{UNAVAILABLE} for {some(list(names), 6)}: {explanation(why)}."
        yield from left_out(len(names_by_reason) - _MOST_REASONS, "reason", self.rest_in)


def _unframed(entry: Entry) -> Entry:
    return entry.figure if isinstance(entry, Remarked) else entry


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
