"""Plotly figures in the pages' style, which look the same in a notebook."""

import html
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

from pyxphi.report.blocks import Chart as Chart
from pyxphi.report.page import colours
from pyxphi.report.wording import shortened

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
_LONGEST_LABEL = 48


def new_figure(**layout: Any) -> go.Figure:
    return go.Figure(layout={"template": {"layout": _STYLE}, **layout})


def plot_text(text: object) -> str:
    """A user's text for any Plotly label, where tags and `%{...}` would otherwise be obeyed."""
    return html.escape(str(text), quote=False).replace("%", "&#37;")


def label(name: str) -> str:
    return plot_text(shortened(name, _LONGEST_LABEL))


def named_ticks(names: Iterable[str]) -> dict[str, Any]:
    """For items at 0, 1, 2 and on. As categories, names such as 1e3 would be taken for numbers."""
    texts = [label(name) for name in names]
    return {"tickvals": list(range(len(texts))), "ticktext": texts, "showgrid": False}
