"""The hardware that a run used and that its energy totals leave out."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pyxphi.analysis.device_work import (
    WORK_TABLES,
    DeviceTrack,
    device_tracks,
    record_count,
    work_batches,
)
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.notes import Code, Note, distinct, note
from pyxphi.analysis.power.series import Sensor
from pyxphi.log.tables.power import INCLUDES_ACCELERATORS, INTEL_INTEGRATED_GPU, STANDS_FOR_HOST

_SOME_CUDA_GPU = DeviceTrack("", "an NVIDIA GPU", "GPU-unknown", "cuda", on_host=False)


def lacks_of(
    logs: RunLogs, sensors: Sequence[Sensor], devices: Iterable[list[DeviceTrack]] | None = None
) -> Iterator[tuple[Note, str]]:
    """Yields a note for each kind of hardware that the totals lack, with the scope it is in.

    `devices` are each rank's accelerators; by default, those that its tables show work on.
    """
    counted = [each for each in sensors if each.counted]
    for scope in ("host", "accelerator"):
        own = (each.description for each in sensors if each.is_lacking)
        if names := distinct(each.name for each in own if each.scope == scope):
            yield note(Code.LACKING_SENSORS, sensors=names), scope
    if counted and not any(is_host(each) for each in sensors if each.counted or each.is_lacking):
        yield note(Code.NO_HOST_SENSOR), "host"
    if sockets := {each.node: each.unread_sockets for each in counted if each.unread_sockets}:
        yield note(Code.UNREAD_SOCKETS, count=sum(sockets.values()), nodes=sorted(sockets)), "host"
    if unread := [name for rank in logs.ranks for name in rank.log.attrs().get("power_unread", ())]:
        yield note(Code.UNREAD_ACCELERATORS, sensors=distinct(unread)), "accelerator"
    elif counted and (unmetered := list(_unmetered_devices(logs, sensors, devices))):
        nodes, names = map(distinct, zip(*unmetered, strict=True))
        yield note(Code.UNMETERED_DEVICES, devices=names, nodes=nodes), "accelerator"
    if missing_ranks(logs) and any(each.description.device for each in counted):
        yield note(Code.GPU_OF_MISSING_RANK), "accelerator"


def missing_ranks(logs: RunLogs) -> set[int]:
    return set(range(logs.size)) - {rank.number for rank in logs.ranks}


def is_host(sensor: Sensor) -> bool:
    return sensor.description.covers in STANDS_FOR_HOST


def _unmetered_devices(
    logs: RunLogs, sensors: Sequence[Sensor], devices: Iterable[list[DeviceTrack]] | None
) -> Iterator[tuple[str, str]]:
    """Yields the node and the name of each accelerator that had work, and has no sensor."""
    by_node: dict[str, list[Sensor]] = {}
    for sensor in sensors:
        by_node.setdefault(sensor.node, []).append(sensor)
    if devices is None:
        devices = logs.map_reading(*WORK_TABLES)(_used_devices, logs.ranks)
    for rank, used in zip(logs.ranks, devices, strict=True):
        for track in used:
            if not any(_may_measure(each, track) for each in by_node.get(rank.node, ())):
                yield rank.node, track.device


def listed_devices(rank: AlignedRank) -> dict[int, DeviceTrack]:
    """Returns the tracks that may have had work on an accelerator, without reading the work."""
    if not record_count(rank):
        # A program whose kernels are not traced shows its GPU only by starting CUDA.
        return {0: _SOME_CUDA_GPU} if rank.log.attrs().get("power_unread_cuda") else {}
    return {
        number: track
        for number, track in device_tracks(rank).items()
        if not track.on_host and (track.api != "host" or track.identity)
    }


def _used_devices(rank: AlignedRank) -> list[DeviceTrack]:
    """Returns the tracks that had work on an accelerator."""
    unseen = listed_devices(rank)
    if not record_count(rank):
        return list(unseen.values())
    used = []
    for rows in work_batches(rank) if unseen else ():
        used += [unseen.pop(number) for number in np.unique(rows["track"]) if number in unseen]
        if not unseen:
            break
    return used


def _may_measure(sensor: Sensor, track: DeviceTrack) -> bool:
    """Tells whether a sensor answers for a device. Where either has no name, it is taken to."""
    described, identity = sensor.description, (track.identity or "").lower()
    if described.family == "apu":  # whose GPU lies inside every sensor of its socket
        return identity in ("", described.device) or described.covers == "module"
    if not (sensor.counted or sensor.is_lacking):
        return False
    if described.covers in INCLUDES_ACCELERATORS or sensor.terms:
        return True
    if described.covers != "accelerator":
        return identity == INTEL_INTEGRATED_GPU and is_host(sensor)
    if not identity or not described.device or described.family == "user":
        return True
    # CUDA may give a MIG instance's own UUID, which is not that of its board.
    is_instance = described.family == "nvml" and described.shared and identity.startswith("gpu-")
    return is_instance or identity in (described.device.lower(), *described.parts)
