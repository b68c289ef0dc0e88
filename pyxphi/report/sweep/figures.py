"""The figures of one static configuration: heat maps and the time-energy front."""

from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from pyxphi.report.page import colours
from pyxphi.report.page.figures import new_figure, plot_text
from pyxphi.report.sweep import wording
from pyxphi.report.sweep.wording import Row, margin_of, mean_of, value_text
from pyxphi.report.wording import with_prefix

_MOST_LABELLED_COLUMNS = 10
_MOST_LEVELS = 100
_OPTIMUM_SYMBOLS = {"energy": "star-open", "time": "square-open", "edp": "diamond-open"}
_TEXT_HOVER = "%{hovertext}<extra></extra>"


def heat_map(
    rows: Sequence[Row], space: Row, axes: Sequence[str], best: Row, objective: str
) -> go.Figure:
    """Over one or two parameters. Where there are more, a cell shows the least over the others."""
    levels = [_shown_levels(space[name], [row["config"][name] for row in rows]) for name in axes]

    def place(row: Row) -> tuple[int, int]:
        found = [own.index(row["config"][name]) for name, own in zip(axes, levels, strict=True)]
        return found[0], found[-1] if len(axes) > 1 else 0

    measured = [row for row in rows if mean_of(row, objective) is not None]
    measured.sort(key=lambda row: mean_of(row, objective) or 0, reverse=True)
    cells = {place(row): row for row in measured}
    width, height = len(levels[0]), len(levels[-1]) if len(axes) > 1 else 1
    grid = [[cells.get((x, y)) for x in range(width)] for y in range(height)]
    means = [[mean_of(row, objective) if row else None for row in line] for line in grid]
    figure = new_figure(
        height=min(130 + 38 * height, 520),
        margin={"t": 8},
        xaxis=_level_axis(axes[0], levels[0]),
        yaxis=_level_axis(axes[1], levels[1]) if len(axes) > 1 else {"visible": False},
        plot_bgcolor=colours.GRID,
    )
    figure.add_heatmap(
        z=means,
        text=[["" if mean is None else with_prefix(mean) for mean in line] for line in means],
        texttemplate="%{text}" if width <= _MOST_LABELLED_COLUMNS else None,
        textfont={"size": 12},
        hovertext=[[_hover(row) if row else "" for row in line] for line in grid],
        hovertemplate=_TEXT_HOVER,
        hoverongaps=False,
        colorscale=colours.SEQUENTIAL,
        reversescale=True,
        colorbar={"thickness": 12, "outlinewidth": 0},
        xgap=2,
        ygap=2,
    )
    for x, y in {place(row) for row in rows if not row["succeeded"]} - cells.keys():
        figure.add_annotation(x=x, y=y, text="failed", showarrow=False, font={"size": 11})
    x, y = place(best["optima"][objective])
    outline = {"color": colours.VERMILION, "width": 3}
    return figure.add_shape(
        type="rect", x0=x - 0.5, x1=x + 0.5, y0=y - 0.5, y1=y + 0.5, line=outline
    )


def pareto_front(rows: Sequence[Row], best: Row, max_slowdown_percent: float | None) -> go.Figure:
    measured = sorted((row for row in rows if row["energy_j"]), key=lambda row: row["time_s"])
    is_modelled = any(row["source"] == "modelled" for row in measured)
    figure = new_figure(
        xaxis={"title": {"text": wording.heading("time", is_modelled)}},
        yaxis={"title": {"text": wording.heading("energy", is_modelled)}},
        height=442,
    )
    figure.add_scatter(
        name="dominated",
        mode="markers",
        **_points([row for row in measured if not row["pareto"]], colours.MUTED),
    )
    figure.add_scatter(
        name="Pareto front",
        mode="lines+markers",
        line={"color": colours.BLUE, "width": 1.5},
        **_points([row for row in measured if row["pareto"]], colours.BLUE),
    )
    for objective, optimum in best["optima"].items():
        if optimum and optimum["energy_j"]:
            symbol = _OPTIMUM_SYMBOLS[objective]
            figure.add_scatter(
                name=f"least {wording.NAMES[objective]}",
                mode="markers",
                x=[optimum["time_s"]],
                y=[optimum["energy_j"]],
                marker={
                    "symbol": symbol,
                    "size": 16,
                    "color": colours.VERMILION,
                    "line_width": 1.5,
                },
                hoverinfo="skip",
            )
    if max_slowdown_percent is not None:
        limit_s = best["optima"]["time"]["time_s"] * (1 + max_slowdown_percent / 100)
        if limit_s < measured[-1]["time_s"]:
            line = {"dash": "dash", "width": 1, "color": colours.INK}
            figure.add_vline(limit_s, line=line, annotation_text="slow-down limit")
    return figure


def _points(rows: Sequence[Row], colour: str) -> dict[str, Any]:
    bars = {"color": colour, "thickness": 0.8, "width": 0}
    return {
        "x": [row["time_s"] for row in rows],
        "y": [row["energy_j"] for row in rows],
        "error_x": bars | {"array": [margin_of(row, "time") for row in rows]},
        "error_y": bars | {"array": [margin_of(row, "energy") for row in rows]},
        "marker": {"color": colour, "size": 7},
        "hovertext": [_hover(row) for row in rows],
        "hovertemplate": _TEXT_HOVER,
    }


def _shown_levels(levels: Sequence[Any], tried: Sequence[Any]) -> list[Any]:
    shown = [level for level in levels if len(levels) <= _MOST_LEVELS or level in tried]
    return sorted(shown) if all(type(level) in (int, float) for level in shown) else shown


def _level_axis(name: str, levels: Sequence[Any]) -> dict[str, Any]:
    stride = 1 + len(levels) // 20
    return {
        "title": {"text": plot_text(name)},
        "tickvals": list(range(len(levels)))[::stride],
        "ticktext": [plot_text(value_text(level)) for level in levels[::stride]],
        "range": [-0.5, len(levels) - 0.5],
        "fixedrange": True,
        "showgrid": False,
        "showline": False,
        "ticks": "",
    }


def _hover(row: Row) -> str:
    lines = [f"{name} = {value_text(value)}" for name, value in row["config"].items()]
    lines += [
        f"{wording.heading(objective, row['source'] == 'modelled')}: "
        f"{wording.estimate_text(row, objective)}"
        for objective in wording.UNITS
    ]
    return "<br>".join(map(plot_text, [*lines, f"executions: {row['succeeded']}"]))
