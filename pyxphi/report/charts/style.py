"""The style that all charts share, and users' text as their labels."""

import html
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from pyxphi.report.charts import colours
from pyxphi.report.labels import distinct_labels

_AXIS = {
    "automargin": True,
    "gridcolor": colours.GRID,
    "linecolor": colours.MUTED,
    "showline": True,
    "tickcolor": colours.MUTED,
    "ticks": "outside",
    "title": {"standoff": 8},
    "zeroline": False,
}
_FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif'
_STYLE = {
    "colorway": colours.CATEGORIES,
    "font": {"family": _FONT, "size": 13, "color": colours.INK},
    "height": 380,
    "hoverlabel": {"bgcolor": "white", "font": {"color": colours.INK}, "namelength": -1},
    "hovermode": "closest",
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    "margin": {"l": 56, "r": 16, "t": 36, "b": 48},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
_LONGEST_LABEL = 32


def new_figure(**layout: Any) -> go.Figure:
    return go.Figure(layout={"template": {"layout": _STYLE}, **layout})


def plot_text(text: object) -> str:
    """Escapes a user's text for a Plotly label, which would obey tags and `%{...}`."""
    return html.escape(str(text), quote=False).replace("%", "&#37;")


def labels(names: Iterable[str]) -> list[str]:
    """Returns labels that fit an axis or a legend, and differ as the names do."""
    return [plot_text(label) for label in distinct_labels(names, _LONGEST_LABEL)]


def named_ticks(names: Iterable[str]) -> dict[str, Any]:
    """Names items at 0, 1, 2 and on. As categories, names such as 1e3 would be read as numbers."""
    texts = labels(names)
    return {"tickvals": list(range(len(texts))), "ticktext": texts, "showgrid": False}
