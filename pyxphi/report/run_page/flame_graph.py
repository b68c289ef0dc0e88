"""The flame graph of a run's regions."""

from typing import NamedTuple

import numpy as np

from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S, merged_paths, path_times
from pyxphi.analysis.window import Window
from pyxphi.report.page import colours
from pyxphi.report.page.figures import Chart, label, new_figure
from pyxphi.report.timeline.legend import Legend
from pyxphi.report.wording import counted

_MOST_FLAMES = 400  # Plotly takes ten seconds to draw four times as many
_THINNEST_FLAME = 0.0005  # of the width; about half a pixel


class _CallPaths(NamedTuple):
    """Those of all ranks, merged. A parent comes before its children, and path 0 holds them all."""

    parents: list[int]
    names: list[str]
    self_ns: list[int]
    total_ns: list[int]


def _call_paths(logs: RunLogs, window: Window) -> _CallPaths:
    paths, node_of_path = merged_paths(logs)
    self_ns = np.zeros(len(paths), np.int64)
    for rank in logs.ranks:
        np.add.at(self_ns, node_of_path[rank.number][1:], path_times(rank, window).self_ns[1:])
    parents, total_ns = paths.parent.tolist(), self_ns.tolist()
    for path in range(len(parents) - 1, 0, -1):
        total_ns[parents[path]] += total_ns[path]
    return _CallPaths(parents, ["all regions", *paths.name[1:]], self_ns.tolist(), total_ns)


def flame_graph(logs: RunLogs, window: Window, legend: Legend) -> Chart | None:
    parents, names, self_ns, total_ns = _call_paths(logs, window)
    # The sort is stable, so a parent still comes before a child that takes all of its time.
    ranked = sorted((n for n, time in enumerate(total_ns) if time), key=lambda n: -total_ns[n])
    shown = [n for n in ranked[:_MOST_FLAMES] if total_ns[n] >= _THINNEST_FLAME * total_ns[0]]
    if not shown:
        return None
    depths = {0: 0}
    for path in shown[1:]:
        depths[path] = depths[parents[path]] + 1
    levels = min(max(depths.values()) + 1, 24)
    plot = new_figure(
        height=30 * levels + 30,
        margin={"l": 0, "r": 0, "t": 26, "b": 4},
        uniformtext={"minsize": 11, "mode": "hide"},
    )
    plot.add_icicle(
        ids=[f"n{path}" for path in shown],
        parents=["", *(f"n{parents[path]}" for path in shown[1:])],
        labels=[label(names[path]) for path in shown],
        values=[total_ns[path] for path in shown],
        customdata=[[total_ns[path] / NS_PER_S, self_ns[path] / NS_PER_S] for path in shown],
        branchvalues="total",
        maxdepth=levels,
        tiling={"orientation": "v", "flip": "y"},
        leaf={"opacity": 1},
        marker={"colors": [colours.GRID, *(legend.colour_of(names[path]) for path in shown[1:])]},
        textposition="middle center",
        hovertemplate="%{label}<br>total %{customdata[0]:.4g} s (%{percentRoot:.1%})"
        "<br>self %{customdata[1]:.4g} s<extra></extra>",
    )
    caption = "Width is time, summed over ranks. Click a region to open it out."
    if len(ranked) > len(shown):
        caption += f" Left out as too short: {counted(len(ranked) - len(shown), 'call path')}."
    return Chart(plot, caption)
