"""A run's energy in a window, with all that a reader must know before quoting it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.energy.of_run import SensorEnergy, attribute_run
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.power.gaps import Gap
from pyxphi.analysis.window import Window
from pyxphi.log.tables.power import INCLUDES_ACCELERATORS

SCOPES = ("host", "accelerator")

_ROUNDING_NS = 1000
_NOTABLE_DISAGREEMENT = 0.02
_CLOCK_GOAL_S = 1e-3
_MOST_NAMED = 3
# A region's edges blur by about the sensor's resolution, which should be a small part of it.
_RESOLUTIONS_PER_REGION = 5
_HARDWARE = {
    "node": "the whole node",
    "platform": "the platform's own meter",
    "module": "CPU and GPU modules",
    "host": "the host",
    "cpu": "CPU packages",
    "memory": "DRAM",
    "accelerator": "accelerators",
    "extra": "added sensors",
}


@dataclass(frozen=True)
class SensorTotal:
    name: str
    node: str
    scope: str
    source: str
    counted: bool
    energy_j: float | None
    mean_w: float | None
    method: str
    covers: str
    inside: str | None
    device: str | None
    shared: bool
    readings: int
    unknown_s: float
    resolution_s: float | None
    below_resolution: bool
    disagreement: float | None  # the fraction by which a meter is above its device's counter
    clock_error_s: float | None
    baseline_w: float | None


@dataclass(frozen=True)
class Totals:
    """docs/sensors.md explains the fields."""

    source: str | None
    covers: str | None
    total_j: float | None
    host_j: float | None
    accelerator_j: float | None
    recorded_j: float | None
    complete: bool
    reason: str | None
    remedy: str | None
    sensors: list[SensorTotal]
    gaps: list[Gap]
    lacks: list[str]
    notes: list[str]
    unknown_scopes: tuple[str, ...]  # those of which a whole node may be missing


def energy_totals(logs: RunLogs, window: Window) -> Totals:
    """Merges the sensors of all nodes."""
    results = attribute_run(logs, window).sensors
    counter_w: dict[tuple[str, str | None], float | None] = {
        (each.sensor.node, each.sensor.description.device): each.mean_w
        for each in results
        if each.sensor.description.device and each.sensor.description.reading == "energy"
    }
    sensors = [_sensor_total(each, window, counter_w) for each in results]
    counted = [each for each in results if each.sensor.counted and each.estimate]
    by_scope = [[each for each in counted if each.sensor.description.scope == s] for s in SCOPES]
    host_j, accelerator_j = map(_resolved_sum_j, by_scope)
    is_unresolved = any(each and _resolved_sum_j(each) is None for each in by_scope)
    recorded_j = (
        None if is_unresolved or not counted else sum(filter(None, [host_j, accelerator_j]), 0.0)
    )

    unseen = _unseen_nodes(logs, [each for each in sensors if each.counted], counted)
    unknown_scopes = () if not unseen else SCOPES if _missing_ranks(logs) else ("host",)
    reason, remedy = unseen, "see each sensor's own figure, and `pyxphi doctor` on that node"
    if not sensors:
        reason, remedy = "the logs hold no power readings", "record with --power auto"
    elif is_unresolved:
        reason = "the window's pieces are too short to integrate, and their fit is unresolved"
        remedy = "choose a longer region; energy.balance has the bounds of this one"
    elif not counted:
        reason = unseen or "no counted sensor has readings in this window"
    lacks = list(_lacks(logs, [each for each in sensors if each.counted]))
    is_modelled = any(each.source == "modelled" and each.counted for each in sensors)
    return Totals(
        source=("modelled" if is_modelled else "measured") if counted else None,
        covers=_hardware(counted, sensors),
        total_j=None if unseen else recorded_j,
        host_j=None if "host" in unknown_scopes else host_j,
        accelerator_j=None if "accelerator" in unknown_scopes else accelerator_j,
        recorded_j=recorded_j,
        complete=not reason and not lacks,
        reason=reason,
        remedy=remedy if reason else None,
        sensors=sensors,
        gaps=[gap for each in results for gap in each.gaps],
        lacks=lacks,
        notes=[*lacks, *_remarks(sensors, results), *_problems(logs)],
        unknown_scopes=unknown_scopes,
    )


def _resolved_sum_j(sensors: list[SensorEnergy]) -> float | None:
    """None without sensors, or where the window's pieces had to be fitted and are unresolved."""
    sums = [each.estimate.total for each in sensors if each.estimate]
    if not sums:
        return None
    total = sum(sums[1:], sums[0])
    is_fitted = any(each.in_short_pieces for each in sensors)
    return None if is_fitted and not total.is_resolved[0] else float(total.energy_j[0])


