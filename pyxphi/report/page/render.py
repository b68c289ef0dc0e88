"""Fills a template that extends base.html.

Every value is escaped unless it passes through the `figure` or `json_block` filter, and those
two cannot close their element whatever the data holds.
"""

import functools
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from pyxphi.version import VERSION

_SCRIPT_SAFE = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})


def render_page(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def _json_block(data: Any, element_id: str) -> Markup:
    """Data for a page's own script, which reads it with `pyxphi.data(element_id)`."""
    return Markup('<script type="application/json" id="{}">{}</script>').format(
        element_id, _script_safe_json(data)
    )


def _figure(figure: Any, element_id: str, description: str) -> Markup:
    """A figure from `new_figure`. `description` is for screen readers."""
    return Markup(
        '<div class="plot" id="{}" role="figure" aria-label="{}">'
        '<script type="application/json">{}</script></div>'
    ).format(element_id, description, _script_safe_json(figure))


def _script_safe_json(data: Any) -> Markup:
    """Plotly's encoder takes numpy arrays, and writes null for NaN and infinity."""
    return Markup(to_json_plotly(data, engine="json").translate(_SCRIPT_SAFE))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(figure=_figure, json_block=_json_block)
    environment.globals.update(version=VERSION, plotly_script=lambda: Markup(get_plotlyjs()))
    return environment
