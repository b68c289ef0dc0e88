"""The page of `pyxphi compare --html`, and its figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import plotly.graph_objects as go

from pyxphi.report import comparison as words
from pyxphi.report.page import colours
from pyxphi.report.page.figures import Chart, label, named_ticks, new_figure
from pyxphi.report.page.render import render_page
from pyxphi.report.run_page import cells
from pyxphi.report.run_page.cells import Cell, Table
from pyxphi.report.run_page.tables import tree_label
from pyxphi.report.wording import NO_REGIONS, left_out, percent

Run = Mapping[str, Any]

_MOST_REGION_CELLS = 20_000
_PLOTTED_EFFICIENCIES = {
    "global_efficiency": "Global",
    "load_balance": "Load balance",
    "communication_efficiency": "Communication",
    "computational_scaling": "Computational scaling",
}


def comparison_page(comparison: Mapping[str, Any]) -> str:
    runs, region = comparison["runs"], comparison["region"]
    names = _names(runs)
    differences = [
        [cells.name(setting), *(cells.name("–" if it is None else str(it)) for it in values)]
        for setting, values in comparison["differences"].items()
    ]
    return render_page(
        "comparison.html",
        title=f"{comparison['scaling'].capitalize()} scaling",
        subtitle=f"The reference run is {names[0]}"
        + ("" if region is None else f"; only the time inside {region}"),
        caveats=[
            f"{name}: {note}"
            for name, run in zip(names, runs, strict=True)
            for note in run["notes"]
        ],
        tables={
            "runs": _runs_table(runs, names),
            "pop": _pop_table(runs, names),
            "regions": _regions_table(runs, names),
            "differences": Table(["setting", *names], differences),
        },
        plots=scaling_charts(comparison),
        efficiency_key=cells.EFFICIENCY_KEY,
        no_regions=NO_REGIONS,
    )


def _names(runs: Sequence[Run]) -> list[str]:
    """The folders' last parts, or as many as tell them apart."""
    folders = [Path(run["folder"]).absolute().parts for run in runs]
    for length in range(1, max(map(len, folders))):
        names = ["/".join(parts[-length:]) for parts in folders]
        if len(set(names)) == len(set(folders)):
            return names
    return [run["folder"] for run in runs]


def _runs_table(runs: Sequence[Run], names: Sequence[str]) -> Table:
    rows = [
        [
            cells.name(name + " (cut short)" * (not run["complete"])),
            Cell(run["energy_source"] if run["energy_j"] is not None else "unavailable"),
            *(cells.count(run[key]) for key in ("nodes", "ranks", "threads")),
            *(
                cells.number(run[key])
                for key in ("runtime_s", "speedup", "energy_j", "energy_ratio")
            ),
        ]
        for name, run in zip(names, runs, strict=True)
    ]
    mark = " (modelled)" * any(run["energy_source"] == "modelled" for run in runs)
    headings = (
        "nodes",
        "ranks",
        "threads",
        "time s",
        "speed-up",
        f"J{mark}",
        f"energy ratio{mark}",
    )
    notes = _reasons(runs, ("speedup", "energy_j", "energy_ratio"))
    return Table(cells.columns(("run", "energy is"), headings), rows, notes)


def _pop_table(runs: Sequence[Run], names: Sequence[str]) -> Table:
    tree = [(text, key) for text, key, show in words.figure_rows(runs) if show is percent]
    rows = [[tree_label(text), *(cells.efficiency(run[key]) for run in runs)] for text, key in tree]
    notes = _reasons(runs, [key for _, key in tree])
    return Table(cells.columns(("efficiency, %",), names), rows, notes)


