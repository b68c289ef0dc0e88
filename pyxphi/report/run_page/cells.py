"""Tables as templates/parts.html draws them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyxphi.report.wording import explanation, figure, percent, shortened

MOST_ROWS = 500

# Blue against orange, and darker for worse, so that neither hue nor colour is needed to read it.
_BANDS = (
    (0.9, "90 % and above", "#e3f0f9"),
    (0.8, "80 to 90 %", "#bcdaee"),
    (0.6, "60 to 80 %", "#f6bd60"),
    (float("-inf"), "below 60 %", "#e8825a"),
)
EFFICIENCY_KEY = [(text, colour) for _, text, colour in _BANDS]

Column = str | tuple[str, str]


class Cell(NamedTuple):
    text: str
    value: float | None = None  # what it sorts by
    is_number: bool = False
    colour: str = ""  # a number's background, or the swatch before a name


@dataclass
class Table:
    columns: Sequence[Column]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    marked: Sequence[int] = ()  # rows that stand out


def columns(texts: Sequence[str], numbers: Iterable[str]) -> list[Column]:
    return [*texts, *((heading, "number") for heading in numbers)]


def name(text: str, colour: str = "") -> Cell:
    return Cell(shortened(text), colour=colour)


def number(value: float | None, show: Callable[[Any], str] = figure, unit: float = 1) -> Cell:
    return Cell("" if value is None else show(value / unit), value, is_number=True)


def count(value: int | None) -> Cell:
    return number(value, "{:,.0f}".format)


def efficiency(fraction: float | None) -> Cell:
    if fraction is None:
        return number(None)
    colour = next(colour for least, _, colour in _BANDS if round(fraction, 3) >= least)
    return number(fraction, percent)._replace(colour=colour)


def sentence(why: Mapping[str, Any]) -> str:
    """From a `reason` and its `remedy`."""
    text = explanation(why)
    return f"{text[0].upper()}{text[1:]}."


def reasons(explanations: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(f"– is unavailable. {sentence(why)}" for why in explanations))
