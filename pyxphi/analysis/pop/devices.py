"""TALP's device tree: how well the accelerators were kept busy."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from pyxphi.analysis.coverage import Coverage
from pyxphi.analysis.device_work import DeviceTrack, device_tracks, is_interval, is_untimed_kernel
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.pop.hybrid import ratio
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import Window
from pyxphi.errors import UnavailableError
from pyxphi.log.tables.offload import DEVICE_WORK, Activity


def device_tree(logs: RunLogs, window: Window) -> dict[str, Any] | None:
    """None if no device was used. Ranks that share a device are merged."""
    by_node = defaultdict(list)
    for rank in logs.ranks:
        if rank.log.has(DEVICE_WORK.name) and _real_tracks(rank):
            by_node[rank.node].append(rank)
    devices = [each for node in sorted(by_node) for each in _devices_of(by_node[node], window)]
    kernel_s = np.array([device["kernel_s"] for device in devices])
    busy_s = kernel_s + [device["exposed_transfer_s"] for device in devices]
    if not busy_s.any():
        return None
    return {
        "parallel_efficiency": ratio(kernel_s.mean(), window.length_ns / 1e9),
        "load_balance": ratio(kernel_s.mean(), kernel_s.max()),
        "communication_efficiency": ratio(kernel_s.max(), busy_s.max()),
        "orchestration_efficiency": ratio(busy_s.max(), window.length_ns / 1e9),
        "devices": devices,
    }


def _devices_of(ranks: list[AlignedRank], window: Window) -> Iterator[dict[str, Any]]:
    """Those that the ranks of one node used."""
    coverage = Coverage(sum(rank.log.length(DEVICE_WORK.name) for rank in ranks))
    used: dict[str, DeviceTrack] = {}
    for rank in ranks:
        for track, kernels, copies in _work_of(rank):
            used[track.device_key] = track
            coverage.add((track.device_key, "kernels"), kernels)
            coverage.add((track.device_key, "copies"), copies)
    for key, track in sorted(used.items()):
        kernel_ns = coverage.length_ns([(key, "kernels")], window)
        busy_ns = coverage.length_ns([(key, "kernels"), (key, "copies")], window)
        yield {
            "node": ranks[0].node,
            "device": track.device,
            "on_host": track.on_host,
            "kernel_s": kernel_ns / 1e9,
            "exposed_transfer_s": (busy_ns - kernel_ns) / 1e9,
        }


def _work_of(rank: AlignedRank) -> Iterator[tuple[DeviceTrack, Spans, Spans]]:
    """Each track's kernels and copies, a batch at a time."""
    untimed = UnavailableError(
        f"some kernels of rank {rank.number} were not timed", "the offloads section says why"
    )
    if rank.log.dropped_rows(DEVICE_WORK.name):
        raise untimed
    tracks = _real_tracks(rank)
    for rows in rank.batches(DEVICE_WORK.name):
        if is_untimed_kernel(rows).any():
            raise untimed
        is_timed, is_kernel = is_interval(rows), rows["activity"] == Activity.KERNEL
        for number in tracks.keys() & set(np.unique(rows["track"][is_timed]).tolist()):
            is_own = is_timed & (rows["track"] == number)
            kernels, copies = (
                Spans.covering(rows["start_ns"][chosen], rows["end_ns"][chosen])
                for chosen in (is_own & is_kernel, is_own & ~is_kernel)
            )
            yield tracks[number], kernels, copies


def _real_tracks(rank: AlignedRank) -> dict[int, DeviceTrack]:
    """An offload that the calling thread runs itself has no device."""
    tracks = device_tracks(rank).items()
    return {
        number: track for number, track in tracks if not (track.api == "host" and track.on_host)
    }
