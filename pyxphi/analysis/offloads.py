"""Each offload's host time, device time, transfer time and bytes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from pyxphi.analysis._sums import add_device_work
from pyxphi.analysis.device_work import device_tracks, site_names
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.profile import path_times
from pyxphi.analysis.window import Window
from pyxphi.log.tables.offload import (
    DEVICE_WORK,
    REASONS_AND_REMEDIES,
    Activity,
    Missing,
    Timing,
)

if TYPE_CHECKING:
    import pandas as pd

TIMING_WORDS = {
    Timing.DEVICE: "device events",
    Timing.STREAM: "stream events",
    Timing.HOST: "host clock",
    Timing.OPENMP: "host-side (OMPT)",
    Timing.REPORTED: "reported by the program",
    Timing.DIFFERENCE: "host time less device time",
}
_FIGURES = ("device_s", "transfer_s", "bytes_to_device", "bytes_from_device")
_DROPPED = ("some of the work did not fit on the disk", "free some space, or use --ring-dir")
_TOO_NEW = ("the log gives a reason that this pyxphi does not know", "install a newer pyxphi")
_LAST_BIT = 62  # of the masks of `add_device_work`; among reasons it marks a copy of unknown size

Explanation = tuple[str, str]


@dataclass
class OffloadSums:
    """Adds up over calls and ranks. A figure that any of them lacks is lacking in the sum."""

    calls: int = 0
    host_ns: int = 0
    device_ns: int = 0
    transfer_ns: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0
    devices: set[str] = field(default_factory=set)
    device_timing: set[Timing] = field(default_factory=set)
    transfer_timing: set[Timing] = field(default_factory=set)
    unavailable: dict[str, Explanation] = field(default_factory=dict)

    def add(self, other: "OffloadSums") -> None:
        self.calls += other.calls
        self.host_ns += other.host_ns
        self.device_ns += other.device_ns
        self.transfer_ns += other.transfer_ns
        self.bytes_to_device += other.bytes_to_device
        self.bytes_from_device += other.bytes_from_device
        self.devices |= other.devices
        self.device_timing |= other.device_timing
        self.transfer_timing |= other.transfer_timing
        self.unavailable = other.unavailable | self.unavailable

    def figures(self) -> dict[str, Any]:
        """An entry of `offloads` in `report --json`."""
        sums = (self.device_ns / 1e9, self.transfer_ns / 1e9)
        values = zip(_FIGURES, (*sums, self.bytes_to_device, self.bytes_from_device), strict=True)
        return {
            "calls": self.calls,
            "host_s": self.host_ns / 1e9,
            **{name: None if name in self.unavailable else value for name, value in values},
            "devices": sorted(self.devices),
            "device_timing": [TIMING_WORDS[timing] for timing in sorted(self.device_timing)],
            "transfer_timing": [TIMING_WORDS[timing] for timing in sorted(self.transfer_timing)],
            "unavailable": {
                name: {"reason": reason, "remedy": remedy}
                for name, (reason, remedy) in self.unavailable.items()
            },
        }


@dataclass(frozen=True)
class RankOffloads:
    by_name: dict[str, OffloadSums]  # each includes the offloads inside it
    total: OffloadSums  # counts everything once


def offloads(logs: RunLogs, window: Window) -> dict[str, dict[str, Any]]:
    """The `offloads` of `report --json`: summed over ranks, the longest on the host first."""
    sums: dict[str, OffloadSums] = defaultdict(OffloadSums)
    for rank in logs.ranks:
        for name, of_rank in rank_offloads(rank, window).by_name.items():
            sums[name].add(of_rank)
    return {name: sums[name].figures() for name in sorted(sums, key=lambda it: -sums[it].host_ns)}


def offload_rows(logs: RunLogs, window: Window) -> list[dict[str, Any]]:
    """The same figures with a row for each rank and offload."""
    return [
        {"rank": rank.number, "offload": name, **sums.figures()}
        for rank in logs.ranks
        for name, sums in rank_offloads(rank, window).by_name.items()
    ]


def offload_frame(logs: RunLogs, window: Window) -> "pd.DataFrame":
    """`offload_rows`, with NaN for what is unavailable."""
    import pandas as pd

    columns = ["rank", "offload", *OffloadSums().figures()]
    frame = pd.DataFrame(offload_rows(logs, window), columns=columns)
    return frame.astype(dict.fromkeys(_FIGURES, float))


def bus_bytes_per_s(figures: dict[str, Any]) -> float | None:
    """The bytes both ways over the time of the copies, from an entry of `offloads`."""
    if not figures["transfer_s"] or figures["bytes_to_device"] is None:
        return None
    return float(
        (figures["bytes_to_device"] + figures["bytes_from_device"]) / figures["transfer_s"]
    )


def rank_offloads(rank: AlignedRank, window: Window) -> RankOffloads:
    """Asynchronous work counts in full if it was launched in the window, whenever it ran."""
    return rank.cached(("offloads", window), lambda: _sum_by_name(rank, window))


def _sum_by_name(rank: AlignedRank, window: Window) -> RankOffloads:
    paths, sites = rank.log.paths, site_names(rank)
    by_name: dict[str, OffloadSums] = defaultdict(OffloadSums)
    total = OffloadSums()
    if not paths.offload.any() and not sites:
        return RankOffloads({}, total)
    work = _WorkSums(rank, window, sorted(sites))
    times = path_times(rank, window)
    enclosing: list[frozenset[str]] = [frozenset()]  # by path: the offloads that it is or lies in
    for path in range(1, len(paths)):
        outer, name = enclosing[paths.parent[path]], paths.name[path]
        enclosing.append(outer | {name} if paths.offload[path] else outer)
        if not paths.offload[path] or not (times.calls[path] or times.total_ns[path]):
            continue
        own = work.sums(path)
        for sums in (total, *(by_name[each] for each in enclosing[path])):
            sums.add(own)
        for sums, is_inner in ((total, bool(outer)), (by_name[name], name in outer)):
            sums.calls += int(times.calls[path])
            sums.host_ns += 0 if is_inner else int(times.total_ns[path])
    for index, site in enumerate(sorted(sites), start=len(paths)):
        if (own := work.sums(index)).calls:
            by_name[sites[site]].add(own)
            total.add(own)
    return RankOffloads(dict(by_name), total)


class _WorkSums:
    """One pass over a rank's device work. A key is a path, or comes after the paths for a site."""

    def __init__(self, rank: AlignedRank, window: Window, sites: list[int]) -> None:
        paths = rank.log.paths
        self._has_drops = bool(rank.log.dropped_rows(DEVICE_WORK.name))
        tracks = device_tracks(rank)
        self._devices = sorted({track.device for track in tracks.values()})[:_LAST_BIT]
        device_bits = np.zeros(max(tracks, default=0) + 1, np.int64)
        for number, track in tracks.items():
            if track.device in self._devices:
                device_bits[number] = 1 << self._devices.index(track.device)
        sums = np.zeros((len(paths) + len(sites), len(Activity), 6), np.int64)
        for rows in rank.batches(DEVICE_WORK.name):
            add_device_work(rows, window, np.array(sites, np.int64), device_bits, sums)
        self._sums = sums.transpose(0, 2, 1)
        self._has_work = self._sums[:, 0].sum(axis=1) > 0
        for path in range(len(paths) - 1, 0, -1):
            self._has_work[paths.parent[path]] |= self._has_work[path]

    def sums(self, key: int) -> OffloadSums:
        rows, length_ns, size, reasons, timings, devices = self._sums[key].tolist()
        copies = slice(Activity.TO_DEVICE, Activity.COPY + 1)
        return OffloadSums(
            calls=rows[Activity.CONSTRUCT],
            host_ns=length_ns[Activity.CONSTRUCT],
            device_ns=length_ns[Activity.KERNEL],
            transfer_ns=sum(length_ns[copies]),
            bytes_to_device=size[Activity.TO_DEVICE],
            bytes_from_device=size[Activity.FROM_DEVICE],
            devices={self._devices[bit] for bit in _set_bits(devices)},
            device_timing=_timings([timings[Activity.KERNEL]]),
            transfer_timing=_timings(timings[copies]),
            unavailable=self._unavailable(key, reasons),
        )

    def _unavailable(self, key: int, reasons: list[int]) -> dict[str, Explanation]:
        if self._has_drops or not self._has_work[key]:
            why = _DROPPED if self._has_drops else REASONS_AND_REMEDIES[Missing.UNRECORDED]
            return dict.fromkeys(_FIGURES, why)
        found = {}
        copy_bits = _set_bits(reasons[Activity.TO_DEVICE : Activity.COPY + 1])
        for name, bits in (
            ("device_s", _set_bits([reasons[Activity.KERNEL]])),
            ("transfer_s", copy_bits),
        ):
            if codes := [bit for bit in bits if 0 < bit < _LAST_BIT]:
                found[name] = REASONS_AND_REMEDIES.get(max(codes), _TOO_NEW)
        if _LAST_BIT in copy_bits:
            causes = {Missing.OPENCL_OTHER_COPY, Missing.FAILED}.intersection(copy_bits)
            why = REASONS_AND_REMEDIES[max(causes, default=Missing.UNDECLARED)]
            found |= {"bytes_to_device": why, "bytes_from_device": why}
        return found


def _set_bits(masks: Iterable[int]) -> list[int]:
    mask = 0
    for each in masks:
        mask |= each
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _timings(masks: Iterable[int]) -> set[Timing]:
    return {Timing(bit) for bit in _set_bits(masks) if bit in TIMING_WORDS}
