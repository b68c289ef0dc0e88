"""The run as an OTF2 archive, which Vampir, ViTE and Pipit open."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pyxphi.analysis.logs import RunLogs
from pyxphi.errors import InputError, PyxphiError
from pyxphi.report.trace_lanes import NS_PER_S, Lane, MessageEnd, Slice, Trace, sorted_trace
from pyxphi.report.trace_power import PowerTrack, power_tracks
from pyxphi.version import VERSION

try:
    import _otf2
    import otf2
except ImportError as error:
    raise InputError(
        f"the OTF2 export needs the otf2 package ({error}); install it with `pip install otf2`"
    ) from None

_CHUNK_BYTES = 1 << 20
_END_OF_FILE = b"\x02\x01"  # the anchor file has one more byte after it
_ROLES = {
    "copy": otf2.RegionRole.DATA_TRANSFER,
    "transfer": otf2.RegionRole.DATA_TRANSFER,
    "io": otf2.RegionRole.FILE_IO,
}
_COLLECTIVES_BY_ROLE = {
    "BARRIER": "Barrier",
    "COLL_ONE2ALL": "Bcast Scatter Scatterv",
    "COLL_ALL2ONE": "Reduce Gather Gatherv",
    "COLL_ALL2ALL": "Allreduce Allgather Allgatherv Alltoall Alltoallv Alltoallw Reduce_scatter "
    "Reduce_scatter_block",
    "COLL_OTHER": "Scan Exscan",
}
# By function: its region's role, and its operation.
_COLLECTIVES = {
    f"MPI_{name}{form}": (getattr(otf2.RegionRole, role), getattr(otf2.CollectiveOp, name.upper()))
    for role, names in _COLLECTIVES_BY_ROLE.items()
    for name in names.split()
    for form in ("", "_c")
}
_NO_ROOT = 2**32 - 1


def write_otf2(logs: RunLogs, folder: Path) -> list[str]:
    """Writes `folder`/traces.otf2 and its companions. Returns remarks on what the trace lacks."""
    options = {"timer_resolution": NS_PER_S, "chunk_size_events": _CHUNK_BYTES}
    try:
        with (
            _new_folder(folder) as partial,
            sorted_trace(logs) as trace,
            otf2.writer.open(str(partial), **options) as archive,
        ):
            archive.creator = f"pyxphi {VERSION}"
            archive.description = f"the program begins at {trace.shift_ns} ns"
            _Writer(logs, trace, archive).write()
    except (otf2.error.Error, _otf2.Error) as error:
        raise PyxphiError(f"OTF2 could not write {folder}: {error}") from None
    return trace.remarks


@contextlib.contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """The archive appears only when it is whole, and never replaces anything."""
    final = folder.resolve()
    partial = final.parent / f".{final.name}.{os.getpid()}.partial"
    try:
        if final.exists() and (not final.is_dir() or any(final.iterdir())):
            raise InputError(f"{folder} is in use; name a new or an empty folder for the archive")
        partial.mkdir(parents=True)
        yield partial
        if not all(map(_is_whole, filter(Path.is_file, partial.rglob("*")))):
            raise InputError(f"cannot write {folder}: its files were cut short; is the disk full?")
        final.mkdir(exist_ok=True)
        for part in sorted(partial.iterdir()):  # the anchor file comes last
            shutil.move(part, final)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_whole(path: Path) -> bool:
    """OTF2 reports success when its last write to a file fails."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_END_OF_FILE) - 1, 0))
        return _END_OF_FILE in file.read()


def _text(name: str) -> str:
    """OTF2's strings are C's."""
    return name.replace("\0", "\\0").encode(errors="backslashreplace").decode()


