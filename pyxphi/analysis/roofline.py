"""Each region's arithmetic intensity and speed, under the ceilings of the machine that ran it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyxphi.analysis.counters.by_region import RegionCounts, region_counts
from pyxphi.analysis.coverage import Coverage
from pyxphi.analysis.device_work import device_tracks
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.offloads import rank_offloads
from pyxphi.analysis.profile import NS_PER_S, path_times
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import Window
from pyxphi.log.tables.regions import EVENTS, WORK

CEILINGS = "ceilings"

_LEAST_CPU_SHARE = 0.85
_NOT_MEASURED = ("the machine's ceilings were not measured", "record with --roofline")
_ON_DEVICE = "ran on a device, to which the host's ceilings do not apply"


@dataclass
class _Work:
    """Summed over ranks. NaN is unknown."""

    flops: float = 0
    bytes: float = 0
    longest_ns: float = 0
    on_device: bool = False


def roofline(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The `roofline` of `report --json`."""
    roof, (reason, remedy) = _ceilings(logs)
    declared = _declared_work(logs, window)
    counted = region_counts(logs, window)
    with_flops = [name for name, counts in counted.items() if counts.roles.get("flops")]
    regions = {
        name: _point(declared.get(name), counted.get(name), longest_s(logs, window, name), roof)
        for name in dict.fromkeys([*declared, *with_flops])
    }
    return {
        "ceilings": roof,
        "reason": reason,
        "remedy": remedy,
        "regions": dict(sorted(regions.items(), key=lambda item: -(item[1]["time_s"] or 0))),
    }


def ceilings(logs: RunLogs) -> dict[str, Any] | None:
    """All the job's CPUs together, summed over its nodes; and one CPU alone."""
    return _ceilings(logs)[0]


def _ceilings(logs: RunLogs) -> tuple[dict[str, Any] | None, tuple[str | None, str | None]]:
    described = [(rank.node, rank.log.attrs(CEILINGS)) for rank in logs.ranks]
    by_node = {node: attrs for node, attrs in described if "all_cpus" in attrs}
    if len(by_node) < len(logs.nodes):
        failures = (
            (attrs["reason"], attrs["remedy"]) for _, attrs in described if "reason" in attrs
        )
        return None, next(failures, _NOT_MEASURED)
    nodes = list(by_node.values())

    def bandwidth(rates: dict[str, float]) -> float:
        return max(rates["triad_bytes_per_s"], rates["update_bytes_per_s"])

    return {
        "cpus": sum(len(node["cpus"]) for node in nodes),
        "instruction_set": nodes[0]["instruction_set"],
        "flops_per_s": sum(node["all_cpus"]["flops_per_s"] for node in nodes),
        "bytes_per_s": sum(bandwidth(node["all_cpus"]) for node in nodes),
        "triad_bytes_per_s": sum(node["all_cpus"]["triad_bytes_per_s"] for node in nodes),
        "one_cpu_flops_per_s": nodes[0]["one_cpu"]["flops_per_s"],
        "one_cpu_bytes_per_s": bandwidth(nodes[0]["one_cpu"]),
        "disturbed": any(node["all_cpus"]["cpu_share"] < _LEAST_CPU_SHARE for node in nodes),
    }, (None, None)


def longest_s(logs: RunLogs, window: Window, region: str) -> float:
    """The slowest rank's time in a region: what the job's rates are taken over."""

    def compute() -> dict[str, int]:
        longest: dict[str, int] = defaultdict(int)
        for rank in logs.ranks:
            for name, time_ns in _elapsed_ns(rank, window).items():
                longest[name] = max(longest[name], time_ns)
        return longest

    return logs.cached(("longest times", window), compute)[region] / NS_PER_S


def _elapsed_ns(rank: AlignedRank, window: Window) -> dict[str, int]:
    """Time that several threads spend in one region at once passes only once."""
    return rank.cached(("elapsed times", window), lambda: _sum_elapsed_ns(rank, window))


def _sum_elapsed_ns(rank: AlignedRank, window: Window) -> dict[str, int]:
    paths, total_ns = rank.log.paths, path_times(rank, window).total_ns
    elapsed: dict[str, int] = defaultdict(int)
    if len(rank.log.threads) <= 1:
        for path in np.flatnonzero((total_ns > 0) & ~paths.recursive):
            elapsed[paths.name[path]] += int(total_ns[path])
        return elapsed
    names, name_of_path = np.unique(paths.name, return_inverse=True)
    coverage = Coverage(rank.log.length(EVENTS.name))
    for events in rank.events():
        name_of_event = name_of_path[events["path"]]
        order = np.argsort(name_of_event, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(name_of_event[order])) + 1):
            covered = Spans.covering(events["start_ns"][rows], events["end_ns"][rows])
            coverage.add(name_of_event[rows[0]], covered)
    for number, name in enumerate(names.tolist()):
        elapsed[name] = coverage.length_ns([number], window)
    return elapsed


