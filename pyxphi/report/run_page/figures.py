"""What `pyxphi.figures` and `pyxphi.scaling_figures` return."""

import os
import warnings
from collections.abc import Sequence

import plotly.graph_objects as go

from pyxphi.analysis.compare import compare
from pyxphi.analysis.logs import RunLogs, on_readable_ranks, open_run
from pyxphi.analysis.overview import caveats
from pyxphi.analysis.run import Run
from pyxphi.analysis.window import window_of
from pyxphi.errors import InputError
from pyxphi.report.page.figures import Chart
from pyxphi.report.run_page.charts import run_charts
from pyxphi.report.run_page.comparison import scaling_charts
from pyxphi.report.timeline.build import build_timeline, span_of
from pyxphi.report.timeline.chart import FIGURE_LIMITS, timeline_figure

RunOrFolder = Run | str | os.PathLike[str]


def run_figures(
    run: RunOrFolder, region: str | None, span_s: tuple[float, float] | None
) -> dict[str, go.Figure]:
    def draw(logs: RunLogs) -> tuple[dict[str, Chart], list[str]]:
        window = window_of(logs, region)
        timeline = build_timeline(logs, window, span_of(window, span_s), FIGURE_LIMITS)
        caption = "A lane shows the innermost region, and its strip MPI calls or copies."
        charts = {"timeline": Chart(timeline_figure(timeline), caption)}
        return charts | run_charts(logs, window), caveats(logs)

    return _figures(*on_readable_ranks(open_run(_folder(run)), draw))


def comparison_figures(
    runs: Sequence[RunOrFolder], region: str | None, weak: bool
) -> dict[str, go.Figure]:
    if isinstance(runs, Run | str | os.PathLike) or not (folders := list(map(_folder, runs))):
        raise InputError(f"scaling_figures takes a list of runs or folders, not {runs!r}")
    comparison = compare(folders, region, weak)
    notes = [f"{run['folder']}: {note}" for run in comparison["runs"] for note in run["notes"]]
    return _figures(scaling_charts(comparison), notes)


def _folder(run: RunOrFolder) -> str | os.PathLike[str]:
    return run.folder if isinstance(run, Run) else run


def _figures(charts: dict[str, Chart], notes: list[str]) -> dict[str, go.Figure]:
    if notes:  # a page shows them at its top, but a figure stands alone
        warnings.warn(" ".join(notes), stacklevel=4)
    return {
        name: chart.figure.update_layout(meta={"caption": chart.caption})
        for name, chart in charts.items()
    }
