"""The power curves under the timeline."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.energy.by_node import fitted_curves
from pyxphi.analysis.energy.totals import SCOPES
from pyxphi.analysis.power.curve import EnergyCurve
from pyxphi.analysis.power.series import Sensor
from pyxphi.analysis.results import Results
from pyxphi.report.charts import colours
from pyxphi.report.timeline.reduction import Span
from pyxphi.report.wording import counted

# Dark, so that a thin line shows, and led by colours that no region has.
_COLOURS = (colours.INK, "#b2182b", "#1b7837", "#5e3c99", "#8c510a", "#2166ac")
_LEAST_KNOWN = 0.99  # of a step; with less, the curve has a gap


Fitted = tuple[Sensor, EnergyCurve]


class Curve(NamedTuple):
    """A step curve of the mean power between edges, so that the area under it is the energy."""

    name: str
    colour: str
    is_modelled: bool
    edges_ns: NDArray[np.int64]
    watts: NDArray[np.float64]  # NaN in a gap
    is_averaged: bool  # a step is longer than the time between two readings


class Panel(NamedTuple):
    title: str
    curves: list[Curve]


def power_panels(results: Results, span_ns: Span, most_steps: int) -> list[Panel]:
    """A panel of curves for the hosts, and one for the accelerators."""
    panels = []
    for scope in SCOPES:
        curves = _curves(results, scope, span_ns, most_steps)
        if curves := [curve for curve in curves if not np.isnan(curve.watts).all()]:
            is_modelled = all(curve.is_modelled for curve in curves)
            panels.append(Panel(f"{scope.title()} power{' (modelled)' * is_modelled}", curves))
    return panels


def _curves(results: Results, scope: str, span_ns: Span, most_steps: int) -> list[Curve]:
    """A curve for each sensor; of too many, for each counted one; of still too many, their sum."""
    for only_counted in (False, True):
        sensors = _sensors(results, scope, only_counted)
        few = list(islice(sensors, len(_COLOURS) + 1))
        if len(few) <= len(_COLOURS):
            few.sort(key=lambda each: not each[0].counted)
            return [
                _curve(sensor, (), span_ns, most_steps, len(results.logs.nodes) > 1)._replace(
                    colour=colour
                )
                for sensor, colour in zip(few, _COLOURS, strict=False)
            ]
    return [_curve(few[0], chain(few[1:], sensors), span_ns, most_steps, with_node=False)]


def _sensors(results: Results, scope: str, only_counted: bool) -> Iterator[Fitted]:
    whole = results.whole_program
    for series, curve in fitted_curves(whole.run, whole.attribution):
        sensor = series.sensor
        if sensor.description.scope == scope and series.updates and sensor.counted >= only_counted:
            yield sensor, curve


def _name(sensor: Sensor, with_node: bool) -> str:
    name = "from CPU time" if sensor.description.source == "modelled" else sensor.description.name
    name += f" on {sensor.node}" * with_node
    return name if sensor.counted else f"{name}, not in the total"


def _curve(
    first: Fitted, others: Iterable[Fitted], span_ns: Span, most: int, with_node: bool
) -> Curve:
    """The sensors' sum, on the steps of the first. They pass through memory one by one."""
    knots_ns = first[1].knots_ns
    inside_ns = knots_ns[(span_ns[0] < knots_ns) & (knots_ns < span_ns[1])]
    stride = len(inside_ns) // most + 1
    edges_ns = np.unique(np.r_[span_ns[0], inside_ns[::stride], span_ns[1]])
    starts_ns, ends_ns = edges_ns[:-1], edges_ns[1:]
    watts, nodes, is_modelled = np.zeros(len(starts_ns)), [], False
    for sensor, curve in chain([first], others):
        known_ns = curve.known.overlap_ns(starts_ns, ends_ns).astype(np.float64)
        known_ns[known_ns < _LEAST_KNOWN * (ends_ns - starts_ns)] = np.nan
        watts += 1e9 * curve.energy_j(starts_ns, ends_ns) / known_ns
        nodes.append(sensor.node)
        is_modelled |= sensor.description.source == "modelled"
    name = _name(first[0], with_node)
    if len(nodes) > 1:
        name = f"sum of {len(nodes):,} sensors on {counted(len(set(nodes)), 'node')}"
    name += " (modelled)" * is_modelled
    return Curve(name, _COLOURS[0], is_modelled, edges_ns, watts, stride > 1)
