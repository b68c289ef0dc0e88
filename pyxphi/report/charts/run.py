"""A run's Plotly figures, for the page and for Python alike."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from pyxphi.analysis.arrays import NS_PER_S, Floats
from pyxphi.analysis.ceilings import Ceilings
from pyxphi.analysis.energy.balance import Balance
from pyxphi.analysis.energy.summary import BOTH
from pyxphi.analysis.figure import Quality
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.activity import Traffic
from pyxphi.analysis.roofline import ON_DEVICE, Roofline
from pyxphi.analysis.samples.of_run import leading_weights
from pyxphi.report.blocks import Chart
from pyxphi.report.charts import colours
from pyxphi.report.charts.legend import Legend
from pyxphi.report.charts.style import labels, named_ticks, new_figure
from pyxphi.report.section import Report
from pyxphi.report.wording import quality_label, significant, with_unit

_MOST_ENERGY_BARS = 14
_MOST_RANK_BARS = 2048
_MOST_MATRIX_CELLS = 256  # along one side
_MOST_ROOFLINE_POINTS = 9
_SCOPE_COLOURS = {"host": "#8fa3b8", "accelerator": "#d98c5f", BOTH: "#4f6478"}


def energy_chart(balances: Mapping[str, Balance], ranked: list[str]) -> Chart | None:
    """Draws a bar for each scope and for the first of some regions or functions."""
    if not (balances and ranked):
        return None
    shown, scopes, widest = ranked[:_MOST_ENERGY_BARS], len(balances), [*balances.values()][-1]
    plot = new_figure(
        height=110 + len(shown) * (14 + 12 * scopes),
        showlegend=True,
        barmode="overlay",
        xaxis={"title": {"text": "Energy, children included (J)"}, "rangemode": "tozero"},
        yaxis={**named_ticks(shown), "range": [len(shown) - 0.4, -0.6]},
    )
    for number, (scope, balance) in enumerate(balances.items()):
        places = np.arange(len(shown)) + 0.76 * ((number + 0.5) / scopes - 0.5)
        plot.add_traces(_energy_traces(scope, balance, shown, places.tolist(), 0.76 / scopes))
    caption = "Whiskers are 95 % intervals; one without a bar is unresolved."
    if all(it.low_j == it.high_j for it in widest.largest_first.values()):
        caption = "These joules have no intervals."
    if len(ranked) > len(shown):
        caption += f" These are the largest {len(shown)} of {len(ranked):,}."
    return Chart(plot, caption)


def _energy_traces(
    scope: str, balance: Balance, names: list[str], places: list[float], width: float
) -> list[Any]:
    figures = [balance.regions.get(name, balance.outside) for name in names]
    texts = [
        f"{name}<br>{scope}: {with_unit(it.energy_j, 'J') if it.energy_j else 'unresolved'}"
        f"<br>{significant(it.low_j)} to {significant(it.high_j)} J"
        for name, it in zip(labels(names), figures, strict=True)
    ]
    shared = {"y": places, "legendgroup": scope, "hovertext": texts, "hoverinfo": "text"}
    hatching = "/" if balance.quality & Quality.MODELLED else ""
    pattern = {"shape": hatching, "fillmode": "overlay", "fgcolor": "white", "solidity": 0.2}
    bars = go.Bar(
        x=[it.energy_j.value for it in figures],
        orientation="h",
        width=width,
        name=scope + quality_label(balance.quality),
        marker={"color": _SCOPE_COLOURS[scope], "pattern": pattern},
        **shared,
    )
    half_widths = [(it.high_j - it.low_j) / 2 for it in figures]
    whiskers = go.Scatter(
        x=[(it.high_j + it.low_j) / 2 for it in figures],
        error_x={"array": half_widths, "color": colours.INK, "thickness": 1.2, "width": 3},
        mode="markers",
        marker={"opacity": 0},
        showlegend=False,
        **shared,
    )
    return [bars, whiskers]


def time_by_rank(report: Report) -> Chart | None:
    logs, legend = report.logs, report.legend
    seconds = np.zeros((legend.other + 1, logs.size))
    for rank in report.run.ranks:
        groups = [legend.group_of(name) for name in rank.log.paths.name]
        np.add.at(seconds[:, rank.number], groups, rank.times.self_ns / NS_PER_S)
    caption = "Each region's time without its children, summed over the rank's threads."
    return _bars_by_rank(logs, legend, seconds, caption)


def sampled_time_by_rank(report: Report) -> Chart | None:
    legend = report.function_legend
    seconds = np.zeros((legend.mpi + 1, report.logs.size))
    for rank, paths in report.sampled_stacks.paths_by_rank.items():
        outside_mpi_ns = leading_weights(paths)
        for name, time_ns in outside_mpi_ns.items():
            seconds[legend.group_of(name), rank] += time_ns / NS_PER_S
        seconds[legend.mpi, rank] = (paths.total() - outside_mpi_ns.total()) / NS_PER_S
    caption = "Each function's sampled CPU time, with the system's libraries that it calls."
    return _bars_by_rank(report.logs, legend, seconds, caption)


def _bars_by_rank(logs: RunLogs, legend: Legend, seconds: Floats, caption: str) -> Chart | None:
    """Draws `seconds`, which has a row for each group of the legend and a column for each rank."""
    if not seconds.any():
        return None
    numbers = np.array([rank.number for rank in logs.ranks])
    together = math.ceil(len(numbers) / _MOST_RANK_BARS)
    firsts = np.arange(0, len(numbers), together)
    seconds = np.add.reduceat(seconds[:, numbers], firsts, 1) / np.diff(firsts, append=len(numbers))
    is_few = logs.size <= 12
    ranks = {"title": {"text": "Rank"}, "showgrid": False, "dtick": 1 if is_few else None}
    time = {"title": {"text": "Self time (s)"}}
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
    names = labels(group.name for group in legend.groups)
    for group, name, of_group in zip(legend.groups, names, seconds, strict=False):
        if of_group.any():
            plot.add_bar(
                **{rank_axis: numbers[firsts], time_axis: of_group},
                orientation="h" if is_few else "v",
                name=name,
                marker={"color": group.colour, "line": {"width": 0}},
                hovertemplate=f"rank %{{{rank_axis}}}: %{{{time_axis}:.4g}} s",
            )
    return Chart(plot, caption + f" A bar is the mean of {together} ranks." * (together > 1))


def traffic_chart(traffic: Traffic, size: int) -> Chart:
    block = math.ceil(size / _MOST_MATRIX_CELLS)
    sent = np.zeros((math.ceil(size / block),) * 2)
    cells = traffic.sender // block, traffic.receiver // block
    has_messages = np.zeros(sent.shape, bool)
    has_messages[cells] = True
    np.add.at(sent, cells, traffic.bytes)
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


def roofline_chart(roofline: Roofline, legend: Legend) -> Chart | None:
    points = [
        (name, it, it.flops_per_byte.value, it.flops_per_s.value / 1e9)
        for name, it in roofline.regions.items()
        if it.flops_per_byte.value and it.flops_per_s.value
    ][:_MOST_ROOFLINE_POINTS]
    if not points:
        return None
    plot, names = new_figure(height=420, showlegend=True), labels(name for name, *_ in points)
    if roofline.ceilings:
        _add_roof(plot, roofline.ceilings, [x for *_, x, _ in points])
    for number, (name, point, x, y) in enumerate(points):
        remark = " (estimated)" * bool(point.flops_per_byte.quality & Quality.ESTIMATED)
        remark += ", on a device" * (point.share_of_roof == ON_DEVICE)
        marker = {"size": 11, "symbol": number, "color": legend.colour_of(name), "line_width": 1}
        hover = "%{x:.3g} FLOP/B, %{y:.3g} GFLOP/s"
        plot.add_scatter(
            x=[x],
            y=[y],
            mode="markers",
            name=names[number] + remark,
            marker=marker,
            hovertemplate=hover,
        )
    plot.update_layout(
        xaxis=_decades("Arithmetic intensity (FLOP/B)", [x for each in plot.data for x in each.x]),
        yaxis=_decades("GFLOP/s", [y for each in plot.data for y in each.y]),
    )
    return Chart(
        plot, "The whole job's speed in the regions whose work is known, the longest first."
    )


def _decades(title: str, values: list[float]) -> dict[str, Any]:
    """Returns an axis of whole decades. Plotly would zoom in until it had no numbers."""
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


def _add_roof(plot: go.Figure, roof: Ceilings, intensities: list[float]) -> None:
    peak, bandwidth = roof.flops_per_s / 1e9, roof.bytes_per_s / 1e9
    ridge = peak / bandwidth
    corners = [min(ridge, *intensities) / 10, ridge, max(ridge, *intensities) * 10]
    plot.add_scatter(
        x=corners,
        y=[min(peak, bandwidth * intensity) for intensity in corners],
        mode="lines",
        line={"color": colours.INK},
        name=f"host's roof: {significant(bandwidth, 3)} GB/s, {significant(peak, 3)} GFLOP/s"
        + ", measured beside other work and so too low" * roof.disturbed,
        hoverinfo="name",
    )
