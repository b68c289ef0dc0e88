"""The Xeon Phi procedure's way to a state's power: the mean of the samples taken during it.

It is right only for states that are much longer than the sensor's window.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from pyxphi.analysis.energy.arrays import NS_PER_S, Bools, Floats, Ints
from pyxphi.analysis.energy.readings import Readings
from pyxphi.analysis.energy.sensed_device import SensedDevice
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.power.series import PowerSeries
from pyxphi.analysis.window import Window, union
from pyxphi.log.contents import CallPaths, Rows
from pyxphi.log.schema import KINDS

# Three counts of threads share an integer: computing, in any region, in an offload.
_COUNT_BITS = 20


class Phase(IntEnum):
    """What a path's own time is to the procedure."""

    OUTSIDE = 0
    COMPUTE = 1
    HALO = 2
    REDUCE = 3
    TRANSFER = 4
    IO = 5
    OFFLOAD = 6


def phases_of(paths: CallPaths) -> Ints:
    """A path's kind; but to compute or copy within an offload is that offload's time."""
    phase = np.array([Phase[kind.upper()] for kind in KINDS])[paths.kind]
    offloaded = in_offload(paths)
    phase[offloaded & np.isin(phase, (Phase.COMPUTE, Phase.TRANSFER))] = Phase.OFFLOAD
    phase[paths.offload] = Phase.OFFLOAD
    phase[0] = Phase.OUTSIDE
    return np.asarray(phase)


def in_offload(paths: CallPaths) -> Bools:
    inside = paths.offload.copy()
    for path in range(1, len(paths)) if inside.any() else ():
        inside[path] |= inside[paths.parent[path]]
    return inside


@dataclass(frozen=True)
class Means:
    """One sensor's samples while one rank's host, or its device, was active and idle."""

    sums_w: Floats
    counts: Ints
    busy_s: float  # the time of the rank's work on the device, by the device's own intervals


class SampleMeans:
    """Sorts the samples of sensors that the same ranks share by what each rank was doing.

    It does so while `events_of` hands the events on to their other user, which saves a pass.
    """

    def __init__(
        self,
        sensors: list[tuple[PowerSeries, Readings]],
        accelerators: list[PowerSeries],
        window: Window,
    ) -> None:
        self._accelerators = accelerators
        self._series = [series for series, _ in sensors]
        self._window = window
        samples = [_samples(series, readings, window) for series, readings in sensors]
        self._watts = [watts for _, watts in samples]
        self._time_ns = np.unique(np.concatenate([time_ns for time_ns, _ in samples]))
        self._indices = [np.searchsorted(self._time_ns, time_ns) for time_ns, _ in samples]
        self.by_rank: dict[int, list[Means]] = {}

    def events_of(self, rank: AlignedRank) -> Iterator[Rows]:
        paths = rank.log.paths
        phase = phases_of(paths)
        flags = (phase == Phase.COMPUTE, phase != Phase.OUTSIDE, in_offload(paths))
        packed = sum(flag.astype(np.int64) << (n * _COUNT_BITS) for n, flag in enumerate(flags))
        change = np.asarray(packed) - np.asarray(packed)[paths.parent]
        steps = np.zeros(len(self._time_ns) + 1, dtype=np.int64)
        for events in rank.events():
            first, after, rows = self._covering(events["start_ns"], events["end_ns"])
            np.add.at(steps, first, change[events["path"][rows]])
            np.subtract.at(steps, after, change[events["path"][rows]])
            yield events
        counts = np.cumsum(steps[:-1])
        computing, in_region, offloading = (
            (counts >> (n * _COUNT_BITS)) & ((1 << _COUNT_BITS) - 1) > 0 for n in range(3)
        )
        self.by_rank[rank.number] = [
            self._means(number, computing, in_region & ~computing, 0.0)
            if series.scope == "host"
            else self._device_means(number, rank, offloading)
            for number, series in enumerate(self._series)
        ]

    def _covering(self, start_ns: Ints, end_ns: Ints) -> tuple[Ints, Ints, Ints]:
        """The intervals that hold samples: the first of those, the one after, and their rows."""
        if not (len(start_ns) and len(self._time_ns)):
            return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
        after = np.searchsorted(self._time_ns, end_ns)
        rows = np.flatnonzero((self._time_ns[after - 1] >= start_ns) & (after > 0))
        return np.searchsorted(self._time_ns, start_ns[rows]), after[rows], rows

    def _device_means(self, number: int, rank: AlignedRank, offloading: Bools) -> Means:
        steps, busy_ns = np.zeros(len(self._time_ns) + 1, dtype=np.int64), 0
        for rows in SensedDevice(self._series[number], self._accelerators).intervals(rank):
            start_ns, end_ns = rows["start_ns"], rows["end_ns"]
            first, after, _ = self._covering(start_ns, end_ns)
            np.add.at(steps, first, 1)
            np.subtract.at(steps, after, 1)
            busy_ns += int(self._window.overlap_ns(*union(start_ns, end_ns)).sum())
        active = offloading | (np.cumsum(steps[:-1]) > 0)
        return self._means(number, active, ~active, busy_ns / NS_PER_S)

    def _means(self, number: int, active: Bools, idle: Bools, busy_s: float) -> Means:
        chosen = np.array([active, idle])[:, self._indices[number]]
        return Means(chosen @ self._watts[number], chosen.sum(axis=1), busy_s)


def _samples(series: PowerSeries, readings: Readings, window: Window) -> tuple[Ints, Floats]:
    """One sample per update of the sensor, since a value that is read twice is still one."""
    every = max(round(readings.update_s * NS_PER_S / max(series.sampling_ns, 1)), 1)
    time_ns, watts = series.time_ns[::every], series.values[::every]
    if series.reading == "energy":
        gaps = np.append(0, np.cumsum(~series.known))[::every]
        is_known = np.diff(gaps) == 0
        watts = (np.diff(watts) / np.diff(time_ns) * NS_PER_S)[is_known]
        time_ns = time_ns[1:][is_known]
    inside = window.contains(time_ns)
    return time_ns[inside], watts[inside]
