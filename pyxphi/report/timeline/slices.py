"""A rank's regions, MPI calls and device work as one stream of labelled slices on lanes."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from pyxphi.analysis.device_work import device_intervals, device_tracks, site_names
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.mpi.messages import function_names, mpi_calls
from pyxphi.analysis.offloads import TIMING_WORDS
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import MPI_CALLS, Action
from pyxphi.log.tables.offload import DEVICE_WORK, Activity, Timing
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS, KINDS, NO_PATH
from pyxphi.report.slice_columns import mapped, region_threads_of_mpi_threads
from pyxphi.report.timeline.legend import Legend

STRIP = -1  # the level of MPI calls and of copies
NO_GROUP = -1
SLICE_FIELDS = [("start_ns", "i8"), ("end_ns", "i8"), ("label", "i4"), ("lane", "i4")]

_SHORT_NAME = 12
_DIRECTIONS = {Activity.TO_DEVICE: "copy to device", Activity.FROM_DEVICE: "copy from device"}


class Label(NamedTuple):
    name: str
    remark: str
    level: int  # a region's depth, 0 for a kernel, or STRIP
    group: int
    parent_group: int = NO_GROUP  # whose own time it is taken from
    is_leaf: bool = True


class LaneName(NamedTuple):
    kind: Literal["rank", "thread", "device"]  # "rank" is the thread that started the recording
    name: str
    short_name: str  # for the axis


class Labels:
    """Numbers the labels of all ranks."""

    def __init__(self, legend: Legend) -> None:
        self.legend = legend
        self.all: list[Label] = []
        self._numbers: dict[Label, int] = {}

    def number(self, label: Label) -> int:
        if label not in self._numbers:
            self._numbers[label] = len(self.all)
            self.all.append(label)
        return self._numbers[label]


def row_count(rank: AlignedRank) -> int:
    """No fewer than the rank has slices."""
    tables = (EVENTS.name, MPI_CALLS.name, DEVICE_WORK.name)
    return sum(rank.log.length(table) for table in tables if rank.log.has(table))


class RankSlices:
    """Threads past `most_threads` share a lane, as do the queues of one device."""

    def __init__(self, rank: AlignedRank, labels: Labels, most_threads: int) -> None:
        self.rank, self._labels, self._legend = rank, labels, labels.legend
        others = [thread.name for thread in rank.log.threads[1:]]
        if len(others) > most_threads:
            others[most_threads - 1 :] = [f"{len(others) - most_threads + 1:,} other threads"]
        self.lanes = [LaneName("rank", f"rank {rank.number}", f"rank {rank.number}")]
        self.lanes += [LaneName("thread", name, name) for name in others]
        self._last_thread_lane = len(others)
        self._track_lanes: dict[int, int] = {}
        device_lanes: dict[str, int] = {}
        for number, track in device_tracks(rank).items():
            if track.device == "host":  # it would only repeat the rank's own lane
                continue
            if track.device_key not in device_lanes:
                numbered = f"device {len(device_lanes) + 1}" if device_lanes else "device"
                short_name = track.device if len(track.device) <= _SHORT_NAME else numbered
                device_lanes[track.device_key] = len(self.lanes)
                self.lanes.append(LaneName("device", track.device, short_name))
            self._track_lanes[number] = device_lanes[track.device_key]

    def batches(self, span_ns: tuple[int, int]) -> Iterator[Rows]:
        """The slices that touch the span, whole, in no set order."""
        for source in (self._regions(), self._mpi_calls(), self._device_work()):
            for rows, label, lane in source:
                slices = np.empty(len(rows), SLICE_FIELDS)
                slices["start_ns"], slices["end_ns"] = rows["start_ns"], rows["end_ns"]
                slices["label"], slices["lane"] = label, lane
                touches = (rows["end_ns"] >= span_ns[0]) & (rows["start_ns"] <= span_ns[1])
                yield slices if touches.all() else slices[touches]

    def _regions(self) -> Iterator[tuple[Rows, Rows, Rows]]:
        paths, group_of = self.rank.log.paths, self._legend.group_of
        parents = set(paths.parent.tolist())

        def label(path: int, is_open: int) -> Label:
            name, parent = paths.name[path], paths.parent[path]
            remark = "offload" if paths.offload[path] else KINDS[paths.kind[path]]
            return Label(
                name,
                remark + ", still open when the log ended" * is_open,
                int(paths.depth[path]),
                group_of(name),
                NO_GROUP if parent == NO_PATH else group_of(paths.name[parent]),
                path not in parents,
            )

        for rows in self.rank.events():
            labels = self._numbered(label, rows["path"], rows["flags"] & EVENT_OPEN > 0)
            yield rows, labels, np.minimum(rows["thread"], self._last_thread_lane)

    def _mpi_calls(self) -> Iterator[tuple[Rows, Rows, Rows]]:
        names, threads = function_names(self.rank), region_threads_of_mpi_threads(self.rank)

        def label(function: int, is_polling: int) -> Label:
            remark = "a run of polls that found nothing" if is_polling else ""
            return Label(names[function], remark, STRIP, self._legend.mpi)

        def lane(thread: int) -> int:
            """The calls of a thread that opened no region go under the rank's own lane."""
            return min(threads.get(thread, 0), self._last_thread_lane)

        for rows in mpi_calls(self.rank):
            labels = self._numbered(label, rows["function"], rows["action"] == Action.POLL)
            yield rows, labels, mapped(lane, rows["thread"])

    def _device_work(self) -> Iterator[tuple[Rows, Rows, Rows]]:
        if not self._track_lanes:
            return
        sites, paths = site_names(self.rank), self.rank.log.paths
        tracks = np.array(sorted(self._track_lanes))
        lanes = np.array([self._track_lanes[track] for track in tracks])

        def label(path: int, activity: int, timing: int, site: int) -> Label:
            name = sites.get(site, "OpenMP") if site else paths.name[path]
            timed = f"timing: {TIMING_WORDS[Timing(timing)]}"
            if activity == Activity.KERNEL:
                return Label(name, f"kernel, {timed}", 0, self._legend.group_of(name))
            direction = _DIRECTIONS.get(Activity(activity), "copy")
            return Label(name, f"{direction}, {timed}", STRIP, self._legend.copy)

        for rows in device_intervals(self.rank):
            rows = rows[np.isin(rows["track"], tracks)]
            columns = (rows[name] for name in ("path", "activity", "timing", "site"))
            yield rows, self._numbered(label, *columns), lanes[tracks.searchsorted(rows["track"])]

    def _numbered(self, label: Callable[..., Label], *columns: Rows) -> Rows:
        return mapped(lambda *row: self._labels.number(label(*row)), *columns)
