"""One rank's times, bytes and counts: the quantities that add up over ranks."""

import numpy as np

from pyxphi.analysis.arrays import Bools
from pyxphi.analysis.counters.by_region import Count, event_set, outermost, path_counts
from pyxphi.analysis.counters.process import process_count
from pyxphi.analysis.device_work import device_tracks
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.offloads import rank_offloads
from pyxphi.analysis.procedure.quantities import Missing, Quantities, Quantity, product, total
from pyxphi.analysis.profile import NS_PER_S, path_times
from pyxphi.analysis.sample_means import Phase, phases_of
from pyxphi.analysis.window import Window, spans_of
from pyxphi.log.tables.counters import Role, Side
from pyxphi.log.tables.regions import WORK

_GROUP_OF_ROLE: dict[Role, str] = {
    "cycles": "ipc",
    "cpu_time_ns": "task-clock",
    "llc_misses": "memory",
    "flops": "flops",
    "vector_elements": "vector",
    "vector_instructions": "vector",
}


def times(rank: AlignedRank, window: Window) -> Quantities:
    """By kind, from own times, so that nesting counts nothing twice."""
    own_ns = np.bincount(phases_of(rank.log.paths), path_times(rank, window).self_ns, len(Phase))
    own_s = (own_ns / NS_PER_S).tolist()
    offloads = rank_offloads(rank, window).total
    figures = offloads.figures()
    of_offloads: Quantities = {
        name: Missing(*offloads.unavailable[name]) if figures[name] is None else figures[name]
        for name in ("device_s", "transfer_s", "bytes_to_device", "bytes_from_device")
    }
    running_s = float(window.overlap_ns(rank.begin_ns, rank.end_ns)) / NS_PER_S
    return {
        "host_compute_s": own_s[Phase.COMPUTE],
        "halo_s": own_s[Phase.HALO],
        "reduce_s": own_s[Phase.REDUCE],
        "communication_s": own_s[Phase.HALO] + own_s[Phase.REDUCE],
        "io_s": own_s[Phase.IO],
        "offload_host_s": figures["host_s"],
        "device_compute_s": of_offloads["device_s"],
        "transfer_s": total([of_offloads["transfer_s"], own_s[Phase.TRANSFER]]),
        "in_regions_s": sum(own_s),
        "outside_regions_s": max(running_s - sum(own_s), 0.0),
        "bytes_to_device": of_offloads["bytes_to_device"],
        "bytes_from_device": of_offloads["bytes_from_device"],
    }


def counts(rank: AlignedRank, window: Window) -> Quantities:
    """The host's over its communication, and the device's over the offloads."""
    is_communication = np.isin(phases_of(rank.log.paths), (Phase.HALO, Phase.REDUCE))
    found: Quantities = {}
    sides: tuple[tuple[Side, Bools, tuple[Role, ...]], ...] = (
        ("host", is_communication, ("cycles", "llc_misses", "cpu_time_ns")),
        (
            "device",
            rank.log.paths.offload,
            ("cycles", "llc_misses", "flops", "vector_elements", "vector_instructions"),
        ),
    )
    for side, selected, roles in sides:
        paths = outermost(rank, selected) & (path_times(rank, window).total_ns > 0)
        for role in roles:
            found[f"{side}_{role}"] = _count(rank, window, side, role, paths)
        line_bytes = event_set(rank, side).cache_line_bytes
        found[f"{side}_memory_traffic_bytes"] = product(found[f"{side}_llc_misses"], line_bytes)
    return found


def _count(rank: AlignedRank, window: Window, side: Side, role: Role, paths: Bools) -> Quantity:
    if not paths.any():
        return 0.0
    count = path_counts(rank, window, side).role_total(role, paths)
    if count is None and side == "host" and event_set(rank).weights(role):
        count = _from_process_samples(rank, window, role, paths)
    if count is not None:
        return count.value
    what = role.replace("_", " ").replace("llc", "last-level cache")
    if side == "device":
        return Missing(f"the device did not count {what}", "see docs/counters.md on device counts")
    return Missing(f"{what} were not counted", f"record with --counters {_GROUP_OF_ROLE[role]}")


def _from_process_samples(
    rank: AlignedRank, window: Window, role: Role, paths: Bools
) -> Count | None:
    """As the procedure did: from the samples of the whole process that fall in `paths`."""
    key = ("stretches", window, paths.tobytes())
    inside = rank.cached(key, lambda: spans_of(rank, paths) & window)
    stretches = Window(inside.starts_ns, inside.ends_ns)
    return process_count(rank, role, stretches) if stretches.length_ns else None


def counted(rank: AlignedRank, window: Window, role: Role) -> Quantity:
    """On the host in all regions, and on the device where any offload ran on one."""
    ran = path_times(rank, window).total_ns > 0
    ran[0] = False
    if not ran.any():
        return Missing("the rank has no regions", "mark some with pyxphi.region")
    on_host = _count(rank, window, "host", role, outermost(rank, ran))
    if all(track.on_host for track in device_tracks(rank).values()):
        return on_host
    offloads = outermost(rank, rank.log.paths.offload) & ran
    return total([on_host, _count(rank, window, "device", role, offloads)])


def counted_traffic_bytes(rank: AlignedRank, window: Window) -> Quantity:
    return product(counted(rank, window, "llc_misses"), event_set(rank).cache_line_bytes)


def declared_work(rank: AlignedRank, window: Window) -> tuple[float | None, float | None]:
    """Operations and bytes that regions declared. A region's figure includes its children's."""
    size = len(rank.log.paths)
    amounts, declarations = np.zeros((2, 2, size))
    for rows in rank.batches(WORK.name):
        rows = rows[rows["path"] < size]
        length_ns = rows["end_ns"] - rows["start_ns"]
        share = window.overlap_ns(rows["start_ns"], rows["end_ns"]) / np.maximum(length_ns, 1)
        share = np.where(length_ns > 0, share, window.contains(rows["end_ns"]))
        for index, column in enumerate(("flops", "bytes")):
            is_declared = np.isfinite(rows[column]) & (share > 0)
            path = rows["path"][is_declared]
            amounts[index] += np.bincount(path, (rows[column] * share)[is_declared], size)
            declarations[index] += np.bincount(path, minlength=size)
    flops, moved = (
        float(amount[outermost(rank, declared > 0)].sum()) if declared.any() else None
        for amount, declared in zip(amounts, declarations, strict=True)
    )
    return flops, moved
