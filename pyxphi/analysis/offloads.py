"""Each offload's host time, device time, transfer time and bytes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pyxphi.analysis._sums import add_device_work
from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.device_work import device_tracks, site_names
from pyxphi.analysis.figure import ZERO, Figure, Unavailable, Value, ratio
from pyxphi.analysis.window import RankInWindow, RunInWindow
from pyxphi.log.tables.offload import (
    DEVICE_WORK,
    REASONS_AND_REMEDIES,
    TIMING_WORDS,
    Activity,
    Missing,
    Timing,
)

_DROPPED = Unavailable(
    "some of the work did not fit on the disk", "free some space, or use --ring-dir"
)
_TOO_NEW = ("the log gives a reason that this pyxphi does not know", "install a newer pyxphi")
NO_COPIES = Unavailable("no time was spent on copies", "time the copies with pyxphi.transfer")
_LAST_BIT = 62  # of the masks of `add_device_work`; among reasons it marks a copy of unknown size


@dataclass(frozen=True)
class Offload:
    """The sums over some calls of an offload. Adding two gives those of both."""

    calls: int = 0
    host_s: float = 0.0
    device_s: Figure = ZERO
    transfer_s: Figure = ZERO
    bytes_to_device: Figure = ZERO
    bytes_from_device: Figure = ZERO
    devices: frozenset[str] = frozenset()
    device_timing: frozenset[Timing] = frozenset()
    transfer_timing: frozenset[Timing] = frozenset()

    def __add__(self, other: "Offload") -> "Offload":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Offload(*(a | b if isinstance(a, frozenset) else a + b for a, b in pairs))

    @property
    def bus_bytes_per_s(self) -> Figure:
        return ratio(self.bytes_to_device + self.bytes_from_device, self.transfer_s, NO_COPIES)


@dataclass(frozen=True)
class RankOffloads:
    by_name: Mapping[str, Offload]  # each includes the offloads inside it
    total: Offload  # counts everything once


@dataclass(frozen=True)
class Offloads:
    by_name: Mapping[str, Offload]  # summed over ranks, the longest on the host first
    by_rank: list[RankOffloads]
    openmp_problems: list[str]  # why OpenMP's constructs could not be seen


def offloads_of(run: RunInWindow) -> Offloads:
    by_rank = list(run.logs.map_reading(DEVICE_WORK)(rank_offloads, run.ranks))
    sums: dict[str, Offload] = defaultdict(Offload)
    for of_rank in by_rank:
        for name, offload in of_rank.by_name.items():
            sums[name] += offload
    problems = {rank.log.attrs("offload").get("openmp_problem") for rank in run.ranks}
    by_name = dict(sorted(sums.items(), key=lambda item: -item[1].host_s))
    return Offloads(by_name, by_rank, sorted(filter(None, problems)))


def rank_offloads(rank: RankInWindow) -> RankOffloads:
    """Sums a rank's offloads. Asynchronous work counts in full if it was launched in the window."""
    paths, times, sites = rank.log.paths, rank.times, site_names(rank)
    by_name: dict[str, Offload] = defaultdict(Offload)
    total = Offload()
    if not paths.offload.any() and not sites:
        return RankOffloads({}, total)
    work = _WorkSums(rank, sorted(sites))
    enclosing: list[frozenset[str]] = [frozenset()]  # by path: the offloads that it is or lies in
    for path in range(1, len(paths)):
        outer, name = enclosing[paths.parent[path]], paths.name[path]
        enclosing.append(outer | {name} if paths.offload[path] else outer)
        if not paths.offload[path] or not (times.calls[path] or times.total_ns[path]):
            continue
        own, host_s = work.sums(path), int(times.total_ns[path]) / NS_PER_S
        for each in sorted(outer - {name}):
            by_name[each] += own
        own = replace(own, calls=own.calls + int(times.calls[path]))
        by_name[name] += replace(own, host_s=own.host_s + host_s * (name not in outer))
        total += replace(own, host_s=own.host_s + host_s * (not outer))
    for index, site in enumerate(sorted(sites), start=len(paths)):
        if (own := work.sums(index)).calls:
            by_name[sites[site]] += own
            total += own
    return RankOffloads(dict(by_name), total)


class _WorkSums:
    """One pass over a rank's device work. A key is a path, or comes after the paths for a site."""

    def __init__(self, rank: RankInWindow, sites: list[int]) -> None:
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
            add_device_work(rows, rank.window, np.array(sites, np.int64), device_bits, sums)
        self._sums = sums.transpose(0, 2, 1)
        self._has_work = self._sums[:, 0].sum(axis=1) > 0
        self._has_work[: len(paths)] = paths.around(self._has_work[: len(paths)])

    def sums(self, key: int) -> Offload:
        rows, length_ns, size, reasons, timings, devices = self._sums[key].tolist()
        copies = slice(Activity.TO_DEVICE, Activity.COPY + 1)
        copy_bits = _set_bits(reasons[copies])
        figures: list[Figure] = [
            _time_s(length_ns[Activity.KERNEL], _set_bits([reasons[Activity.KERNEL]])),
            _time_s(sum(length_ns[copies]), copy_bits),
            _bytes(size[Activity.TO_DEVICE], copy_bits),
            _bytes(size[Activity.FROM_DEVICE], copy_bits),
        ]
        if self._has_drops or not self._has_work[key]:
            figures = [_DROPPED if self._has_drops else _why(Missing.UNRECORDED)] * 4
        device_s, transfer_s, bytes_to, bytes_from = figures
        return Offload(
            calls=rows[Activity.CONSTRUCT],
            host_s=length_ns[Activity.CONSTRUCT] / NS_PER_S,
            device_s=device_s,
            transfer_s=transfer_s,
            bytes_to_device=bytes_to,
            bytes_from_device=bytes_from,
            devices=frozenset(self._devices[bit] for bit in _set_bits(devices)),
            device_timing=_timings([timings[Activity.KERNEL]]),
            transfer_timing=_timings(timings[copies]),
        )


def _why(code: int) -> Unavailable:
    return Unavailable(*REASONS_AND_REMEDIES.get(code, _TOO_NEW))


def _time_s(length_ns: int, reason_bits: list[int]) -> Figure:
    codes = [bit for bit in reason_bits if 0 < bit < _LAST_BIT]
    return _why(max(codes)) if codes else Value(length_ns / NS_PER_S)


def _bytes(size: int, reason_bits: list[int]) -> Figure:
    causes = {Missing.OPENCL_OTHER_COPY, Missing.FAILED}.intersection(reason_bits)
    is_known = _LAST_BIT not in reason_bits
    return Value(size) if is_known else _why(max(causes, default=Missing.UNDECLARED))


def _set_bits(masks: Iterable[int]) -> list[int]:
    mask = 0
    for each in masks:
        mask |= each
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _timings(masks: Iterable[int]) -> frozenset[Timing]:
    return frozenset(Timing(bit) for bit in _set_bits(masks) if bit in TIMING_WORDS)
