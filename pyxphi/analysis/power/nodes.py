"""One node's sensors: gathered from its ranks' files, merged, and marked as counted or not."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.power.clock import on_aligned_clock
from pyxphi.analysis.power.curve import difference
from pyxphi.analysis.power.readings import clean
from pyxphi.analysis.power.series import PowerSeries
from pyxphi.sensors import counting
from pyxphi.sensors.description import Description

REST_SUFFIX = "-less-accelerators"

# Ranks start and end a little apart, and a killed run ends between two readings.
_LONGEST_HOLD_NS = 250_000_000


@dataclass
class _Found:
    description: Description
    pieces: list[NDArray[Any]] = field(default_factory=list)
    clock_errors_ns: list[int] = field(default_factory=list)


def node_series(ranks: Sequence[AlignedRank], run_span_ns: tuple[int, int]) -> list[PowerSeries]:
    found = _gather(ranks)
    series = {each.description: _series(each, ranks, run_span_ns) for each in found}
    mirrors = _mirrors(found)
    choice = counting.choose(
        {
            sensor: float(each.curve.known_ns(*run_span_ns))
            for sensor, each in series.items()
            if each.ranks and sensor not in mirrors
        }
    )
    for sensor in mirrors:
        series[sensor] = replace(series[sensor], inside=sensor.may_mirror)
    counted = {*choice.host, *choice.accelerators}
    rest = _rest(
        [series[sensor] for sensor in choice.containers],
        [series[sensor] for sensor in choice.accelerators],
        run_span_ns,
    )
    if rest:
        counted -= set(choice.containers)
    marked = [replace(each, counted=sensor in counted) for sensor, each in series.items()]
    return [*marked, *rest]


def _gather(ranks: Sequence[AlignedRank]) -> list[_Found]:
    found: dict[tuple[str, str, str | None], _Found] = {}
    for rank in ranks:
        for table in rank.log.tables("power/"):
            attributes = rank.log.attrs(table)
            if "value_columns" not in attributes:
                continue
            sensor = Description.from_attributes(attributes)
            entry = found.setdefault((sensor.name, sensor.family, sensor.device), _Found(sensor))
            rows = rank.read(table)
            if sensor.clock_table and rank.log.has(sensor.clock_table):
                rows, error_ns = on_aligned_clock(rows, rank.read(sensor.clock_table))
                entry.clock_errors_ns += [] if error_ns is None else [error_ns]
            entry.pieces.append(rows)
    # A journal lists tables as they came and HDF5 by name, yet both must give the same choice.
    return sorted(found.values(), key=lambda each: each.description.name)


def _series(found: _Found, ranks: Sequence[AlignedRank], span_ns: tuple[int, int]) -> PowerSeries:
    sensor = found.description
    readings = clean(sensor, found.pieces)
    series = PowerSeries(
        name=sensor.name,
        node=ranks[0].node,
        scope=sensor.scope,
        source=sensor.source,
        counted=False,
        ranks=_users(sensor, ranks),
        device=sensor.device,
        reading="power" if sensor.reading == "power" else "energy",
        update_period_ns=sensor.update_period_ns,
        window_ns=sensor.window_ns,
        time_ns=readings.time_ns,
        values=readings.values,
        known=readings.known,
        flaws=readings.flaws,
        domain=sensor.domain,
        covers=sensor.covers,
        inside=sensor.inside,
        shared=sensor.shared,
        prints_in_bursts=any(map(_came_in_bursts, found.pieces)),
        clock_error_ns=max(found.clock_errors_ns, default=None),
    )
    return replace(series, held_ns=_held_ns(series, span_ns))


def _came_in_bursts(rows: NDArray[Any]) -> bool:
    time_ns = rows["time_ns"][rows["status"] == 0]
    return bool(3 * np.count_nonzero(np.diff(time_ns) == 0) > len(time_ns))


def _users(sensor: Description, ranks: Sequence[AlignedRank]) -> tuple[int, ...]:
    """None for a GPU that was sampled before the ranks had all chosen others."""
    if sensor.device is None or sensor.family == "user":
        return tuple(rank.number for rank in ranks)
    devices = {rank.number: rank.log.attrs().get("power_devices") for rank in ranks}
    users = [number for number, own in devices.items() if own and sensor.device in own]
    return tuple(users or (number for number, own in devices.items() if own is None))


def _held_ns(series: PowerSeries, span_ns: tuple[int, int]) -> tuple[int, int]:
    """Readings that nearly reach an end of the run are continued to it. Others leave a gap."""
    if not len(series.time_ns) or (series.reading == "energy" and not series.known.any()):
        return 0, 0
    limit_ns = max(_LONGEST_HOLD_NS, 2 * series.sampling_ns)
    before_ns = int(series.time_ns[0]) - span_ns[0]
    after_ns = span_ns[1] - int(series.time_ns[-1])
    return (
        before_ns if 0 < before_ns <= limit_ns else 0,
        after_ns if 0 < after_ns <= limit_ns else 0,
    )


def _mirrors(found: Sequence[_Found]) -> list[Description]:
    by_name = {each.description.name: each for each in found}
    return [
        each.description
        for each in found
        if (first := by_name.get(each.description.may_mirror or "")) and _is_mirror(each, first)
    ]


def _is_mirror(one: _Found, other: _Found) -> bool:
    """Two views of one counter agree at almost every reading, and also at the end."""
    column = one.description.value_columns[0]
    mine, theirs = (each.pieces[0][each.pieces[0]["status"] == 0] for each in (one, other))
    if min(len(mine), len(theirs)) < 2:
        return False
    following = np.searchsorted(theirs["time_ns"], mine["time_ns"])
    neighbours = theirs[column][np.clip([following - 1, following], 0, len(theirs) - 1)]
    usual_step = np.median(np.abs(np.diff(theirs[column])))
    agrees = np.abs(neighbours - mine[column]).min(axis=0) <= usual_step
    return bool(agrees.mean() >= 0.9 and agrees[-2:].any())


def _rest(
    containers: Sequence[PowerSeries], accelerators: Sequence[PowerSeries], span_ns: tuple[int, int]
) -> list[PowerSeries]:
    """What meters that include the accelerators drew besides them: the host's share, as a series.

    Its values change when the first meter's do, so that it claims no finer resolution.
    """
    if not containers or not any(len(each.time_ns) for each in accelerators):
        return []
    first = containers[0]
    curve = difference([each.curve for each in containers], [each.curve for each in accelerators])
    if curve.energy_j(*span_ns) <= 0:
        return []  # less than the accelerators alone, so it cannot include them
    has_changed = np.append(True, np.diff(first.values) != 0)
    updated_ns = np.maximum.accumulate(np.where(has_changed, first.time_ns, first.time_ns[0]))
    if first.reading == "energy":
        values = curve.energy_j(updated_ns[0], updated_ns)
    else:
        half_ns = max(first.window_ns or 0, first.sampling_ns, 2) // 2
        around_ns = updated_ns - first.lag_ns - half_ns, updated_ns - first.lag_ns + half_ns
        values = 1e9 * curve.energy_j(*around_ns) / np.maximum(curve.known_ns(*around_ns), 1)
    name = first.name if len(containers) == 1 else first.name.rstrip("0123456789-") + "s"
    return [
        replace(
            first,
            name=name + REST_SUFFIX,
            counted=True,
            values=values,
            covers="host",
            domain="",
            inside=first.name,
            derived_curve=curve,
        )
    ]
