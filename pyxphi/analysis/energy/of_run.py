"""Attributes every sensor of a run."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from pyxphi.analysis.energy.activity import Sharers
from pyxphi.analysis.energy.arrays import NS_PER_S, Floats
from pyxphi.analysis.energy.attribution import attribute
from pyxphi.analysis.energy.baseline import baseline_of
from pyxphi.analysis.energy.call_tree import CallTree, call_tree
from pyxphi.analysis.energy.estimate import Estimate
from pyxphi.analysis.energy.readings import Readings, readings_of
from pyxphi.analysis.energy.response import expectation_of
from pyxphi.analysis.energy.sample_means import Means, SampleMeans
from pyxphi.analysis.energy.search import Found
from pyxphi.analysis.energy.sensed_device import SensedDevice
from pyxphi.analysis.energy.tally import plan_grids
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.power.of_run import power_series
from pyxphi.analysis.power.series import PowerSeries
from pyxphi.analysis.window import Window, window_of

MOST_STATES = 512
_FEWEST_STATES = 48
_SPREAD_ENTRIES = 4_000_000  # states² × sensors
_CELLS_PER_SAMPLE = 32
_LONG_PIECE = 50  # in readings: the ends of such a piece of the window hardly matter
FULL_SEARCHES = 4  # among like sensors; the others start from what those found


@dataclass(frozen=True)
class SensorEnergy:
    series: PowerSeries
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
    result: RunEnergy = logs.cached(("attribution", window), lambda: _Run(logs, window).attribute())
    return result


def is_in_short_pieces(window: Window, series: PowerSeries) -> bool:
    """Then integrating over the window would give much of the power from around it."""
    resolution_ns = max(series.sampling_ns, series.update_period_ns or 0, series.window_ns or 0)
    pieces = len(window.starts_ns)
    return pieces > 2 and window.length_ns / pieces < _LONG_PIECE * resolution_ns


class _Run:
    def __init__(self, logs: RunLogs, window: Window) -> None:
        self._ranks = {rank.number: rank for rank in logs.ranks}
        self._series = power_series(logs)
        self._accelerators: dict[str, list[PowerSeries]] = defaultdict(list)
        for series in self._series:
            if series.scope == "accelerator":
                self._accelerators[series.node].append(series)
        self._window, self._whole = window, window_of(logs)
        affordable = int(np.sqrt(_SPREAD_ENTRIES / max(len(self._series), 1)))
        most_states = min(max(affordable, _FEWEST_STATES), MOST_STATES)
        self._tree = call_tree(logs, self._whole, window, most_states)
        # The full searches so far: for each kind of sensor, what its ranks did and what was found.
        self._searched: dict[Hashable, list[tuple[Floats, Found]]] = defaultdict(list)

    def attribute(self) -> RunEnergy:
        sensors = [SensorEnergy(series) for series in self._series]
        groups = defaultdict(list)
        for number, series in enumerate(self._series):
            groups[series.ranks].append(number)
        for numbers in groups.values():
            usable = {n: readings for n in numbers if (readings := self._readings(self._series[n]))}
            if usable:
                group = [(self._series[number], readings) for number, readings in usable.items()]
                for number, sensor in zip(usable, self._attribute_group(group), strict=True):
                    sensors[number] = sensor
        return RunEnergy(self._tree, *self._tree.parts(), sensors)

    def _readings(self, series: PowerSeries) -> Readings | None:
        known_ns = series.curve.known_ns(self._window.starts_ns, self._window.ends_ns).sum()
        return readings_of(series) if known_ns > 0 else None

    def _attribute_group(self, group: list[tuple[PowerSeries, Readings]]) -> list[SensorEnergy]:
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
        means = SampleMeans(group, self._accelerators[all_series[0].node], self._window)
        sharers = Sharers(
            ranks, max(len(numbers), 1), self._tree, self._window, grids, means.events_of
        )
        sensors = [self._attribute_sensor(sharers, *each) for each in group]
        return [
            replace(sensor, means={rank: found[index] for rank, found in means.by_rank.items()})
            for index, sensor in enumerate(sensors)
        ]

    def _attribute_sensor(
        self, sharers: Sharers, series: PowerSeries, readings: Readings
    ) -> SensorEnergy:
        window = self._window
        replaces_total = is_in_short_pieces(window, series)
        measured_j = float(series.energy_between(window.starts_ns, window.ends_ns).sum())

        on_device = None
        if series.scope == "accelerator":
            on_device = sharers.on_a_device(SensedDevice(series, self._accelerators[series.node]))
        activity = on_device[0] if on_device else sharers.on_the_host

        kind = (
            series.scope,
            series.domain,
            series.reading,
            series.update_period_ns,
            series.window_ns,
        )
        searched = self._searched[
            kind, activity.whole.states, series.name if series.device is None else ""
        ]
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
        return SensorEnergy(series, estimate, {}, on_device is not None, replaces_total)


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