def _declared_work(logs: RunLogs, window: Window) -> dict[str, _Work]:
    work: dict[str, _Work] = defaultdict(_Work)
    for rank in logs.ranks:
        if not (rank.log.has(WORK.name) and rank.log.length(WORK.name)):
            continue
        paths, times = rank.log.paths, path_times(rank, window)
        flops, moved, calls, time_ns = _sum_work(rank, window)
        elapsed_ns, on_devices = _elapsed_ns(rank, window), _regions_on_devices(rank, window)
        for name in {paths.name[path] for path in np.flatnonzero(calls)}:
            outermost = paths.named(name) & ~paths.recursive
            # Calls that declare nothing add no time either.
            share = time_ns[outermost].sum() / max(times.total_ns[outermost].sum(), 1)
            if calls[outermost].sum() >= times.calls[outermost].sum():
                share = 1
            busy_ns = on_devices.get(name) or elapsed_ns[name]
            of_name = work[name]
            of_name.flops += flops[outermost].sum()
            of_name.bytes += moved[outermost].sum()
            of_name.longest_ns = float(np.maximum(of_name.longest_ns, busy_ns * share))
            of_name.on_device |= name in on_devices
    return work


def _sum_work(rank: AlignedRank, window: Window) -> Any:
    sums = np.zeros((4, len(rank.log.paths)))
    for rows in rank.batches(WORK.name):
        inside_ns = window.overlap_ns(rows["start_ns"], rows["end_ns"])
        if not (is_kept := (inside_ns > 0) & (rows["path"] < sums.shape[1])).all():
            rows, inside_ns = rows[is_kept], inside_ns[is_kept]
        share = inside_ns / (rows["end_ns"] - rows["start_ns"])
        columns = (rows["flops"] * share, rows["bytes"] * share, None, inside_ns)
        for total, column in zip(sums, columns, strict=True):
            total += np.bincount(rows["path"], column, len(total))
    return sums


def _regions_on_devices(rank: AlignedRank, window: Window) -> dict[str, float | None]:
    """Those in or around an offload to a real device. For the offload itself, its device time."""
    paths = rank.log.paths
    devices = {track.device for track in device_tracks(rank).values() if not track.on_host}
    regions: dict[str, float | None] = {
        name: np.nan if "device_s" in sums.unavailable else sums.device_ns
        for name, sums in rank_offloads(rank, window).by_name.items()
        if sums.devices & devices
    }
    inside = np.array([name in regions for name in paths.name]) & paths.offload
    around = inside.copy()
    for path in range(1, len(paths)):
        inside[path] |= inside[paths.parent[path]]
    for path in range(len(paths) - 1, 0, -1):
        around[paths.parent[path]] |= around[path]
    return dict.fromkeys(paths.name[path] for path in np.flatnonzero(inside | around)) | regions


def _point(
    declared: _Work | None, counts: RegionCounts | None, time_s: float, roof: dict[str, Any] | None
) -> dict[str, Any]:
    """Declared work comes first: counters also see the work of the interpreter and of MPI."""
    work = declared or _Work(np.nan, np.nan, time_s * NS_PER_S)
    work_s = _known(work.longest_ns / NS_PER_S) or None
    # Counts cover all of a region's calls on the host, and so fit only the same calls' work.
    is_comparable = counts and not work.on_device and np.isclose(work_s or 0, time_s, rtol=1e-3)
    roles = counts.roles if counts and is_comparable else {}
    flops, flops_source = _amount(work.flops, roles.get("flops"), 1)
    line_bytes = counts.cache_line_bytes if counts else 0
    moved, bytes_source = _amount(work.bytes, roles.get("llc_misses"), line_bytes)
    point = {
        "time_s": work_s,
        "flops": flops,
        "flops_source": flops_source,
        "bytes": moved,
        "bytes_source": bytes_source,
        "flops_per_byte": flops / moved if flops is not None and moved else None,
        "flops_per_s": flops / work_s if flops is not None and work_s else None,
        "bytes_per_s": moved / work_s if moved is not None and work_s else None,
        "bound": None,
        "share_of_roof": None,
        "reason": _ON_DEVICE if work.on_device else None,
    }
    if roof and not work.on_device and flops is not None and moved is not None and work_s:
        needs_s = {"compute": flops / roof["flops_per_s"], "memory": moved / roof["bytes_per_s"]}
        bound = max(needs_s, key=needs_s.__getitem__)
        point |= {"bound": bound, "share_of_roof": needs_s[bound] / work_s}
    return point


def _amount(declared: float, count: Any, factor: int) -> tuple[float | None, str | None]:
    if _known(declared) is not None:
        return float(declared), "declared"
    if count is None:
        return None, None
    return count.value * factor, "estimated from counters" if count.estimated else "counted"


def _known(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
