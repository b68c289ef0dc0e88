"""A run's energy in a window, with all that a reader must know before quoting it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_

from pyxphi.analysis.energy.by_node import RunEnergy, SensorEnergy
from pyxphi.analysis.energy.lacks import is_host, lacks_of, missing_ranks
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, total
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.notes import Code, Note, distinct, note, some
from pyxphi.analysis.power.gaps import Gap
from pyxphi.analysis.power.series import Sensor
from pyxphi.analysis.resources.summary import NodeLoad
from pyxphi.analysis.window import RunInWindow, Window
from pyxphi.log.possible_power import NO_READINGS
from pyxphi.log.tables.power import INCLUDES_ACCELERATORS, Description

SCOPES = ("host", "accelerator")

ROUNDING_NS = 1000  # less time than this without readings is no gap
_MOST_UNKNOWN_FRACTION = 0.005
_NOTABLE_DISAGREEMENT = 0.02
_CLOCK_GOAL_S = 1e-3
# A region's edges blur by about the sensor's resolution, which should be a small part of it.
_RESOLUTIONS_PER_REGION = 5
NO_SENSOR = {
    "host": Unavailable("no sensor has readings of the host", "see `pyxphi doctor`"),
    "accelerator": Unavailable("no sensor has readings of an accelerator", "see `pyxphi doctor`"),
}
_NO_READINGS = Unavailable("the logs hold no power readings", "record with --power auto")
_UNRESOLVED = Unavailable(
    "the window's pieces are too short to integrate, and their fit is unresolved",
    "choose a longer region; energy.balance has the bounds of this one",
)
_SEE_SENSORS = "see each sensor's own figure, and `pyxphi doctor` on that node"
_MOST_SET_ASIDE_NOTES = 8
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
    """One sensor's energy in the window. docs/json.md explains the fields."""

    name: str
    node: str
    scope: str
    source: str
    counted: bool
    why_not_counted: str | None
    set_aside: bool
    energy_j: Figure
    mean_w: Figure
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
    """The energy of all nodes in the window. docs/json.md explains the fields."""

    source: str | None
    covers: str | None
    total_j: Figure
    host_j: Figure
    accelerator_j: Figure
    recorded_j: Figure  # what the counted sensors saw, even if a whole node is missing
    sensors: list[SensorTotal]
    gaps: list[Gap]
    lacks: list[Note]  # what makes the totals lower than the truth
    notes: list[Note]  # those, and all else that bears on them
    unknown_scopes: tuple[str, ...]  # those of which a whole node may be missing
    unmetered_scopes: tuple[str, ...]  # those that lack a sensor

    @property
    def complete(self) -> bool:
        return bool(self.total_j) and not self.lacks

    @property
    def sensor_kinds(self) -> list[str]:
        """The counted sensors' names without their numbers, which vary with the machine's size."""
        return distinct(
            "accelerators" if each.device else re.sub(r"-?\d+", "", each.name)
            for each in self.sensors
            if each.counted
        )

    def comparable_j(self, window_s: float) -> Figure:
        """Returns the total, unless it would make a run look cheaper than it was."""
        if self.total_j.value == 0:
            return Unavailable("no sensor changed its reading in so short a time")
        for each in self.sensors if self.total_j else ():
            if each.counted and each.unknown_s > _MOST_UNKNOWN_FRACTION * window_s:
                lost = f"{each.unknown_s:.3g} s of {window_s:.3g} s"
                return Unavailable(f"{each.name} on {each.node} has no readings for {lost}")
        return self.total_j


