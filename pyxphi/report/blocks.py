"""What reports are written in. A block belongs to no medium; `renderers/` draws each kind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import plotly.graph_objects as go

from pyxphi.report.tables import Table


@dataclass(frozen=True)
class Heading:
    text: str
    is_for_pictures: bool = False  # a medium that draws none leaves it out


@dataclass(frozen=True)
class Text:
    """Sentences, in which backticks enclose code. A `verbatim` text is never wrapped or styled.

    A chapter that has no data consists of one `absent` text, which says how to get some.
    """

    text: str
    tone: Literal["plain", "strong", "note", "warning", "absent", "verbatim"] = "plain"


@dataclass(frozen=True)
class Facts:
    """Names and their values."""

    pairs: Sequence[tuple[str, str]]
    name: str = ""  # its id on a page
    colours: Mapping[str, str] = field(default_factory=dict)  # of some names, in a terminal


class Ranked(NamedTuple):
    text: str
    chapter: str  # the name of the one that says more
    detail: str  # whole sentences, under the text


@dataclass(frozen=True)
class Ranking:
    """Numbered sentences."""

    items: Sequence[Ranked]


class Card(NamedTuple):
    label: str
    value: str
    note: str = ""
    details: Sequence[str] = ()  # a line each, between the value and the note


@dataclass(frozen=True)
class Cards:
    """Headline figures."""

    cards: Sequence[Card]


class SourceLine(NamedTuple):
    number: int
    text: str
    self_share: float
    total_share: float


@dataclass(frozen=True)
class Listing:
    """Lines of source with their shares of the samples. The numbers may have gaps."""

    lines: Sequence[SourceLine]


class Chart(NamedTuple):
    figure: go.Figure
    caption: str


class Canvas(NamedTuple):
    """A drawing with a script of its own: a template's name, and what to fill it with."""

    template: str
    values: dict[str, object]


@dataclass(frozen=True)
class Picture:
    """A chart, which is drawn only for a medium that can show it. `draw` gives None without data.

    A page prefers `draw_canvas`, where there is one.
    """

    name: str
    draw: Callable[[], Chart | None]
    draw_canvas: Callable[[], Canvas] | None = None


@dataclass(frozen=True)
class Folded:
    """Details under a title, which a page shows on a click."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


@dataclass(frozen=True)
class Elastic:
    """Blocks for any number of rows in `rows`. A terminal takes the most that fit its screen."""

    blocks_for: Callable[[int], Sequence["Block"]]
    rows: range


Block: TypeAlias = (
    Heading | Text | Table | Facts | Ranking | Cards | Listing | Picture | Folded | Elastic
)


@dataclass(frozen=True)
class Chapter:
    name: str  # its anchor on a page
    title: str  # without one, its blocks follow those before
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    caveats: Sequence[str]  # what a reader must know before trusting the rest
    chapters: Sequence[Chapter]


def notes(texts: Sequence[str]) -> list[Block]:
    return [Text(text, "note") for text in texts]
