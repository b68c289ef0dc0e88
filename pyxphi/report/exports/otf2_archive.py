"""The run as an OTF2 archive, which Vampir, ViTE and Pipit open."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator
from ctypes import CFUNCTYPE, c_char_p, c_int, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from pyxphi.analysis.logs import RunLogs
from pyxphi.errors import InputError
from pyxphi.log.tables.mpi import predefined_name
from pyxphi.report.exports.otf2_mpi import COLLECTIVES, buffer_sizes
from pyxphi.report.exports.power import PowerTrack, power_tracks
from pyxphi.report.exports.sorting import NS_PER_S, MessageEnd, Slice, Trace, sorted_trace
from pyxphi.report.slices import Lane
from pyxphi.version import VERSION

try:
    import _otf2
    import otf2
except ImportError as error:
    raise InputError(
        f"the OTF2 export needs the otf2 package ({error}); install it with `pip install otf2`"
    ) from None

# OTF2 clears a whole chunk of events and one of definitions for each location, so they are small.
_CHUNK_BYTES, _LARGEST_CHUNK_BYTES = 256 << 10, 16 << 20
_ErrorCallback = CFUNCTYPE(c_int, c_void_p, c_char_p, c_uint64, c_char_p, c_int)
_ROLES = {
    "copy": otf2.RegionRole.DATA_TRANSFER,
    "transfer": otf2.RegionRole.DATA_TRANSFER,
    "io": otf2.RegionRole.FILE_IO,
}
_NO_ROOT = 2**32 - 1


class _Archive(otf2.writer.Writer):  # type: ignore[misc]
    def __del__(self) -> None:
        """Leaves an unfinished archive open, since closing it after an error fails again."""


def write_otf2(logs: RunLogs, folder: Path) -> list[str]:
    """Writes `folder`/traces.otf2 and its companions. Returns remarks on what the trace lacks."""
    with _new_folder(folder) as partial, sorted_trace(logs) as trace, _caught_errors():
        # A chunk must hold the longest definition: a name, or the group of all ranks.
        names = (len(_text(label.name).encode()) for label in trace.labels)
        longest_bytes = max(10 * logs.size, max(names, default=0))
        archive = _Archive(
            str(partial),
            timer_resolution=NS_PER_S,
            chunk_size_events=_CHUNK_BYTES,
            chunk_size_definitions=min(max(_CHUNK_BYTES, 2 * longest_bytes), _LARGEST_CHUNK_BYTES),
        )
        archive.creator = f"pyxphi {VERSION}"
        archive.description = f"the program begins at {trace.shift_ns} ns"
        _Writer(logs, trace, archive).write()
        archive.close()
    return trace.remarks


@contextlib.contextmanager
def _caught_errors() -> Iterator[None]:
    """Raises the library's first error as an OSError.

    Left alone, it prints each error several times, and reports success if a last write fails.
    """
    codes = []

    def note(_data: int, _file: bytes, _line: int, function: bytes, code: int) -> int:
        codes.append(code)
        # A failed write is passed off as a success, or the library frees its buffer twice.
        return 0 if function == b"otf2_file_posix_write" else code

    register, callback = _otf2.Config.conf.lib.OTF2_Error_RegisterCallback, _ErrorCallback(note)
    register(callback, None)
    try:
        yield
    except _otf2.Error as error:
        codes.append(error.code.value)
    finally:
        register(None, None)
    if errors := [code for code in codes if code > 0]:  # the others are warnings
        raise OSError(0, _otf2.Error_GetDescription(_otf2.ErrorCode(errors[0])))


@contextlib.contextmanager
def _new_folder(folder: Path) -> Iterator[Path]:
    """Gives a folder whose files move to `folder` once they are whole. It replaces nothing."""
    final = folder.resolve()
    partial = final.parent / f".{final.name}.{os.getpid()}.partial"
    try:
        if final.exists() and (not final.is_dir() or any(final.iterdir())):
            raise InputError(f"{folder} is in use; name a new or an empty folder for the archive")
        partial.mkdir(parents=True)
        yield partial
        final.mkdir(exist_ok=True)
        for part in sorted(partial.iterdir()):  # the anchor file comes last
            shutil.move(part, final)
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _text(name: str) -> str:
    """Escapes what a C string in UTF-8 cannot hold."""
    return name.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _close(events: Any) -> None:
    """Writes out a location's events, which the package would keep in memory to the end."""
    events.close()
    events.close = lambda: None  # the archive closes it again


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
        region = functools.cache(self._define_region)
        self._regions = [region(it.name, it.category, it.remark) for it in trace.labels]
        self._is_imported, self._lacking_a_size = logs.ranks[0].is_imported, set[str]()
        self._bytes = define.attribute("bytes", type=otf2.Type.UINT64)
        self._communicator = functools.cache(self._define_communicator)
        locations = {"group_type": otf2.GroupType.COMM_LOCATIONS, "members": self._main_threads}
        define.group("MPI ranks", paradigm=otf2.Paradigm.MPI, **locations)

    def write(self) -> None:
        for lane, items in self._trace.by_lane():
            self._write_lane(lane, items)
        for location in self._main_threads:  # readers expect a file even for one without events
            _close(self._archive.event_writer_from_location(location))
        for track in power_tracks(self._logs, self._trace.shift_ns):
            self._write_power(track)
        if names := ", ".join(sorted(self._lacking_a_size)):
            self._trace.remarks.append(f"a size that the logs do not hold reads 0 in: {names}")

    def _write_lane(self, lane: Lane, items: Iterator[Slice | MessageEnd]) -> None:
        levels: list[tuple[Any, list[Slice]]] = []  # each one's writer and open slices
        for item in items:
            if item.level == len(levels):
                location = self._location(lane, item.level)
                levels.append((self._archive.event_writer_from_location(location), []))
            events, open_slices = levels[item.level]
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
            _close(events)

    def _leave(self, lane: Lane, events: Any, open_slices: list[Slice], until_ns: int) -> None:
        while open_slices and open_slices[-1].end_ns <= until_ns:
            ended = open_slices.pop()
            if self._is_collective(ended):
                self._end_collective(lane.rank, events, ended)
            events.leave(ended.end_ns, self._regions[ended.label])

    def _is_collective(self, item: Slice) -> bool:
        return bool(item.communicator) and self._trace.labels[item.label].name in COLLECTIVES

    def _end_collective(self, rank: int, events: Any, call: Slice) -> None:
        name = self._trace.labels[call.label].name
        operation = getattr(otf2.CollectiveOp, COLLECTIVES[name][1])
        communicator, place_of = self._communicator(call.communicator)
        sent, received = buffer_sizes(call, rank, self._trace, self._is_imported)
        if sent is None or received is None:
            self._lacking_a_size.add(name)
        root = place_of.get(call.root, _NO_ROOT)
        events.mpi_collective_end(
            call.end_ns, operation, communicator, root, sent or 0, received or 0
        )

    def _write_power(self, track: PowerTrack) -> None:
        group = self._define.location_group(
            f"power of {_text(track.node)}", system_tree_parent=self._node(track.node)
        )
        name = _text(track.name)
        metric = self._define.metric(name, unit="W", metric_mode=otf2.MetricMode.ABSOLUTE_NEXT)
        location = self._define.location(name, type=otf2.LocationType.METRIC, group=group)
        events = self._archive.event_writer_from_location(location)
        for time_ns, watts in track.steps():
            events.metric(time_ns, metric, watts)
        _close(events)

    def _location(self, lane: Lane, level: int) -> Any:
        process = self._processes[lane.rank]
        if (lane.kind, lane.number, level) == ("thread", 0, 0):
            return self._main_threads[lane.rank]
        name = _text(f"{lane.name} (overlap {level})" if level else lane.name)
        # `create`, because the package takes two locations of one name for the same.
        if lane.kind != "device":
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

    def _define_region(self, name: str, category: str, remark: str) -> Any:
        role = _ROLES.get(category, otf2.RegionRole.FUNCTION)
        if category == "mpi" and name in COLLECTIVES:
            role = getattr(otf2.RegionRole, COLLECTIVES[name][0])
        return self._define.regions.create(
            _text(name),
            description=f"{category}; {remark}" if remark else category,
            region_role=role,
            paradigm=otf2.Paradigm.MPI if category == "mpi" else otf2.Paradigm.USER,
        )

    def _define_communicator(self, number: int) -> tuple[Any, dict[int, int]]:
        """Defines a communicator, of both sides if it has two, and gives each rank's place."""
        known = self._trace.communicators[number]
        both_sides = known.ranks.tolist() + known.remote_ranks.tolist()
        members = [rank for rank in both_sides if rank >= 0] or list(range(self._logs.size))
        name = predefined_name(known.key, both_sides, self._logs.size) or f"communicator {number}"
        group = self._define.groups.create(
            name,
            group_type=otf2.GroupType.COMM_GROUP,
            paradigm=otf2.Paradigm.MPI,
            members=members,
        )
        places = {rank: place for place, rank in enumerate(members)}
        return self._define.comm(name, group), places