def _sensor_total(
    result: SensorEnergy, window: Window, counter_w: dict[tuple[str, str | None], float | None]
) -> SensorTotal:
    sensor, description, estimate = result.sensor, result.sensor.description, result.estimate
    energy_j, unknown_ns = _resolved_sum_j([result]), window.length_ns - result.known_ns
    blurred_s = result.resolution_s * len(window.starts_ns)
    blurred_s *= _RESOLUTIONS_PER_REGION if window.region else 1
    beside_w = description.reading == "power" and counter_w.get((sensor.node, description.device))
    return SensorTotal(
        name=description.name,
        node=sensor.node,
        scope=description.scope,
        source=description.source,
        counted=sensor.counted,
        energy_j=energy_j,
        mean_w=None if energy_j is None else result.mean_w,
        method=_method(result),
        covers=description.covers,
        inside=description.inside,
        device=description.device,
        shared=description.shared,
        readings=result.readings,
        unknown_s=unknown_ns / 1e9 if unknown_ns > _ROUNDING_NS else 0.0,
        resolution_s=result.resolution_s or None,
        below_resolution=bool(window.length_ns / 1e9 < blurred_s),
        disagreement=result.mean_w / beside_w - 1 if beside_w and result.mean_w else None,
        clock_error_s=None if sensor.clock_error_ns is None else sensor.clock_error_ns / 1e9,
        baseline_w=estimate.baseline.watts if estimate and estimate.baseline else None,
    )


def _method(result: SensorEnergy) -> str:
    if result.in_short_pieces and result.estimate:
        return "regression"
    if result.sensor.terms:
        return "difference of sensors"
    methods = {"cpu_time": "CPU-time model", "energy": "energy counter"}
    return methods.get(result.sensor.description.reading, "integrated from power")


def _hardware(counted: list[SensorEnergy], sensors: list[SensorTotal]) -> str | None:
    """What the total covers, such as "CPU packages and DRAM"."""
    by_name = {(each.node, each.name): each.covers for each in sensors}
    covered = {
        by_name[sensor.node, str(sensor.description.inside)]
        if sensor.terms
        else sensor.description.covers
        for sensor in (each.sensor for each in counted)
    }
    if not covered.intersection(("host", "cpu")) and covered.intersection(INCLUDES_ACCELERATORS):
        covered.discard("accelerator")
    *others, last = [words for covers, words in _HARDWARE.items() if covers in covered] or [""]
    return f"{', '.join(others)} and {last}" if others else last or None


def _missing_ranks(logs: RunLogs) -> set[int]:
    return set(range(logs.size)) - {rank.number for rank in logs.ranks}


def _unseen_nodes(logs: RunLogs, chosen: list[SensorTotal], read: list[SensorEnergy]) -> str | None:
    """Why a whole node may be missing from the totals, which are then unknown."""
    placed = {n for rank in logs.ranks for n in rank.log.attrs().get("power_node_ranks", ())}
    if unplaced := sorted(_missing_ranks(logs) - placed):
        return (
            f"the log of rank {_some(map(str, unplaced))} is missing, and may hold a node's power"
        )
    seen = {each.sensor.node for each in read if _is_host(each.sensor.description.covers)}
    unread = sorted(set(logs.nodes) - seen)
    if unread and any(_is_host(each.covers) for each in chosen):
        return f"no host sensor of {_some(unread)} has readings in this window"
    return None


