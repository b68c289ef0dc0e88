"""Attributes every sensor of a run."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from pyxphi.analysis.energy.activity import Sharers
from pyxphi.analysis.energy.arrays import Floats
from pyxphi.analysis.energy.attribution import attribute
from pyxphi.analysis.energy.baseline import baseline_of
from pyxphi.analysis.energy.call_tree import FEWEST_STATES, CallTree, call_tree
from pyxphi.analysis.energy.estimate import Estimate
from pyxphi.analysis.energy.readings import Readings, readings_of
from pyxphi.analysis.energy.response import expectation_of
from pyxphi.analysis.energy.sample_means import Means, SampleMeans
from pyxphi.analysis.energy.search import Found
from pyxphi.analysis.energy.sensed_device import SensedDevice
from pyxphi.analysis.energy.tally import plan_grids
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.power.of_run import energy_totals, series_by_node
from pyxphi.analysis.power.series import PowerSeries, SensorFacts
from pyxphi.analysis.profile import NS_PER_S
from pyxphi.analysis.window import Window, window_of

MOST_STATES = 512
_UNSEEN = 0.25  # of a reading: a path with less time than that in all is never resolved
_SPREAD_ENTRIES = 4_000_000  # states² × sensors
_CELLS_PER_SAMPLE = 32
_LONG_PIECE = 50  # in readings: the ends of such a piece of the window hardly matter
FULL_SEARCHES = 4  # among like sensors; the others start from what those found


@dataclass(frozen=True)
class SensorEnergy:
    facts: SensorFacts
    estimate: Estimate | None = None  # None where the sensor has no readings in the window
    means: dict[int, Means] = field(default_factory=dict)  # by rank
    follows_device: bool = False
    replaces_total: bool = False  # the window's pieces are too short to integrate over


@dataclass(frozen=True)
class RunEnergy:
    """`within` and `own` have a row for each of `names`, and a last for the time outside them."""

    tree: CallTree
    names: list[str]
    within: Floats
    own: Floats
    sensors: list[SensorEnergy]


def attribute_run(logs: RunLogs, window: Window) -> RunEnergy:
    return logs.cached(("attribution", window), lambda: _Run(logs, window).attribute())


def is_in_short_pieces(window: Window, resolution_s: float) -> bool:
    """Then integrating over the window would give much of the power from around it."""
    pieces = len(window.starts_ns) if window.region else 1
    return pieces > 2 and window.length_ns / NS_PER_S / pieces < _LONG_PIECE * resolution_s


class _Run:
    def __init__(self, logs: RunLogs, window: Window) -> None:
        self._logs, self._window, self._whole = logs, window, window_of(logs)
        self._ranks = {rank.number: rank for rank in logs.ranks}
        sensors = energy_totals(logs, window)["sensors"]
        affordable = int(np.sqrt(_SPREAD_ENTRIES / max(len(sensors), 1)))
        finest_s = min((each["resolution_s"] or np.inf for each in sensors), default=np.inf)
        self._tree = call_tree(
            logs, window, min(max(affordable, FEWEST_STATES), MOST_STATES), finest_s * _UNSEEN
        )
        # The full searches so far: for each kind of sensor, what its ranks did and what was found.
        self._searched: dict[Hashable, list[tuple[Floats, Found]]] = defaultdict(list)

    def attribute(self) -> RunEnergy:
        sensors = [each for node in series_by_node(self._logs) for each in self._of_node(node)]
        return RunEnergy(self._tree, *self._tree.parts(), sensors)

    def _of_node(self, all_series: list[PowerSeries]) -> list[SensorEnergy]:
        sensors = [SensorEnergy(series.facts) for series in all_series]
        accelerators = [series.facts for series in all_series if series.scope == "accelerator"]
        groups = defaultdict(list)
        for number, series in enumerate(all_series):
            groups[series.ranks].append(number)
        for numbers in groups.values():
            usable = {n: readings for n in numbers if (readings := self._readings(all_series[n]))}
            group = [(all_series[number], readings) for number, readings in usable.items()]
            found = self._attribute_group(group, accelerators) if group else []
            for number, sensor in zip(usable, found, strict=True):
                sensors[number] = sensor
        return sensors

    def _readings(self, series: PowerSeries) -> Readings | None:
        _, known_ns = series.curve.within(self._window)
        return readings_of(series) if known_ns > 0 else None

    def _attribute_group(
        self, group: list[tuple[PowerSeries, Readings]], accelerators: list[SensorFacts]
    ) -> list[SensorEnergy]:
        """For sensors that the same ranks share."""
        all_series = [series for series, _ in group]
        grids = plan_grids(
            int(self._whole.starts_ns[0]),
            int(self._whole.ends_ns[-1]),
            self._tree.states + 2 * self._tree.paced,
            cell_ns=min(series.sampling_ns for series in all_series) / _CELLS_PER_SAMPLE,
            reach_ns=max(expectation_of(readings).reach_s for _, readings in group) * NS_PER_S,
        )
        numbers = all_series[0].ranks
        ranks = [self._ranks[number] for number in numbers if number in self._ranks]
        devices = [
            SensedDevice(series.facts, accelerators) if series.scope == "accelerator" else None
            for series in all_series
        ]
        means = SampleMeans(group, devices, self._window)
        sharers = Sharers(
            ranks, max(len(numbers), 1), self._tree, self._window, grids, means.events_of
        )
        sensors = [
            self._attribute_sensor(sharers, *sensor, device)
            for sensor, device in zip(group, devices, strict=True)
        ]
        return [
            replace(sensor, means={rank: found[index] for rank, found in means.by_rank.items()})
            for index, sensor in enumerate(sensors)
        ]

    def _attribute_sensor(
        self, sharers: Sharers, series: PowerSeries, readings: Readings, device: SensedDevice | None
    ) -> SensorEnergy:
        replaces_total = is_in_short_pieces(self._window, series.resolution_ns / NS_PER_S)
        measured_j, _ = series.curve.within(self._window)
        on_device = device and sharers.on_a_device(device)
        activity = on_device[0] if on_device else sharers.on_the_host

        searched = self._searched[_kind_of(series), activity.whole.states]
        work = activity.whole.total / max(activity.whole.total.sum(), 1e-300)
        alike = [found for other, found in searched if np.abs(work - other).sum() < 0.3]
        like = (
            max(alike, key=lambda found: len(found.doubts)) if len(alike) >= FULL_SEARCHES else None
        )
        estimate = attribute(readings, activity, None if replaces_total else measured_j, like)
        if like is None:
            searched.append((work, estimate.found))

        if on_device:
            estimate = estimate.combined(on_device[1])
        baseline = baseline_of(readings, estimate.found.best, _idle_windows_s(sharers.ranks))
        estimate = replace(estimate, baseline=baseline)
        return SensorEnergy(series.facts, estimate, {}, on_device is not None, replaces_total)


def _kind_of(sensor: SensorFacts) -> Hashable:
    """Sensors of one kind respond alike: a node's sockets, its GPUs, or each node's meter."""
    name = "" if sensor.domain or sensor.device else sensor.name
    return (
        name,
        sensor.scope,
        sensor.domain,
        sensor.reading,
        sensor.update_period_ns,
        sensor.window_ns,
    )


def _idle_windows_s(ranks: list[AlignedRank]) -> list[tuple[float, float]]:
    """When all of `ranks` slept, before and after the program."""
    windows = []
    for side in ("before", "after"):
        spans_ns = []
        for rank in ranks:
            idle = rank.log.attrs("idle")
            if f"{side}_end_ns" in idle:
                spans_ns.append(
                    [rank.align(int(idle[f"{side}_{edge}_ns"])) for edge in ("start", "end")]
                )
        if spans_ns and len(spans_ns) == len(ranks):
            starts_ns, ends_ns = zip(*spans_ns, strict=True)
            if min(ends_ns) > max(starts_ns):
                windows.append((max(starts_ns) / NS_PER_S, min(ends_ns) / NS_PER_S))
    return windows