def energy_totals(run: RunInWindow, attribution: RunEnergy, nodes: list[NodeLoad]) -> Totals:
    """Merges the sensors of all nodes."""
    logs, results = run.logs, attribution.sensors
    counter_w = {
        _hardware_of(each.sensor): each.mean_w
        for each in results
        if each.sensor.description.device
        and each.sensor.description.reading == "energy"
        and not each.sensor.set_aside
    }
    sensors = [_sensor_total(each, run.window, counter_w) for each in results]
    chosen = [each for each in sensors if each.counted]
    read = [each for each in results if each.sensor.counted and each.estimate]
    unmetered_by_lack = list(lacks_of(logs, [each.sensor for each in results]))
    lacks = [*_gap_lacks(chosen), *(lack for lack, _ in unmetered_by_lack)]
    unmetered = tuple(scope for _, scope in unmetered_by_lack)
    by_scope: dict[str, Figure] = {}
    for scope in SCOPES:
        if own := [each for each in read if each.sensor.description.scope == scope]:
            qualities = (_quality_of(it.source, it.unknown_s) for it in chosen if it.scope == scope)
            quality = reduce(or_, qualities, Quality.PARTIAL * (scope in unmetered))
            by_scope[scope] = _resolved_sum_j(own, quality)
    unseen = _unseen_nodes(logs, results, read)
    nothing = Unavailable(unseen or "no counted sensor has readings in this window", _SEE_SENSORS)
    recorded_j = total(by_scope.values(), nothing if sensors else _NO_READINGS)
    recorded_j *= Value(1, Quality.PARTIAL * bool(lacks or unseen))
    total_j = recorded_j and (nothing if unseen and sensors else recorded_j)
    unknown_scopes = () if not unseen else SCOPES if missing_ranks(logs) else ("host",)
    host_j, accelerator_j = (
        by_scope[scope] if scope in by_scope.keys() - set(unknown_scopes) else total_j and absent
        for scope, absent in NO_SENSOR.items()
    )
    is_modelled = any(each.source == "modelled" for each in chosen)
    return Totals(
        source=("modelled" if is_modelled else "measured") if read else None,
        covers=_hardware(counted_meters(results)),
        total_j=total_j,
        host_j=host_j,
        accelerator_j=accelerator_j,
        recorded_j=recorded_j,
        sensors=sensors,
        gaps=[gap for each in results for gap in each.gaps],
        lacks=lacks,
        notes=[
            *lacks,
            *_other_jobs(chosen, nodes),
            *_set_aside(sensors),
            *_remarks(sensors, results),
            *_problems(logs),
        ],
        unknown_scopes=unknown_scopes,
        unmetered_scopes=unmetered,
    )


def _quality_of(source: str, unknown_s: float) -> int:
    return Quality.MODELLED * (source == "modelled") | Quality.PARTIAL * (unknown_s > 0)


def _resolved_sum_j(sensors: list[SensorEnergy], quality: int) -> Figure:
    """Adds up some sensors. A window in short pieces is fitted, and so may be unresolved."""
    sums = [each.estimate.total for each in sensors if each.estimate]
    if not sums:
        return Unavailable("it has no readings in this window")
    summed = sum(sums[1:], sums[0])
    if any(each.in_short_pieces for each in sensors) and not summed.is_resolved[0]:
        return _UNRESOLVED
    return Value(float(summed.energy_j[0]), quality)


def _hardware_of(sensor: Sensor) -> tuple[str | None, ...]:
    return sensor.node, sensor.description.device, sensor.description.covers


