"""TALP's device tree: how well the accelerators were kept busy."""

from collections import defaultdict
from typing import Any

import numpy as np

from pyxphi.analysis.device_work import (
    DeviceTrack,
    device_intervals,
    device_tracks,
    intervals_are_whole,
)
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.pop.hybrid import ratio
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import Window
from pyxphi.errors import UnavailableError
from pyxphi.log.offload_tables import Activity

_Device = tuple[str, str]  # node, and the device's key there


def device_tree(logs: RunLogs, window: Window) -> dict[str, Any] | None:
    """None if no device was used. Ranks that share a device are merged."""
    within = Spans.covering(window.starts_ns, window.ends_ns)
    kernels: dict[_Device, list[Spans]] = defaultdict(list)
    copies: dict[_Device, list[Spans]] = defaultdict(list)
    labels: dict[_Device, DeviceTrack] = {}
    for rank in logs.ranks:
        tracks = _real_tracks(rank)
        if tracks and not intervals_are_whole(rank):
            raise UnavailableError(
                f"some kernels of rank {rank.number} were not timed",
                "the offloads section says why",
            )
        for rows in device_intervals(rank) if tracks else ():
            for number in tracks.keys() & set(np.unique(rows["track"]).tolist()):
                device = (rank.node, tracks[number].device_key)
                labels[device] = tracks[number]
                own = rows[rows["track"] == number]
                is_kernel = own["activity"] == Activity.KERNEL
                for pieces, chosen in ((kernels, own[is_kernel]), (copies, own[~is_kernel])):
                    pieces[device].append(
                        Spans.covering(chosen["start_ns"], chosen["end_ns"]) & within
                    )
    devices = sorted(labels)
    kernel_ns = np.array([Spans.union(*kernels[device]).length_ns for device in devices])
    busy_ns = np.array([Spans.union(*kernels[each], *copies[each]).length_ns for each in devices])
    if not busy_ns.any():
        return None
    return {
        "parallel_efficiency": ratio(kernel_ns.mean(), within.length_ns),
        "load_balance": ratio(kernel_ns.mean(), kernel_ns.max()),
        "communication_efficiency": ratio(kernel_ns.max(), busy_ns.max()),
        "orchestration_efficiency": ratio(busy_ns.max(), within.length_ns),
        "devices": [
            {
                "node": device[0],
                "device": labels[device].device,
                "on_host": labels[device].on_host,
                "kernel_s": kernel / 1e9,
                "exposed_transfer_s": (busy - kernel) / 1e9,
            }
            for device, kernel, busy in zip(
                devices, kernel_ns.tolist(), busy_ns.tolist(), strict=True
            )
        ],
    }


def _real_tracks(rank: AlignedRank) -> dict[int, DeviceTrack]:
    """An offload that the calling thread runs itself has no device."""
    tracks = device_tracks(rank).items()
    return {
        number: track for number, track in tracks if not (track.api == "host" and track.on_host)
    }
