"""Draws a document as one HTML file that opens with no network.

Every value is escaped unless it passes through the `json_block` filter, which cannot close its
element whatever the data holds.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from pyxphi.report.blocks import Block, Canvas, Chart, Document, Elastic, Picture, Text
from pyxphi.report.labels import distinct_labels
from pyxphi.report.tables import Layout, Table
from pyxphi.report.wording import shortened
from pyxphi.version import VERSION

_MOST_ROWS = 500
_LONGEST_CELL = 200
_SCRIPT_SAFE = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})

# Blue against orange, and darker for worse, so that neither hue nor colour is needed to read it.
_EFFICIENCY_BANDS = (
    (0.9, "90 % and above", "#e3f0f9"),
    (0.8, "80 to 90 %", "#bcdaee"),
    (0.6, "60 to 80 %", "#f6bd60"),
    (float("-inf"), "below 60 %", "#e8825a"),
)


class Plots(NamedTuple):
    """Charts that follow one another, by name. They stand side by side where there is room."""

    charts: dict[str, Chart]


def page_of(document: Document) -> str:
    return _rendered("page.html", document)


def fragment_of(document: Document) -> str:
    """Returns an element for a notebook, of a document that has no pictures."""
    return _rendered("fragment.html", document)


def _rendered(template_name: str, document: Document) -> str:
    absent = {
        chapter.name: block.text
        for chapter in document.chapters
        for block in chapter.blocks
        if isinstance(block, Text) and block.tone == "absent"
    }
    titles = {chapter.name: chapter.title for chapter in document.chapters}
    template = _environment().get_template(template_name)
    return template.render(document=document, absent=absent, titles=titles)


def _drawn(blocks: Iterable[Block]) -> Iterator[Block | Plots | Canvas]:
    """Yields the blocks with their pictures drawn, and elastic ones at their longest."""
    charts: dict[str, Chart] = {}
    for block in blocks:
        if isinstance(block, Picture) and not block.draw_canvas:
            if chart := block.draw():
                charts[block.name] = chart
            continue
        yield from [Plots(charts)] * bool(charts)
        charts = {}
        if isinstance(block, Picture) and block.draw_canvas:
            yield block.draw_canvas()
        else:
            yield from (
                _drawn(block.blocks_for(block.rows[-1])) if isinstance(block, Elastic) else [block]
            )
    yield from [Plots(charts)] * bool(charts)


def _layout(table: Table) -> Layout:
    """Lays a table out with its long texts shortened, so that they differ where they did."""
    layout = table.layout(_MOST_ROWS)
    for number in range(len(table.columns)):
        labels = distinct_labels((row[number].text for row in layout.rows), _LONGEST_CELL)
        for row, label in zip(layout.rows, labels, strict=True):
            row[number] = row[number]._replace(text=label)
    return layout


def _prose(text: str) -> Markup:
    """Escapes sentences, and sets what stands between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _shade(efficiency: float) -> str:
    return next(colour for least, _, colour in _EFFICIENCY_BANDS if round(efficiency, 3) >= least)


def _json_block(data: object, element_id: str) -> Markup:
    """Embeds data that a script reads with `pyxphi.data(element_id)`. NaN becomes null."""
    text = Markup(to_json_plotly(data, engine="json").translate(_SCRIPT_SAFE))
    return Markup('<script type="application/json" id="{}">{}</script>').format(element_id, text)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        distinct_labels=distinct_labels,
        drawn=_drawn,
        json_block=_json_block,
        kind=lambda block: type(block).__name__,
        layout=_layout,
        prose=_prose,
        shade=_shade,
        shortened=shortened,
    )
    environment.globals.update(
        version=VERSION,
        efficiency_bands=_EFFICIENCY_BANDS,
        plotly_script=lambda: Markup(get_plotlyjs()),
    )
    return environment
