"""The Xeon Phi procedure's way to a state's power: the mean of the samples taken during it.

It is right only for states that are much longer than the sensor's window.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from pyxphi.analysis import _loops
from pyxphi.analysis.arrays import NS_PER_S, Bools, Floats, Ints
from pyxphi.analysis.energy.sensed_device import SensedDevice
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.power.series import PowerSeries
from pyxphi.analysis.spans import union
from pyxphi.analysis.window import Window
from pyxphi.log.contents import CallPaths, Rows
from pyxphi.log.tables.regions import KINDS

# Three counts of threads share an integer: computing, in any region, in an offload.
_COUNT_BITS = 20
# A sample's class has a bit for each count that is not 0.
_CLASSES = np.arange(8)
_COMPUTING, _IN_REGION, _OFFLOADING = (_CLASSES & bit > 0 for bit in (1, 2, 4))
_ByClass = tuple[Floats, Ints]  # the sum and the number of the samples, per sensor and class


class Phase(IntEnum):
    """What a path's self time is to the procedure."""

    OUTSIDE = 0
    COMPUTE = 1
    HALO = 2
    REDUCE = 3
    TRANSFER = 4
    IO = 5
    OFFLOAD = 6


_PHASE_OF_KIND = np.array([Phase[kind.upper()] for kind in KINDS])


def phases_of(paths: CallPaths) -> Ints:
    """Returns each path's kind, but OFFLOAD for what computes or copies within an offload."""
    phase = _PHASE_OF_KIND[paths.kind]
    offloaded = paths.inside(paths.offload)
    phase[offloaded & ((phase == Phase.COMPUTE) | (phase == Phase.TRANSFER))] = Phase.OFFLOAD
    phase[paths.offload] = Phase.OFFLOAD
    phase[0] = Phase.OUTSIDE
    return np.asarray(phase)


@dataclass(frozen=True)
class Means:
    """One sensor's samples while one rank's host, or its device, was active and idle."""

    sums_w: list[float]
    counts: list[int]
    busy_s: float  # the time of the rank's work on the device, by the device's own intervals


class SampleMeans:
    """Sorts the samples of sensors that the same ranks share by what each rank was doing.

    It does so while `events_of` hands the events on to their other user, which saves a pass.
    """

    def __init__(
        self,
        sensors: list[PowerSeries],
        devices: list[SensedDevice | None],
        window: Window,
    ) -> None:
        """Takes each sensor with the device that it measures, or with None for the host."""
        self._devices, self._window = devices, window
        times_ns, watts = zip(*(_samples(series, window) for series in sensors), strict=True)
        time_ns = np.concatenate(times_ns)
        order = np.argsort(time_ns, kind="stable")
        self._time_ns, self._watts = time_ns[order], np.concatenate(watts)[order]
        self._sensor = np.repeat(np.arange(len(sensors)), [len(each) for each in watts])[order]
        self.by_rank: dict[int, list[Means]] = {}

    def events_of(self, rank: AlignedRank) -> Iterator[Rows]:
        paths = rank.log.paths
        phase = phases_of(paths)
        flags = (phase == Phase.COMPUTE, phase != Phase.OUTSIDE, paths.inside(paths.offload))
        packed = sum(flag.astype(np.int64) << (n * _COUNT_BITS) for n, flag in enumerate(flags))
        change = np.asarray(packed) - np.asarray(packed)[paths.parent]
        steps = np.zeros(len(self._time_ns) + 1, dtype=np.int64)
        for events in rank.events():
            calls = events["start_ns"], events["end_ns"], events["path"]
            _loops.add_steps(self._time_ns, *calls, change, steps)
            yield events
        by_class = self._sort_samples(steps)
        self.by_rank[rank.number] = [
            self._device_means(number, device.intervals(rank), steps, by_class)
            if device
            else _means(by_class, number, _COMPUTING, _IN_REGION & ~_COMPUTING)
            for number, device in enumerate(self._devices)
        ]

    def _sort_samples(self, steps: Ints) -> _ByClass:
        shape = len(self._devices), len(_CLASSES)
        by_class = np.zeros(shape), np.zeros(shape, np.int64)
        _loops.add_samples_by_class(steps, _COUNT_BITS, self._sensor, self._watts, *by_class)
        return by_class

    def _device_means(
        self, number: int, intervals: Iterator[Rows], steps: Ints, by_class: _ByClass
    ) -> Means:
        """The device's own work counts as one more thread in an offload."""
        with_work, busy_ns, height = None, 0, np.array([1 << 2 * _COUNT_BITS])
        for rows in intervals:
            with_work = steps.copy() if with_work is None else with_work
            times_ns, keys = (rows["start_ns"], rows["end_ns"]), np.zeros(len(rows), np.uint32)
            _loops.add_steps(self._time_ns, *times_ns, keys, height, with_work)
            busy_ns += int(self._window.overlap_ns(*union(*times_ns)).sum())
        by_class = by_class if with_work is None else self._sort_samples(with_work)
        return _means(by_class, number, _OFFLOADING, ~_OFFLOADING, busy_ns / NS_PER_S)


def _means(by_class: _ByClass, number: int, active: Bools, idle: Bools, busy_s: float = 0) -> Means:
    (sums_w, counts), states = by_class, np.array([active, idle])
    return Means((states @ sums_w[number]).tolist(), (states @ counts[number]).tolist(), busy_s)


def _samples(series: PowerSeries, window: Window) -> tuple[Ints, Floats]:
    """One sample per update of the sensor, since a value that is read twice is still one."""
    rows, time_ns = series.updates, np.round(series.updates.end_s * NS_PER_S).astype(np.int64)
    is_used = window.contains(time_ns) & (rows.mean_over_s < 1.5 * rows.spacing_s)
    return time_ns[is_used], rows.watts[is_used]
