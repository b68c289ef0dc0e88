"""What was counted and what was not, and the figures that follow from the counts of each region."""

from typing import Any

from pyxphi.analysis.counters.by_region import Count, RegionCounts, event_set, region_counts
from pyxphi.analysis.counters.process import process_event_counts
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.profile import NS_PER_S
from pyxphi.analysis.roofline import ceilings, longest_s
from pyxphi.analysis.window import Window
from pyxphi.log.tables.counters import Side

SIDES: tuple[Side, ...] = ("host", "device")

# Each figure, and the group of events that it needs.
FIGURE_GROUPS = {
    "instructions_per_cycle": "ipc",
    "frequency_ghz": "ipc,task-clock",
    "busy_cpus": "task-clock",
    "mflop_per_s": "flops",
    "memory_bytes_per_s": "memory",
    "share_of_stream": "memory",
    "accesses_per_cache_line": "memory",
    "branch_miss_share": "branches",
    "stalled_share": "stalls",
    "vector_intensity": "vector",
}


def counter_figures(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The `counters` of `report --json`."""
    events = [event for side in SIDES for event in _events(logs, side)]
    stream_bytes_per_s = (ceilings(logs) or {}).get("triad_bytes_per_s")
    regions: dict[str, dict[str, Any]] = {}
    for side in SIDES if events else ():
        for region, counts in region_counts(logs, window, side).items():
            if any(counts.roles.values()):
                # The host's clock does not time a device's work, so a device gets ratios only.
                time_s = longest_s(logs, window, region) if side == "host" else None
                figures = derive(counts, time_s, stream_bytes_per_s)
                regions.setdefault(region, {})[side] = _plain(figures)
    process = process_event_counts(logs, window)
    return {
        "events": events,
        "process": {name: count and round(count.value) for name, count in process.items()},
        "estimated_process": [name for name, count in process.items() if count and count.estimated],
        "regions": regions,
    }


def _events(logs: RunLogs, side: Side) -> list[dict[str, Any]]:
    """One entry for each event, with the first reason that any rank gave against it."""
    entries: dict[str, dict[str, Any]] = {}
    for rank in logs.ranks:
        for event in event_set(rank, side).events:
            entry = entries.setdefault(
                event.name,
                {"name": event.name, "side": side, "offloads_only": event.offloads_only}
                | {"backend": None, "reason": None, "remedy": None, "failed_ranks": 0},
            )
            entry["backend"] = entry["backend"] or event.backend or None
            entry["failed_ranks"] += bool(event.reason)
            if event.reason and not entry["reason"]:
                entry |= {"reason": event.reason, "remedy": event.remedy or None}
    return list(entries.values())


def derive(
    counts: RegionCounts, time_s: float | None, stream_bytes_per_s: float | None
) -> dict[str, Count | None]:
    """Rates are the whole job's: counts summed over ranks, over the slowest rank's time."""
    role = counts.roles.get
    time = Count(time_s) if time_s else None
    loads, stores = role("loads"), role("stores")
    accesses = None
    if loads and stores:
        accesses = Count(loads.value + stores.value, loads.estimated or stores.estimated)
    bandwidth = _ratio(role("llc_misses"), time, counts.cache_line_bytes)
    stream = Count(stream_bytes_per_s) if stream_bytes_per_s else None
    return {
        "instructions_per_cycle": _ratio(role("instructions"), role("cycles")),
        "frequency_ghz": _ratio(role("cycles"), role("cpu_time_ns")),
        "busy_cpus": _ratio(role("cpu_time_ns"), time, 1 / NS_PER_S),
        "mflop_per_s": _ratio(role("flops"), time, 1e-6),
        "memory_bytes_per_s": bandwidth,
        "share_of_stream": _ratio(bandwidth, stream),
        "accesses_per_cache_line": _ratio(accesses, role("l1_misses")),
        "branch_miss_share": _ratio(role("branch_misses"), role("branches")),
        "stalled_share": _ratio(role("stalled_cycles"), role("cycles")),
        "vector_intensity": _ratio(role("vector_elements"), role("vector_instructions")),
    }


def _ratio(above: Count | None, below: Count | None, factor: float = 1) -> Count | None:
    if above is None or below is None or not below.value:
        return None
    return Count(factor * above.value / below.value, above.estimated or below.estimated)


def _plain(figures: dict[str, Count | None]) -> dict[str, Any]:
    return {
        **{name: count and count.value for name, count in figures.items()},
        "estimated": [name for name, count in figures.items() if count and count.estimated],
    }
