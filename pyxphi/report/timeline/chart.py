"""The timeline as a Plotly figure, which can be restyled and saved as a vector graphic."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import plotly.graph_objects as go

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.log.reader import Rows
from pyxphi.report.charts.style import labels, new_figure, plot_text
from pyxphi.report.timeline.build import Limits, Timeline
from pyxphi.report.timeline.lanes import STRIP
from pyxphi.report.wording import duration_text, shortened

FIGURE_LIMITS = Limits(slices=20_000, bins=400, bins_in_all=20_000, power_steps=4000)

_LANE_PIXELS, _MOST_LANES_PIXELS, _PANEL_PIXELS, _GAP_PIXELS = 46, 560, 115, 34
_MOST_TICKS = 32
_CUT_COLOUR = "#b2182b"
# Where a lane's two bands begin, and their heights, in lanes. The axis points down.
_BANDS = {False: (-0.42, 0.68), True: (0.26, 0.16)}


def timeline_figure(timeline: Timeline) -> go.Figure:
    """Draws every call if they all fit, and otherwise only the bins."""
    plot = new_figure(**_layout(timeline))
    named, group_names = set(), labels(group.name for group in timeline.groups)
    for group, bars in _binned_bars(timeline) if timeline.selection else _exact_bars(timeline):
        colour = timeline.groups[group].colour
        plot.add_bar(
            **bars,
            orientation="h",
            name=group_names[group],
            # An outline closes the seams between bins.
            marker={
                "color": colour,
                "line": {"color": colour, "width": 0.5 * bool(timeline.selection)},
            },
            legendgroup=f"group {group}",
            legendrank=group,
            showlegend=group not in named,
        )
        named.add(group)
    for number, panel in enumerate(timeline.panels, start=2):
        for curve in panel.curves:
            # Both ends of each step are given, so that a gap takes nothing from its neighbours.
            plot.add_scatter(
                x=np.repeat(curve.edges_ns / NS_PER_S, 2)[1:-1],
                y=np.repeat(curve.watts, 2),
                yaxis=f"y{number}",
                mode="lines",
                name=plot_text(curve.name),
                line={"color": curve.colour, "width": 1.2},
                hovertemplate="%{y:.4g} W",
            )
    return plot


def _layout(timeline: Timeline) -> dict[str, Any]:
    lanes, panels = timeline.lanes, timeline.panels
    below = len(panels) * (_PANEL_PIXELS + _GAP_PIXELS)
    height = min(_LANE_PIXELS * len(lanes), _MOST_LANES_PIXELS) + below
    ticks = list(range(len(lanes)))
    if len(lanes) > _MOST_TICKS:
        ticks = [tick for tick in ticks if lanes[tick].kind == "rank"]
        ticks = ticks[:: len(ticks) * 2 // _MOST_TICKS + 1]
    title = "Time on the aligned clock (s)"
    if timeline.selection:
        title += f", aggregated into bins of {duration_text(timeline.bin_ns)}"
    layout: dict[str, Any] = {
        "height": height + 130,
        "barmode": "overlay",
        "showlegend": True,
        "legend": {"traceorder": "normal"},
        "xaxis": {
            "title": {"text": title},
            "range": [edge_ns / NS_PER_S for edge_ns in timeline.span_ns],
            "anchor": f"y{len(panels) + 1}" if panels else "y",
        },
        "yaxis": {
            "domain": [below / height, 1],
            "range": [len(lanes) - 0.5, -0.5],
            "tickvals": ticks,
            "ticktext": labels(lanes[tick].short_name for tick in ticks),
            "showgrid": False,
        },
        "annotations": [],
    }
    for number, panel in enumerate(panels):
        top = (below - number * (_PANEL_PIXELS + _GAP_PIXELS) - _GAP_PIXELS) / height
        domain = [max(top - _PANEL_PIXELS / height, 0), top]
        layout[f"yaxis{number + 2}"] = {"domain": domain, "rangemode": "tozero", "ticksuffix": " W"}
        place = {"x": 0, "y": top, "xref": "paper", "yref": "paper", "yanchor": "bottom"}
        layout["annotations"] += [{"text": panel.title, "showarrow": False, **place}]
    return layout | {"shapes": list(_cut_marks(timeline))}


def _cut_marks(timeline: Timeline) -> Iterator[dict[str, Any]]:
    for number, lane in enumerate(timeline.lanes):
        if lane.cut_ns is not None:
            ends = {"x0": lane.cut_ns / NS_PER_S, "x1": lane.cut_ns / NS_PER_S}
            ends |= {"y0": number - 0.5, "y1": number + 0.5}
            yield {"type": "line", "line": {"color": _CUT_COLOUR, "width": 3}, **ends}


def _exact_bars(timeline: Timeline) -> Iterator[tuple[int, dict[str, Any]]]:
    """A bar for each slice. Deeper regions come later, and so cover their parents."""
    slices = np.concatenate([lane.slices for lane in timeline.lanes])
    counts = [len(lane.slices) for lane in timeline.lanes]
    lanes = np.repeat(np.arange(len(counts)), counts)
    by_layer = defaultdict(list)
    for number in np.unique(slices["label"]).tolist():
        by_layer[timeline.styles[number].level, timeline.styles[number].group].append(number)
    for (level, group), numbers in sorted(by_layer.items()):
        chosen = np.isin(slices["label"], numbers)
        rows, (offset, height) = slices[chosen], _BANDS[level == STRIP]
        bars = _bars(rows["start_ns"], rows["end_ns"] - rows["start_ns"], lanes[chosen] + offset)
        names = {n: plot_text(shortened(timeline.labels[n].name)) for n in numbers}
        bars["hovertext"] = [names[number] for number in rows["label"].tolist()]
        bars["customdata"] = bars["x"]
        hover = "%{hovertext}: %{customdata:.4g} s from %{base:.6f} s<extra></extra>"
        yield group, bars | {"width": height, "hovertemplate": hover}


def _binned_bars(timeline: Timeline) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each bin's shares of own time, stacked."""
    shares = np.array([lane.percent for lane in timeline.lanes]) / 100
    stacked = {is_strip: np.zeros_like(shares[:, 0]) for is_strip in _BANDS}
    for number, group in enumerate(timeline.groups):
        share, (offset, height) = shares[:, number], _BANDS[group.is_strip]
        stacked[group.is_strip] += share
        lanes, bins = where = np.nonzero(share)
        if len(lanes):
            tops = lanes + offset + height * (1 - stacked[group.is_strip][where])
            starts_ns = timeline.span_ns[0] + bins * timeline.bin_ns
            bars = _bars(starts_ns, np.full(len(bins), timeline.bin_ns), tops)
            bars |= {"width": height * share[where], "customdata": share[where]}
            yield number, bars | {"hovertemplate": "%{customdata:.0%} of the bin"}


def _bars(starts_ns: Rows, lengths_ns: Rows, tops: Rows) -> dict[str, Any]:
    return {"base": starts_ns / NS_PER_S, "x": lengths_ns / NS_PER_S, "y": tops, "offset": 0}
