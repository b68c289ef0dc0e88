"""The power curves under the timeline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.energy.summary import SCOPES
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.power.of_run import power_series
from pyxphi.analysis.power.series import PowerSeries
from pyxphi.report.page import colours
from pyxphi.report.wording import counted

# Dark, so that a thin line shows, and led by colours that no region has.
_COLOURS = (colours.INK, "#b2182b", "#1b7837", "#5e3c99", "#8c510a", "#2166ac")
_LEAST_KNOWN = 0.99  # of a step; with less, the curve has a gap


class Curve(NamedTuple):
    """Each step is the mean power between two edges, so the area under it is the energy."""

    name: str
    colour: str
    is_modelled: bool
    edges_ns: NDArray[np.int64]
    watts: NDArray[np.float64]  # NaN in a gap
    is_averaged: bool  # a step is longer than the time between two readings


class Panel(NamedTuple):
    title: str
    curves: list[Curve]


def power_panels(logs: RunLogs, span_ns: tuple[int, int], most_steps: int) -> list[Panel]:
    """One for hosts and one for accelerators: a curve for each sensor, or for many their sum."""
    panels = []
    for scope in SCOPES:
        sensors = [it for it in power_series(logs) if it.scope == scope and len(it.time_ns) > 1]
        sensors.sort(key=lambda sensor: not sensor.counted)
        if len(sensors) > len(_COLOURS):
            sensors = [sensor for sensor in sensors if sensor.counted]
        if len(sensors) > len(_COLOURS):
            nodes = len({sensor.node for sensor in sensors})
            name = f"sum of {len(sensors):,} sensors on {counted(nodes, 'node')}"
            parts = {name: sensors}
        else:
            parts = {_name(sensor, len(logs.nodes) > 1): [sensor] for sensor in sensors}
        curves = [
            _curve(name, colour, summed, span_ns, most_steps)
            for (name, summed), colour in zip(parts.items(), _COLOURS, strict=False)
        ]
        if curves := [curve for curve in curves if not np.isnan(curve.watts).all()]:
            is_modelled = all(curve.is_modelled for curve in curves)
            panels.append(Panel(f"{scope.title()} power{' (modelled)' * is_modelled}", curves))
    return panels


def _name(sensor: PowerSeries, with_node: bool) -> str:
    name = "from CPU time" if sensor.source == "modelled" else sensor.name
    name += f" on {sensor.node}" * with_node
    return name if sensor.counted else f"{name}, not in the total"


def _curve(
    name: str, colour: str, sensors: Sequence[PowerSeries], span_ns: tuple[int, int], most: int
) -> Curve:
    times_ns = sensors[0].time_ns
    inside_ns = times_ns[(span_ns[0] < times_ns) & (times_ns < span_ns[1])]
    stride = len(inside_ns) // most + 1
    edges_ns = np.unique(np.r_[span_ns[0], inside_ns[::stride], span_ns[1]])
    starts_ns, ends_ns = edges_ns[:-1], edges_ns[1:]
    watts = np.zeros(len(starts_ns))
    for sensor in sensors:
        known_ns = ends_ns - starts_ns - sensor.unknown_ns_between(starts_ns, ends_ns)
        known_ns[known_ns < _LEAST_KNOWN * (ends_ns - starts_ns)] = np.nan
        watts += 1e9 * sensor.energy_between(starts_ns, ends_ns) / known_ns
    is_modelled = any(sensor.source == "modelled" for sensor in sensors)
    return Curve(
        name + " (modelled)" * is_modelled, colour, is_modelled, edges_ns, watts, stride > 1
    )