def _is_host(covers: str) -> bool:
    return covers not in ("extra", "memory", "accelerator")


def _lacks(logs: RunLogs, counted: list[SensorTotal]) -> Iterator[str]:
    """What makes the totals lower than the truth."""
    if gapped := [each for each in counted if each.unknown_s]:
        longest_s = max(each.unknown_s for each in gapped)
        yield f"The totals lack {_names(gapped)} for up to {longest_s:.3g} s; see the gaps."
    if counted and not any(_is_host(each.covers) for each in counted):
        yield "The totals lack the host, for which no sensor was chosen."
    if unread := [name for rank in logs.ranks for name in rank.log.attrs().get("power_unread", ())]:
        yield f"The totals lack accelerators that could not be read: {_some(unread)}."
    if _missing_ranks(logs) and any(each.device for each in counted):
        yield "The totals may lack a GPU that only a missing rank's log holds."


def _remarks(sensors: list[SensorTotal], results: list[SensorEnergy]) -> Iterator[str]:
    counted = [each for each in sensors if each.counted]
    if modelled := [each for each in counted if each.source == "modelled"]:
        yield (
            f"Host power on {_some(each.node for each in modelled)} is modelled from CPU time, in "
            f"steps of {1e3 * (modelled[0].resolution_s or 0):.0f} ms; see `pyxphi doctor`."
        )
    if any(each.method == "regression" for each in counted):
        yield "The window has many short pieces, so its totals are fitted."
    elif blurred := [each for each in counted if each.below_resolution]:
        yield (
            f"The window's pieces are too short for the resolution of {_names(blurred)}, "
            "so the totals include power from just outside them."
        )
    if shared := [each for each in counted if each.shared]:
        yield f"{_names(shared)}: a MIG board is counted whole, and other jobs may share it."
    if wholes := [each for each in counted if each.covers in INCLUDES_ACCELERATORS]:
        yield f"The host's figure is all that {_names(wholes)} measures, which may be more than it."
    if rests := [each.sensor.description.name for each in results if each.sensor.terms]:
        yield f"The host's figure is {_some(rests)}: all that is not a measured accelerator."
    if differing := [
        each for each in sensors if abs(each.disagreement or 0) > _NOTABLE_DISAGREEMENT
    ]:
        worst = max((each.disagreement or 0 for each in differing), key=abs)
        yield f"{_names(differing)}: power differs from the energy counter by up to {worst:+.1%}."
    if late := [each for each in sensors if (each.clock_error_s or 0) > _CLOCK_GOAL_S]:
        worst_ms = 1e3 * np.max([each.clock_error_s or 0 for each in late])
        yield f"The clock of {_names(late)} is aligned only to {worst_ms:.1f} ms."
    if names := [each.sensor.description.name for each in results if each.sensor.prints_in_bursts]:
        yield (
            f"{_some(names)} printed several numbers at once, and only the first was used; "
            "make it print one number at a time, unbuffered."
        )


def _problems(logs: RunLogs) -> list[str]:
    nodes_by_problem: dict[str, dict[str, None]] = {}
    for rank in logs.ranks:
        for problem in rank.log.attrs().get("power_problems", ()):
            nodes_by_problem.setdefault(problem, {})[rank.node] = None
    return [f"On {_some(nodes)}: {problem}." for problem, nodes in nodes_by_problem.items()]


def _names(sensors: Iterable[SensorTotal]) -> str:
    return _some(each.name for each in sensors)


def _some(words: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(words))
    more = len(distinct) - _MOST_NAMED
    return ", ".join(distinct[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
