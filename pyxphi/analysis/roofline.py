"""Each region's arithmetic intensity and speed, under the ceilings of the machine that ran it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.ceilings import Ceilings, ceilings_of
from pyxphi.analysis.counters.by_region import RegionCounts
from pyxphi.analysis.counters.summary import Counters
from pyxphi.analysis.device_work import device_tracks
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, total
from pyxphi.analysis.offloads import Offloads, RankOffloads
from pyxphi.analysis.window import RankInWindow, RunInWindow
from pyxphi.analysis.work import Declared, declared_work, elapsed_ns
from pyxphi.log.tables.regions import WORK

Source = Literal["declared", "counted", "estimated from counters"]

ON_DEVICE = Unavailable("ran on a device, to which the host's ceilings do not apply")
_UNDECLARED = Unavailable(
    "its work is not wholly known", "give every call flops= and bytes=, or count flops,memory"
)
_NO_TIME = Unavailable("its calls took no time")


@dataclass(frozen=True)
class Point:
    """A region's work, summed over ranks, and its speed over the slowest rank's time."""

    time_s: Figure
    flops: Figure
    flops_source: Source | None
    bytes: Figure
    bytes_source: Source | None
    flops_per_byte: Figure
    flops_per_s: Figure
    bytes_per_s: Figure
    bound: Literal["compute", "memory"] | None
    share_of_roof: Figure


@dataclass(frozen=True)
class Roofline:
    ceilings: Ceilings | Unavailable
    regions: Mapping[str, Point]  # the longest first


class _Work(NamedTuple):
    flops: Figure
    bytes: Figure
    time_s: Figure
    on_device: bool = False


def roofline_of(run: RunInWindow, offloads: Offloads, counters: Counters) -> Roofline:
    ceilings, counted = ceilings_of(run.logs), counters.counts["host"]
    by_name = defaultdict(list)
    for of_rank in run.logs.map_reading(WORK)(_rank_work, run.ranks, offloads.by_rank):
        for name, work in of_rank.items():
            by_name[name].append(work)
    for name, counts in counted.items():
        if counts.role("flops") and name not in by_name:
            by_name[name].append(_Work(_UNDECLARED, _UNDECLARED, Value(counts.longest_s)))
    points = {name: _point(work, counted.get(name), ceilings) for name, work in by_name.items()}
    longest_first = sorted(points.items(), key=lambda item: -(item[1].time_s.value or 0))
    return Roofline(ceilings, dict(longest_first))


def _rank_work(rank: RankInWindow, offloads: RankOffloads) -> dict[str, _Work]:
    if not rank.log.length(WORK.name):
        return {}
    paths, times, work = rank.log.paths, rank.times, declared_work(rank)
    time_ns, on_devices = elapsed_ns(rank), _regions_on_devices(rank, offloads)
    outermost = defaultdict(list)
    for path in np.flatnonzero(~paths.recursive).tolist():
        outermost[paths.name[path]].append(path)

    def amount(declared: Declared, own: list[int]) -> Figure:
        is_whole = declared.calls[own].sum() == work.calls[own].sum()
        return Value(float(declared.amount[own].sum())) if is_whole else _UNDECLARED

    found = {}
    for name in dict.fromkeys(paths.name[path] for path in np.flatnonzero(work.time_ns)):
        own, busy_s = outermost[name], on_devices.get(name)
        if busy_s is None or busy_s.value == 0:
            busy_s = Value(time_ns[name] / NS_PER_S)
        if work.calls[own].sum() < times.calls[own].sum():  # the others add no time either
            busy_s *= work.time_ns[own].sum() / max(times.total_ns[own].sum(), 1)
        amounts = amount(work.flops, own), amount(work.bytes, own)
        found[name] = _Work(*amounts, busy_s, name in on_devices)
    return found


def _regions_on_devices(rank: RankInWindow, offloads: RankOffloads) -> dict[str, Figure | None]:
    """Returns the regions in or around an offload to a real device, and its own device time."""
    paths = rank.log.paths
    devices = {track.device for track in device_tracks(rank).values() if not track.on_host}
    device_s = {name: it.device_s for name, it in offloads.by_name.items() if it.devices & devices}
    is_offload = np.array([name in device_s for name in paths.name]) & paths.offload
    related = np.flatnonzero(paths.inside(is_offload) | paths.around(is_offload))
    return {**dict.fromkeys(paths.name[path] for path in related), **device_s}


def _point(
    by_rank: Sequence[_Work], counts: RegionCounts | None, ceilings: Ceilings | Unavailable
) -> Point:
    times_s = [work.time_s for work in by_rank]
    time_s = total(times_s) and max(times_s, key=lambda each: each.value or 0)
    time_s = _NO_TIME if time_s.value == 0 else time_s
    on_device = any(work.on_device for work in by_rank)
    # Counts cover all of a region's calls on the host, and so fit only the same calls' work.
    if on_device or not (counts and np.isclose(time_s.value or 0, counts.longest_s, rtol=1e-3)):
        counts = None
    flops, flops_source = _amount([it.flops for it in by_rank], counts and counts.role("flops"))
    moved, bytes_source = _amount([it.bytes for it in by_rank], counts and counts.memory_bytes)
    roof = ON_DEVICE if on_device else ceilings
    compute_s, memory_s = roof and flops / roof.flops_per_s, roof and moved / roof.bytes_per_s
    bound: Literal["compute", "memory"] | None = None
    least_s = compute_s + memory_s
    if compute_s and memory_s and time_s:
        bound = "compute" if compute_s.value >= memory_s.value else "memory"
        least_s = compute_s if bound == "compute" else memory_s
    rates = flops / moved, flops / time_s, moved / time_s
    return Point(time_s, flops, flops_source, moved, bytes_source, *rates, bound, least_s / time_s)


def _amount(declared: Sequence[Figure], counted: Figure | None) -> tuple[Figure, Source | None]:
    """Prefers declared work, since counters also see that of the interpreter and of MPI."""
    if amount := total(declared):
        return amount, "declared"
    if not counted:
        return amount, None
    return counted, "estimated from counters" if counted.quality & Quality.ESTIMATED else "counted"
