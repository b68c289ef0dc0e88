"""The charts of a comparison of runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from pyxphi.analysis.compare import Comparison, MeasuredRun, Scaling
from pyxphi.analysis.figure import Figure, Quality
from pyxphi.report.blocks import Chart, Picture
from pyxphi.report.charts import colours
from pyxphi.report.charts.style import labels, named_ticks, new_figure

Series = Mapping[str, Callable[[MeasuredRun, Scaling], Figure | None]]  # by name in the legend


def scaling_pictures(comparison: Comparison, names: Sequence[str]) -> Iterator[Picture]:
    speedup = "Scaled speed-up" if comparison.scaling == "weak" else "Speed-up"
    efficiencies: Series = {
        "Global": lambda _, scaling: scaling.global_efficiency * 100,
        "Load balance": lambda run, _: run.pop.load_balance * 100,
        "Communication": lambda run, _: run.pop.communication_efficiency * 100,
        "Computational scaling": lambda _, scaling: scaling.computational_scaling * 100,
    }
    charts: dict[str, tuple[str, str, Series]] = {
        "speedup": (
            speedup,
            "Speed against the reference run.",
            {"measured": lambda _, it: it.speedup},
        ),
        "efficiency": (
            "Efficiency (%)",
            "The global efficiency and its main factors.",
            efficiencies,
        ),
        "runtime": (
            "Time (s)",
            "Time to solution.",
            {"measured": lambda it, _: it.measures.runtime_s},
        ),
        "energy": ("Energy (J)", "Energy to solution.", _energy_series(comparison)),
    }
    for name, parts in charts.items():
        yield Picture(name, partial(_chart, comparison, names, name == "speedup", *parts))


def _energy_series(comparison: Comparison) -> Series:
    """Returns a series for each set of sensors, since only like sensors can be compared."""

    def sensors_of(run: MeasuredRun) -> str:
        return f"{run.energy_source}: {run.energy_covers} ({', '.join(run.energy_sensors)})"

    def energy_if(sensors: str, run: MeasuredRun, _: Scaling) -> Figure | None:
        return run.measures.energy_j if sensors_of(run) == sensors else None

    sources = {
        sensors_of(run): source for run, _ in comparison.runs if (source := run.energy_source)
    }
    are_distinct = len(set(sources.values())) == len(sources)
    names = list(sources.values()) if are_distinct else labels(sources)
    return {name: partial(energy_if, it) for name, it in zip(names, sources, strict=True)}


def _chart(
    comparison: Comparison,
    names: Sequence[str],
    has_ideal: bool,
    title: str,
    caption: str,
    series: Series,
) -> Chart | None:
    """Draws the runs at their size, or side by side under their names if two are of one size."""
    runs = list(zip(names, comparison.runs, strict=True))
    is_by_size = len({run.threads for _, (run, _) in runs}) == len(runs) > 1
    places, across = list(range(len(runs))), named_ticks(names)
    if is_by_size:
        runs.sort(key=lambda named: named[1][0].threads)
        places = [run.threads for _, (run, _) in runs]
        unit = "Threads in all" if any(run.threads > run.ranks for _, (run, _) in runs) else "Ranks"
        across = {"type": "log", "tickvals": places, "title": {"text": unit}}
    up = {"type": "log"} if has_ideal and is_by_size else {"rangemode": "tozero"}
    plot = new_figure(
        height=340, showlegend=True, xaxis=across, yaxis={"title": {"text": title}, **up}
    )
    hover = {
        "hovertext": labels(name for name, _ in runs),
        "hovertemplate": "%{hovertext}: %{y:.4g}",
    }
    has_partial = False
    for name, pick in series.items():
        figures = [pick(*run) for _, run in runs]
        has_partial |= any(it and it.quality & Quality.PARTIAL for it in figures)
        values = [it.value if it and not it.quality & Quality.PARTIAL else None for it in figures]
        trace: dict[str, Any] = {"x": places, "y": values, "name": name, **hover}
        if is_by_size and any(it is not None for it in values):
            plot.add_scatter(
                **trace, mode="lines+markers", marker={"size": 8, "symbol": len(plot.data)}
            )
        elif any(it is not None for it in values):
            plot.add_bar(**trace)
    if has_ideal and is_by_size and plot.data:
        ideal = [size / comparison.runs[0][0].threads for size in places]
        line = {"color": colours.MUTED, "dash": "dot"}
        plot.add_scatter(x=places, y=ideal, name="ideal", mode="lines", line=line)
    return (
        Chart(plot, caption + " Partial figures are left out." * has_partial) if plot.data else None
    )