def _sensor_total(
    result: SensorEnergy, window: Window, counter_w: dict[tuple[str | None, ...], float | None]
) -> SensorTotal:
    sensor, description, estimate = result.sensor, result.sensor.description, result.estimate
    unknown_ns = window.length_ns - result.known_ns
    unknown_s = unknown_ns / 1e9 if unknown_ns > ROUNDING_NS else 0.0
    energy_j = _resolved_sum_j([result], _quality_of(description.source, unknown_s))
    blurred_s = result.resolution_s * len(window.starts_ns)
    blurred_s *= _RESOLUTIONS_PER_REGION if window.region else 1
    beside_w = description.reading == "power" and counter_w.get(_hardware_of(sensor))
    return SensorTotal(
        name=description.name,
        node=sensor.node,
        scope=description.scope,
        source=description.source,
        counted=sensor.counted,
        why_not_counted=sensor.why_not_counted,
        set_aside=sensor.set_aside,
        energy_j=energy_j,
        mean_w=energy_j / (result.known_ns / 1e9),
        method=_method(result),
        covers=description.covers,
        inside=description.inside,
        device=description.device,
        shared=description.shared,
        readings=result.readings,
        unknown_s=unknown_s,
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


def counted_meters(results: list[SensorEnergy]) -> list[Description]:
    """Returns the sensors behind the total. For a difference, that is the enclosing meter."""
    by_name = {(it.sensor.node, it.sensor.description.name): it.sensor for it in results}
    counted = (each.sensor for each in results if each.sensor.counted and each.estimate)
    return [
        (by_name[it.node, str(it.description.inside)] if it.terms else it).description
        for it in counted
    ]


def _hardware(meters: list[Description]) -> str | None:
    """What the total covers, such as "CPU packages and DRAM"."""
    covered = {each.covers for each in meters}
    if not covered.intersection(("host", "cpu")) and covered.intersection(INCLUDES_ACCELERATORS):
        covered.discard("accelerator")
    *others, last = [words for covers, words in _HARDWARE.items() if covers in covered] or [""]
    return f"{', '.join(others)} and {last}" if others else last or None


def _unseen_nodes(
    logs: RunLogs, results: list[SensorEnergy], read: list[SensorEnergy]
) -> str | None:
    """Says why a whole node may be missing from the totals, which are then unknown."""
    placed = {n for rank in logs.ranks for n in rank.log.attrs().get("power_node_ranks", ())}
    if unplaced := [str(rank) for rank in sorted(missing_ranks(logs) - placed)]:
        return f"the log of rank {some(unplaced)} is missing, and may hold a node's power"
    seen = {each.sensor.node for each in read if is_host(each.sensor)}
    unread = sorted(set(logs.nodes) - seen)
    wanted = (each.sensor for each in results if each.sensor.counted or each.sensor.is_lacking)
    if unread and any(map(is_host, wanted)):
        return f"no host sensor of {some(unread)} has readings in this window"
    return None


def _gap_lacks(counted: list[SensorTotal]) -> Iterator[Note]:
    if gapped := [each for each in counted if each.unknown_s]:
        longest_s = max(each.unknown_s for each in gapped)
        yield note(Code.SENSOR_GAPS, sensors=_names(gapped), time_s=longest_s)


def _other_jobs(counted: list[SensorTotal], nodes: list[NodeLoad]) -> Iterator[Note]:
    """Yields a note where a sensor has measured other jobs too. The model counts this one alone."""
    measured = [each for each in counted if each.source == "measured"]
    cores = {it.node: it.other_cores.value or 0 for it in nodes if it.is_shared}
    if shared := [each for each in measured if each.scope == "host" and each.node in cores]:
        names = distinct(each.node for each in shared)
        most = max(cores[name] for name in names)
        yield note(Code.SHARED_NODE, sensors=_names(shared), nodes=names, cores=most)
    users = {(it.node, gpu.device): gpu.other_processes for it in nodes for gpu in it.gpus}
    if shared := [each for each in measured if (each.node, each.device) in users]:
        yield note(Code.SHARED_GPU, sensors=_names(shared), count=max(users.values()))


def _set_aside(sensors: list[SensorTotal]) -> Iterator[Note]:
    """Yields a note for each name, with its first node's reason. The last holds all that remain."""
    by_name: dict[str, list[SensorTotal]] = {}
    for each in sensors:
        # A part never counts, and the recording has already said why a sensor is mute.
        if each.set_aside and each.covers != "part" and each.why_not_counted != NO_READINGS:
            is_listed = each.name in by_name or len(by_name) < _MOST_SET_ASIDE_NOTES
            by_name.setdefault(each.name if is_listed else "", []).append(each)
    for own in by_name.values():
        nodes, reason = distinct(each.node for each in own), own[0].why_not_counted
        yield note(Code.SET_ASIDE, sensors=_names(own), nodes=nodes, reason=reason)


def _remarks(sensors: list[SensorTotal], results: list[SensorEnergy]) -> Iterator[Note]:
    counted = [each for each in sensors if each.counted]
    if modelled := [each for each in counted if each.source == "modelled"]:
        step_ms = 1e3 * max(each.resolution_s or 0 for each in modelled)
        yield note(Code.POWER_MODELLED, nodes=distinct(it.node for it in modelled), step_ms=step_ms)
    is_fitted = any(each.method == "regression" for each in counted)
    yield from [note(Code.TOTALS_FITTED)] * is_fitted
    pairs = list(zip(sensors, results, strict=True))
    subjects = {
        Code.BELOW_RESOLUTION: [it for it in counted if it.below_resolution and not is_fitted],
        Code.SHARED_BOARD: [it for it in counted if it.shared],
        Code.HOST_IS_WHOLE_METER: [it for it in counted if it.covers in INCLUDES_ACCELERATORS],
        Code.HOST_IS_DIFFERENCE: [it for it, result in pairs if result.sensor.terms],
    }
    yield from (note(code, sensors=_names(own)) for code, own in subjects.items() if own)
    if differing := [it for it in sensors if abs(it.disagreement or 0) > _NOTABLE_DISAGREEMENT]:
        worst = max((each.disagreement or 0 for each in differing), key=abs)
        yield note(Code.METER_DISAGREES, sensors=_names(differing), fraction=worst)
    if late := [each for each in sensors if (each.clock_error_s or 0) > _CLOCK_GOAL_S]:
        worst_ms = 1e3 * max(each.clock_error_s or 0 for each in late)
        yield note(Code.SENSOR_CLOCK, sensors=_names(late), error_ms=worst_ms)
    if bursting := [each for each, result in pairs if result.sensor.prints_in_bursts]:
        yield note(Code.BURSTS, sensors=_names(bursting))


def _problems(logs: RunLogs) -> Iterator[Note]:
    nodes_by_problem: dict[str, list[str]] = {}
    for rank in logs.ranks:
        for problem in rank.log.attrs().get("power_problems", ()):
            nodes_by_problem.setdefault(problem, []).append(rank.node)
    for problem, nodes in nodes_by_problem.items():
        yield note(Code.SENSOR_PROBLEM, nodes=distinct(nodes), problem=problem)


def _names(sensors: Iterable[SensorTotal]) -> list[str]:
    return distinct(each.name for each in sensors)
