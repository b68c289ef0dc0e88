"""Hand-made logs that have device work."""

from pyxphi.log.tables.offload import DEVICE_WORK, TRACKS, Activity, Missing, Timing
from tests.support.synthetic import events_and_paths, ns, write_rank

KERNEL, TO_DEVICE, FROM_DEVICE = Activity.KERNEL, Activity.TO_DEVICE, Activity.FROM_DEVICE
GPU = {"api": "cuda", "name": "gpu", "identity": "GPU-0", "on_host": False}


def write_rank_with_devices(folder, rank=0, *, regions, work, devices=(GPU,), **options):
    """As `write_rank`, with a track for each of `devices` (dictionaries like GPU).

    `work` holds `(activity, launch_s, start_s, end_s[, {bytes, track, timing, missing}])`. Each
    belongs to the innermost region at `launch_s` that has `{"offload": True}`.
    """
    events, paths = events_and_paths(regions)
    offloads = events[[paths[path].offload for path in events["path"]]]
    rows = []
    for activity, launch_s, start_s, end_s, *more in work:
        more = {"bytes": 0, "track": 0, "missing": Missing.NOTHING, **dict(*more)}
        timing = more.get("timing", Timing.NONE if more["missing"] else Timing.DEVICE)
        around = (offloads["start_ns"] <= ns(launch_s)) & (ns(launch_s) < offloads["end_ns"])
        times = (ns(launch_s), ns(start_s), ns(end_s), 0)
        place = (offloads["path"][around][0], 0, more["track"])
        rows.append((*times, more["bytes"], *place, activity, timing, more["missing"]))
    tracks = [
        {"track": track, "name": f"stream {track}", "device": device}
        for track, device in enumerate(devices)
    ]
    options["tables"] = {DEVICE_WORK: rows, **options.get("tables", {})}
    options["notes"] = {TRACKS: tracks, **options.get("notes", {})}
    return write_rank(folder, rank, events=events, paths=paths, **options)
