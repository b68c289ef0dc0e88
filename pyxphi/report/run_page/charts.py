"""A run's Plotly figures, for the page and for Python alike."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from pyxphi.analysis.energy.figures import OUTSIDE_NAME
from pyxphi.analysis.energy.summary import energy_summary
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import mpi_activity
from pyxphi.analysis.profile import NS_PER_S, path_times
from pyxphi.analysis.roofline import roofline
from pyxphi.analysis.window import Window
from pyxphi.report.page import colours
from pyxphi.report.page.figures import Chart, label, named_ticks, new_figure
from pyxphi.report.run_page.flame_graph import flame_graph
from pyxphi.report.timeline.legend import Legend
from pyxphi.report.wording import figure

_MOST_ENERGY_BARS = 14
_MOST_RANK_BARS = 2048
_MOST_MATRIX_CELLS = 256  # along one side
_MOST_ROOFLINE_POINTS = 9
_SCOPE_COLOURS = {"host": "#8fa3b8", "accelerator": "#d98c5f"}


def run_charts(logs: RunLogs, window: Window) -> dict[str, Chart]:
    """Those for which there is data."""
    legend = Legend(logs, window)
    charts = {
        "energy": _energy(energy_summary(logs, window)),
        "time_by_rank": _time_by_rank(logs, window, legend),
        "traffic": _traffic(mpi_activity(logs, window)["traffic"], logs.size),
        "roofline": _roofline(roofline(logs, window), legend),
        "flame_graph": flame_graph(logs, window, legend),
    }
    return {name: chart for name, chart in charts.items() if chart}


def _energy(energy: Mapping[str, Any]) -> Chart | None:
    if not energy["regions"]:
        return None
    outside = {scope: balance["outside"] for scope, balance in energy["balance"].items()}
    regions = [*energy["regions"].items(), (OUTSIDE_NAME, outside)]
    regions.sort(key=lambda row: -sum(each["low_j"] + each["high_j"] for each in row[1].values()))
    shown = regions[:_MOST_ENERGY_BARS]
    scopes = len(outside)
    plot = new_figure(
        height=110 + len(shown) * (14 + 12 * scopes),
        showlegend=True,
        barmode="overlay",
        xaxis={"title": {"text": "Energy, children included (J)"}, "rangemode": "tozero"},
        yaxis={**named_ticks(name for name, _ in shown), "range": [len(shown) - 0.4, -0.6]},
    )
    for number, (scope, balance) in enumerate(energy["balance"].items()):
        offset = 0.76 * ((number + 0.5) / scopes - 0.5)
        rows = [(at + offset, name, each[scope]) for at, (name, each) in enumerate(shown)]
        plot.add_traces(_energy_traces(rows, scope, balance["source"] == "modelled", 0.76 / scopes))
    caption = "Whiskers are 95 % intervals; one without a bar is unresolved."
    if len(regions) > len(shown):
        caption += f" These are the largest {len(shown)} of {len(regions):,}."
    return Chart(plot, caption)


def _energy_traces(
    rows: list[tuple[float, str, Mapping[str, Any]]], scope: str, is_modelled: bool, width: float
) -> list[Any]:
    title = scope + " (modelled)" * is_modelled
    places, figures = [place for place, _, _ in rows], [each for _, _, each in rows]
    texts = [
        f"{label(name)}<br>{title}: "
        + ("unresolved" if each["energy_j"] is None else f"{figure(each['energy_j'])} J")
        + f"<br>{figure(each['low_j'])} to {figure(each['high_j'])} J"
        for _, name, each in rows
    ]
    shared = {"y": places, "legendgroup": scope, "hovertext": texts, "hoverinfo": "text"}
    pattern = {"shape": "/" if is_modelled else "", "fillmode": "overlay", "fgcolor": "white"}
    bars = go.Bar(
        x=[each["energy_j"] for each in figures],
        orientation="h",
        width=width,
        name=title,
        marker={"color": _SCOPE_COLOURS[scope], "pattern": pattern | {"solidity": 0.2}},
        **shared,
    )
    half_widths = [(each["high_j"] - each["low_j"]) / 2 for each in figures]
    whiskers = go.Scatter(
        x=[(each["high_j"] + each["low_j"]) / 2 for each in figures],
        error_x={"array": half_widths, "color": colours.INK, "thickness": 1.2, "width": 3},
        mode="markers",
        marker={"opacity": 0},
        showlegend=False,
        **shared,
    )
    return [bars, whiskers]


def _time_by_rank(logs: RunLogs, window: Window, legend: Legend) -> Chart | None:
    seconds = np.zeros((legend.other + 1, logs.size))
    for rank in logs.ranks:
        groups = [legend.group_of(name) for name in rank.log.paths.name[1:]]
        np.add.at(seconds[:, rank.number], groups, path_times(rank, window).self_ns[1:] / NS_PER_S)
    if not seconds.any():
        return None
    numbers = np.array([rank.number for rank in logs.ranks])
    together = math.ceil(len(numbers) / _MOST_RANK_BARS)
    firsts = np.arange(0, len(numbers), together)
    seconds = np.add.reduceat(seconds[:, numbers], firsts, 1) / np.diff(firsts, append=len(numbers))
    is_few = logs.size <= 12
    ranks = {"title": {"text": "Rank"}, "showgrid": False, "dtick": 1 if is_few else None}
    time = {"title": {"text": "Own time (s)"}}
    plot = new_figure(
        barmode="stack",
        bargap=0.25 if logs.size <= 100 else 0,
        height=150 + 30 * logs.size if is_few else 380,
        showlegend=True,
        legend={"traceorder": "normal"},
        xaxis=time if is_few else ranks,
        yaxis=ranks | {"range": [logs.size - 0.5, -0.5]} if is_few else time,
    )
    rank_axis, time_axis = ("y", "x") if is_few else ("x", "y")
    for group, of_group in zip(legend.groups, seconds, strict=False):
        if of_group.any():
            plot.add_bar(
                **{rank_axis: numbers[firsts], time_axis: of_group},
                orientation="h" if is_few else "v",
                name=label(group.name),
                marker={"color": group.colour, "line": {"width": 0}},
                hovertemplate=f"rank %{{{rank_axis}}}: %{{{time_axis}:.4g}} s",
            )
    caption = "Each region's time without its children, summed over the rank's threads."
    return Chart(plot, caption + f" A bar is the mean of {together} ranks." * (together > 1))


def _traffic(traffic: Mapping[str, list[int]] | None, size: int) -> Chart | None:
    if not traffic or not traffic["sender"]:
        return None
    block = math.ceil(size / _MOST_MATRIX_CELLS)
    sent = np.zeros((math.ceil(size / block),) * 2)
    cells = tuple(np.array(traffic[end]) // block for end in ("sender", "receiver"))
    has_messages = np.zeros(sent.shape, bool)
    has_messages[cells] = True
    np.add.at(sent, cells, traffic["bytes"])
    axis = {"showgrid": False, "constrain": "domain", "mirror": True}
    axis |= {"range": [-0.5, size - 0.5], "dtick": 1 if size <= 16 else None}
    plot = new_figure(
        height=340 if size <= 8 else 480,
        xaxis={**axis, "title": {"text": "Receiving rank"}, "constraintoward": "right"},
        yaxis={
            **axis,
            "title": {"text": "Sending rank"},
            "range": [size - 0.5, -0.5],
            "scaleanchor": "x",
        },
    )
    ranks = "rank" if block == 1 else f"{block} ranks around"
    plot.add_heatmap(
        z=np.where(has_messages, sent, np.nan).astype(np.float32),
        zmin=0,
        zmax=max(sent.max(), 1),
        x0=(block - 1) / 2,
        y0=(block - 1) / 2,
        dx=block,
        dy=block,
        colorscale=colours.SEQUENTIAL,
        colorbar={"title": {"text": "Bytes"}, "tickformat": "~s", "thickness": 14},
        hoverongaps=False,
        hovertemplate=f"{ranks} %{{y}} to {ranks} %{{x}}: %{{z:.4s}}B<extra></extra>",
    )
    caption = "Bytes sent point to point; white is no message."
    return Chart(plot, caption + f" A cell sums {block} by {block} ranks." * (block > 1))


def _roofline(result: Mapping[str, Any], legend: Legend) -> Chart | None:
    regions, roof = result["regions"].items(), result["ceilings"]
    placed = [(name, at) for name, at in regions if at["flops_per_byte"] and at["flops_per_s"]]
    points = placed[:_MOST_ROOFLINE_POINTS]
    if not points:
        return None
    plot = new_figure(height=420, showlegend=True)
    if roof:
        _add_roof(plot, roof, [point["flops_per_byte"] for _, point in points])
    for number, (name, point) in enumerate(points):
        is_estimated = "estimated from counters" in (point["flops_source"], point["bytes_source"])
        remark = " (estimated)" * is_estimated + ", not under this roof" * bool(
            roof and point["reason"]
        )
        plot.add_scatter(
            x=[point["flops_per_byte"]],
            y=[point["flops_per_s"] / 1e9],
            mode="markers",
            name=label(name) + remark,
            marker={
                "size": 11,
                "symbol": number,
                "color": legend.colour_of(name),
                "line": {"width": 1},
            },
            hovertemplate="%{x:.3g} FLOP/B, %{y:.3g} GFLOP/s",
        )
    plot.update_layout(
        xaxis=_decades("Arithmetic intensity (FLOP/B)", [x for each in plot.data for x in each.x]),
        yaxis=_decades("GFLOP/s", [y for each in plot.data for y in each.y]),
    )
    return Chart(
        plot, "The whole job's speed in the regions whose work is known, the longest first."
    )


def _decades(title: str, values: list[float]) -> dict[str, Any]:
    """Plotly would zoom in on points that lie close, until the axis had no numbers."""
    margin = 0.05  # of a decade
    low, high = math.log10(min(values)) - margin, math.log10(max(values)) + margin
    return {
        "title": {"text": title},
        "type": "log",
        "range": [math.floor(low), math.ceil(high)],
        "dtick": 1,
        "exponentformat": "none",
        "minor": {"ticks": "outside", "dtick": "D1"},
    }


def _add_roof(plot: go.Figure, roof: Mapping[str, Any], intensities: list[float]) -> None:
    peak, bandwidth = roof["flops_per_s"] / 1e9, roof["bytes_per_s"] / 1e9
    ridge = peak / bandwidth
    corners = [min(ridge, *intensities) / 10, ridge, max(ridge, *intensities) * 10]
    plot.add_scatter(
        x=corners,
        y=[min(peak, bandwidth * intensity) for intensity in corners],
        mode="lines",
        line={"color": colours.INK},
        name=f"host's roof: {figure(bandwidth, 3)} GB/s, {figure(peak, 3)} GFLOP/s"
        + ", measured beside other work and so too low" * roof["disturbed"],
        hoverinfo="name",
    )
