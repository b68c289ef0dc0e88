"""Reads the newest rows of a running rank's journal, at a cost that does not grow with the run.

A ring keeps a row until it comes round again, also after the row has gone into a chunk. So the
newest rows of every table can be had from the rings file alone.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyxphi.log import journal_lanes
from pyxphi.log.contents import CallPaths, RankLog, Rows, Thread, reading
from pyxphi.log.journal_format import HEARTBEAT, NOTES_FILE, RING_HEADER, RINGS_FILE, RingHeader
from pyxphi.log.journal_notes import NOT_BEGUN, JournalNotes
from pyxphi.log.journal_reader import JournalLog
from pyxphi.log.journal_rows import decode_rows, read_at
from pyxphi.log.liveness import ring_folder_of
from pyxphi.log.tables.clock import CLOCK_CALIBRATION
from pyxphi.log.tables.mpi import MPI_OPEN_CALLS
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS
from pyxphi.log.tables.samples import HITS

_IDENTIFYING_BYTES = 4096  # of the notes: they hold the rank, the job's token and a time in ns
# A writer fills places before it moves the head, so this part of a ring is not trusted.
_RING_MARGIN = 1 / 8
# These are counted first, so that the tables that explain their rows reach at least as far.
_LEADING_TABLES = (MPI_OPEN_CALLS.name, HITS.name)


class ReplacedError(Exception):
    """Another recording has taken the place of the one that was followed."""


class JournalTail(RankLog):
    """A journal as it was at the last `advanced`. Its events lack those that are still in lanes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            self._notes = JournalNotes(path)
            ring_folder = ring_folder_of(path)
        self.schemas = self._notes.schemas
        self.heartbeat_ns = 0  # it stays 0 where the rings are out of reach
        self._rings_path, self._notes_path = ring_folder / RINGS_FILE, path / NOTES_FILE
        self._first_notes = b""
        self._rings_fd: int | None = None
        self._headers: dict[str, RingHeader] = {}
        self._row_bytes: dict[str, int] = {}
        self._lane_events = np.empty(0, EVENTS.fields)
        self._first_point = b""
        self._calibration: bytes | None = None
        self._paths = CallPaths(self._notes.description.paths)
        self._root: dict[str, Any] = {}

    @contextlib.contextmanager
    def advanced(self) -> Iterator[None]:
        """Moves on to the present. Within the block, the newest rows are quick to read."""
        with reading(self.path), contextlib.ExitStack() as stack:
            first_notes = read_at(self._notes_path, 0, _IDENTIFYING_BYTES)
            if not first_notes.startswith(self._first_notes):
                raise ReplacedError
            self._first_notes = first_notes.rstrip(b"\0")
            try:
                self._rings_fd = os.open(self._rings_path, os.O_RDONLY)
            except FileNotFoundError:
                if self._rings_path.parent == self.path:
                    raise
                self._notes.read_more()
                self._describe(0, unreachable_ring_folder=str(self._rings_path.parent))
            else:
                stack.callback(self._close_rings, self._rings_fd)
                self._look(self._rings_fd)
            yield

    @property
    def paths(self) -> CallPaths:
        if self._paths.rows is not self._notes.description.paths:
            self._paths = CallPaths(self._notes.description.paths)
        return self._paths

    @property
    def threads(self) -> Sequence[Thread]:
        return self._notes.description.threads

    @property
    def is_closed(self) -> bool:
        return self._notes.is_closed

    def attrs(self, name: str = "/") -> Mapping[str, Any]:
        return self._root if name == "/" else self._notes.description.attributes.get(name, {})

    def notes(self, name: str) -> list[dict[str, Any]]:
        return self._notes.description.notes.get(name, [])

    def length(self, name: str) -> int:
        return self._headers[name].head if name in self._headers else 0

    def dropped_rows(self, name: str) -> int:
        return self._headers[name].dropped if name in self._headers else 0

    def first_in_ring(self, name: str) -> int:
        """Returns the number of a table's oldest row that is quick to read."""
        return self._first_intact(name, self._headers[name]) if name in self._headers else 0

    def lane_events(self, end_ns: int) -> Rows:
        """Returns the regions that the table of events lacks, with the open ones ending then."""
        events = self._lane_events.copy()
        is_open = events["flags"] & EVENT_OPEN != 0
        events["end_ns"][is_open] = np.maximum(events["start_ns"][is_open], end_ns)
        return events

    def _read(self, name: str, start: int, stop: int) -> Rows:
        if raw_rows := self._from_ring(name, start, stop):
            return decode_rows(self.schemas[name], raw_rows, self._calibration)
        return JournalLog(self.path).read(name, start, stop)

    def _look(self, fd: int) -> None:
        (self.heartbeat_ns,) = HEARTBEAT.unpack(os.pread(fd, HEARTBEAT.size, 0))
        self._read_new_notes(fd)
        places, slots = self._notes.places, []
        for name in sorted(places, key=lambda name: name not in _LEADING_TABLES):
            self._headers[name] = _ring_header(fd, places[name].offset)
            if name == EVENTS.name:
                slots = journal_lanes.read_slots(fd, self._notes.header)
        self._read_new_notes(fd)  # the rows may be on paths that were named meanwhile
        if self._notes.header["ticks_are_cycles"]:
            self._calibrate()
        self._lane_events = self._events_in(slots)
        last_known_ns = int(self._lane_events["end_ns"].max(initial=self.heartbeat_ns))
        self._describe(last_known_ns, complete=self.is_closed)

    def _events_in(self, slots: list[journal_lanes.Slot]) -> Rows:
        head = self.length(EVENTS.name)
        finished = journal_lanes.rows_outside_ring(slots, head, head)
        raw_rows = b"".join([finished.tobytes(), *(slot.open.tobytes() for slot in slots)])
        events = decode_rows(EVENTS, raw_rows, self._calibration)
        events["flags"][len(finished) :] |= EVENT_OPEN
        return events

    def _read_new_notes(self, fd: int) -> None:
        offset, capacity = self._notes.header.get("notes_ring", (0, 0))
        if not capacity or _ring_header(fd, offset).head != self._notes.read_bytes:
            self._notes.read_more()

    def _calibrate(self) -> None:
        """Takes the line through the first point that was seen and the newest."""
        name = CLOCK_CALIBRATION.name
        first, stop = self.first_in_ring(name), self.length(name)
        if stop < 2:  # A rank takes two points before it describes itself.
            has_begun = bool(self._notes.description.attributes)
            raise ValueError("the cycle counter has no calibration" if has_begun else NOT_BEGUN)
        self._first_point = self._first_point or self._from_ring(name, first, first + 1)
        self._calibration = self._first_point + self._from_ring(name, stop - 1, stop)

    def _describe(self, last_known_ns: int, **attributes: Any) -> None:
        root = self._notes.description.attributes.get("", {})
        end_ns = root.get("end_ns") or max(last_known_ns, root.get("begin_ns", 0))
        begin_ns = min(root.get("begin_ns", end_ns), end_ns)
        self._root = {**root, "begin_ns": begin_ns, "end_ns": end_ns, **attributes}

    def _from_ring(self, name: str, start: int, stop: int) -> bytes:
        """Returns some rows as they are stored, or nothing if the ring no longer has them all."""
        if (fd := self._rings_fd) is None or start < self.first_in_ring(name):
            return b""
        place = self._notes.places[name]
        if name not in self._row_bytes:
            self._row_bytes[name] = place.table.row_struct.size
        row_bytes, rows_offset = self._row_bytes[name], place.offset + RING_HEADER.size
        slot = start % place.capacity
        count = min(stop - start, place.capacity - slot)
        raw_rows = os.pread(fd, count * row_bytes, rows_offset + slot * row_bytes)
        if count < stop - start:
            raw_rows += os.pread(fd, (stop - start - count) * row_bytes, rows_offset)
        is_intact = start >= self._first_intact(name, _ring_header(fd, place.offset))
        return raw_rows if is_intact and len(raw_rows) == (stop - start) * row_bytes else b""

    def _first_intact(self, name: str, header: RingHeader) -> int:
        trusted_rows = int(self._notes.places[name].capacity * (1 - _RING_MARGIN))
        return max(min(header.head - trusted_rows, header.tail), 0)

    def _close_rings(self, fd: int) -> None:
        self._rings_fd = None
        os.close(fd)


def _ring_header(rings_fd: int, offset: int) -> RingHeader:
    return RingHeader._make(RING_HEADER.unpack(os.pread(rings_fd, RING_HEADER.size, offset)))