def _reasons(runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    return cells.reasons(
        why for key in keys for run in runs if (why := run["unavailable"].get(key))
    )


def _regions_table(runs: Sequence[Run], names: Sequence[str]) -> Table:
    regions = dict.fromkeys(region for run in runs for region in run["regions"])
    times_s = [
        (region, [run["regions"].get(region, {}).get("self_mean_s") for run in runs])
        for region in regions
    ]
    times_s.sort(key=lambda row: -max(seconds or 0 for seconds in row[1]))
    shown = times_s[: min(cells.MOST_ROWS, _MOST_REGION_CELLS // len(runs))]
    rows = [[cells.name(region), *map(cells.number, seconds)] for region, seconds in shown]
    notes = [
        "Seconds of own time on the mean rank; – is a region that the run did not enter.",
        *left_out(len(times_s) - len(shown), "regions", "compare --json"),
    ]
    return Table(cells.columns(("region",), names), rows, notes)


def scaling_charts(comparison: Mapping[str, Any]) -> dict[str, Chart]:
    """Those for which there is data."""
    axis, is_weak = _Axis(comparison["runs"]), comparison["scaling"] == "weak"
    runs, whole = axis.runs, [run if run["complete"] else None for run in axis.runs]
    speedup = axis.figure("Scaled speed-up" if is_weak else "Speed-up", is_log=axis.is_by_size)
    axis.add(speedup, "measured", [run["speedup"] for run in runs])
    if axis.is_by_size and speedup.data:
        ideal = [size / comparison["runs"][0]["threads"] for size in axis.places]
        line = {"color": colours.MUTED, "dash": "dot"}
        speedup.add_scatter(x=axis.places, y=ideal, name="ideal", mode="lines", line=line)
    efficiency = axis.figure("Efficiency (%)")
    for key, name in _PLOTTED_EFFICIENCIES.items():
        axis.add(efficiency, name, [run[key] and 100 * run[key] for run in runs])
    runtime = axis.figure("Time (s)")
    axis.add(runtime, "measured", [run and run["runtime_s"] for run in whole])
    energy = axis.figure("Energy (J)")
    for source in ("measured", "modelled"):
        of_source = [run if run and run["energy_source"] == source else None for run in whole]
        axis.add(energy, source, [run and run["energy_j"] for run in of_source])
    cut = " Runs that were cut short are left out." * (None in whole)
    charts = {
        "speedup": Chart(speedup, f"Speed against the reference run.{cut}"),
        "efficiency": Chart(efficiency, "The global efficiency and its main factors."),
        "runtime": Chart(runtime, f"Time to solution.{cut}"),
        "energy": Chart(energy, f"Energy to solution.{cut}"),
    }
    return {name: chart for name, chart in charts.items() if chart.figure.data}


class _Axis:
    """Runs stand at their size, or side by side under their names where two are of one size."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.is_by_size = len({run["threads"] for run in runs}) == len(runs) > 1
        named = list(zip(_names(runs), runs, strict=True))
        if self.is_by_size:
            named.sort(key=lambda pair: pair[1]["threads"])
        self._names, self.runs = [name for name, _ in named], [run for _, run in named]
        sizes = [run["threads"] for run in self.runs]
        self.places = sizes if self.is_by_size else list(range(len(runs)))

    def figure(self, title: str, is_log: bool = False) -> go.Figure:
        across = named_ticks(self._names)
        if self.is_by_size:
            has_threads = any(run["threads"] > run["ranks"] for run in self.runs)
            unit = {"text": "Threads in all" if has_threads else "Ranks"}
            across = {"type": "log", "tickvals": self.places, "title": unit}
        up = {"type": "log"} if is_log else {"rangemode": "tozero"}
        return new_figure(
            height=340, showlegend=True, xaxis=across, yaxis={"title": {"text": title}, **up}
        )

    def add(self, plot: go.Figure, name: str, values: Sequence[Any]) -> None:
        if all(value is None for value in values):
            return
        shared = {"x": self.places, "y": values, "name": name}
        shared |= {
            "hovertext": list(map(label, self._names)),
            "hovertemplate": "%{hovertext}: %{y:.4g}",
        }
        if self.is_by_size:
            marker = {"size": 8, "symbol": len(plot.data)}
            plot.add_scatter(**shared, mode="lines+markers", marker=marker)
        else:
            plot.add_bar(**shared)
