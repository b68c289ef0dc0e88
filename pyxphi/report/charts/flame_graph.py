"""The flame graph of a run's regions, or of its sampled functions."""

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.samples.of_run import inclusive
from pyxphi.report.blocks import Chart
from pyxphi.report.charts import colours
from pyxphi.report.charts.legend import Legend
from pyxphi.report.charts.style import labels, new_figure
from pyxphi.report.section import Report
from pyxphi.report.wording import counted

_MOST_FLAMES = 400  # Plotly takes ten seconds to draw four times as many
_THINNEST_FLAME = 0.0005  # of the width; about half a pixel


def flame_graph(report: Report) -> Chart | None:
    run = report.run
    own_ns = np.zeros(len(run.paths), np.int64)
    for rank in run.ranks:
        np.add.at(own_ns, run.merged_path_of[rank.number], rank.times.self_ns)
    names, parents = ["all regions", *run.paths.name[1:]], run.paths.parent.tolist()
    caption = "Width is time, summed over ranks. Click a region to open it out."
    return _flames(names, parents, own_ns.tolist(), report.legend, caption)


def sampled_flame_graph(report: Report) -> Chart | None:
    own_ns = report.sampled_stacks.paths
    numbers = {path: number for number, path in enumerate(sorted(inclusive(own_ns)))}
    names = [path[-1].function if path else "all samples" for path in numbers]
    parents, self_ns = [numbers[path[:-1]] for path in numbers], [own_ns[path] for path in numbers]
    caption = "Width is sampled CPU time, summed over ranks. Click a function to open it out."
    return _flames(names, parents, self_ns, report.function_legend, caption)


def _flames(
    names: list[str], parents: list[int], self_ns: list[int], legend: Legend, caption: str
) -> Chart | None:
    """Draws a tree whose root comes first, and in which parents come before their children."""
    total_ns = self_ns.copy()
    for path in range(len(parents) - 1, 0, -1):
        total_ns[parents[path]] += total_ns[path]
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
        labels=labels(names[path] for path in shown),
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
    if len(ranked) > len(shown):
        caption += f" Left out as too short: {counted(len(ranked) - len(shown), 'call path')}."
    return Chart(plot, caption)