class _Writer:
    def __init__(self, logs: RunLogs, trace: Trace, archive: Any) -> None:
        self._logs, self._trace, self._archive = logs, trace, archive
        self._define = define = archive.definitions
        self._machine = define.system_tree_node("machine", class_name="machine")
        known = {rank.number: rank for rank in logs.ranks}
        self._processes, self._main_threads = [], []
        for number in range(logs.size):  # a rank whose log is lost keeps its place
            node = self._node(known[number].node if number in known else "unknown")
            process = define.location_group(f"MPI Rank {number}", system_tree_parent=node)
            self._processes.append(process)
            self._main_threads.append(define.location("Master thread", group=process))
        self._unwritten = set(range(logs.size))
        self._regions = [self._region(*label) for label in trace.labels]
        self._bytes = define.attribute("bytes", type=otf2.Type.UINT64)
        self._communicator = functools.cache(self._define_communicator)
        locations = {"group_type": otf2.GroupType.COMM_LOCATIONS, "members": self._main_threads}
        define.group("MPI ranks", paradigm=otf2.Paradigm.MPI, **locations)

    def write(self) -> None:
        for lane, items in self._trace.by_lane():
            with contextlib.ExitStack() as writers:
                self._write_lane(lane, items, writers)
        for rank in self._unwritten:  # readers expect a file for every location
            with self._events_of(self._main_threads[rank]):
                pass
        for track in power_tracks(self._logs, self._trace.shift_ns):
            self._write_power(track)

    def _write_lane(
        self, lane: Lane, items: Iterator[Slice | MessageEnd], writers: contextlib.ExitStack
    ) -> None:
        levels: list[tuple[Any, list[Slice]]] = []  # each one's writer and open slices
        for item in items:
            level = item.level if isinstance(item, Slice) else 0
            if level == len(levels):
                location = self._location(lane, level)
                levels.append((writers.enter_context(self._events_of(location)), []))
            events, open_slices = levels[level]
            if isinstance(item, Slice):
                self._leave(lane, events, open_slices, item.start_ns)
                attributes = {self._bytes: item.bytes} if item.bytes else None
                events.enter(item.start_ns, self._regions[item.label], attributes)
                if self._is_collective(item):
                    events.mpi_collective_begin(item.start_ns)
                open_slices.append(item)
            else:
                self._leave(lane, events, open_slices, item.time_ns - 1)
                communicator, place_of = self._communicator(item.communicator)
                write = events.mpi_send if item.is_send else events.mpi_recv
                write(item.time_ns, place_of[item.peer], communicator, item.tag, item.bytes)
        for events, open_slices in levels:
            self._leave(lane, events, open_slices, 1 << 63)

    def _leave(self, lane: Lane, events: Any, open_slices: list[Slice], until_ns: int) -> None:
        while open_slices and open_slices[-1].end_ns <= until_ns:
            ended = open_slices.pop()
            if self._is_collective(ended):
                self._end_collective(lane.rank, events, ended)
            events.leave(ended.end_ns, self._regions[ended.label])

    def _is_collective(self, item: Slice) -> bool:
        return bool(item.communicator) and self._trace.labels[item.label].name in _COLLECTIVES

    def _end_collective(self, rank: int, events: Any, call: Slice) -> None:
        role, operation = _COLLECTIVES[self._trace.labels[call.label].name]
        communicator, place_of = self._communicator(call.communicator)
        only_receives = role == otf2.RegionRole.COLL_ONE2ALL and call.root != rank
        sizes = (0, call.bytes) if only_receives else (call.bytes, 0)
        root = place_of.get(call.root, _NO_ROOT)
        events.mpi_collective_end(call.end_ns, operation, communicator, root, *sizes)

    def _write_power(self, track: PowerTrack) -> None:
        group = self._define.location_group(
            f"power of {_text(track.node)}", system_tree_parent=self._node(track.node)
        )
        name = _text(track.name)
        metric = self._define.metric(name, unit="W", metric_mode=otf2.MetricMode.ABSOLUTE_NEXT)
        location = self._define.location(name, type=otf2.LocationType.METRIC, group=group)
        with self._events_of(location) as events:
            for time_ns, watts in track.steps():
                events.metric(time_ns, metric, watts)

    @contextlib.contextmanager
    def _events_of(self, location: Any) -> Iterator[Any]:
        """The package keeps every writer's events in memory until its archive closes them all."""
        events = self._archive.event_writer_from_location(location)
        yield events
        events.close()
        events.close = lambda: None

    def _location(self, lane: Lane, level: int) -> Any:
        process = self._processes[lane.rank]
        if (lane.kind, lane.number, level) == ("thread", 0, 0):
            self._unwritten.remove(lane.rank)
            return self._main_threads[lane.rank]
        name = _text(f"{lane.name} (overlap {level})" if level else lane.name)
        # `create`, because the package takes two locations of one name for the same.
        if lane.kind == "thread":
            return self._define.locations.create(name, group=process)
        device = self._define.location_group(
            f"{_text(lane.device)} of rank {lane.rank}",
            location_group_type=otf2.LocationGroupType.ACCELERATOR,
            system_tree_parent=process.system_tree_parent,
            creating_location_group=process,
        )
        return self._define.locations.create(
            name, otf2.LocationType.ACCELERATOR_STREAM, group=device
        )

    def _node(self, name: str) -> Any:
        return self._define.system_tree_node(_text(name), class_name="node", parent=self._machine)

    def _region(self, name: str, category: str, remark: str) -> Any:
        role = _ROLES.get(category, otf2.RegionRole.FUNCTION)
        if category == "mpi" and name in _COLLECTIVES:
            role, _ = _COLLECTIVES[name]
        return self._define.regions.create(
            _text(name),
            description=f"{category}; {remark}" if remark else category,
            region_role=role,
            paradigm=otf2.Paradigm.MPI if category == "mpi" else otf2.Paradigm.USER,
        )

    def _define_communicator(self, number: int) -> tuple[Any, dict[int, int]]:
        """With each world rank's place in it. An intercommunicator has its two sides in one."""
        known = self._trace.communicators[number]
        everyone = list(range(self._logs.size))
        both_sides = np.append(known.ranks, known.remote_ranks)
        members = both_sides[both_sides >= 0].tolist() or everyone
        name = f"communicator {number}"
        group = self._define.groups.create(
            name,
            group_type=otf2.GroupType.COMM_GROUP,
            paradigm=otf2.Paradigm.MPI,
            members=members,
        )
        places = {rank: place for place, rank in enumerate(members)}
        return self._define.comm(name, group), places
