"""Reads a journal as it stands: closed, killed or still being written."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pyxphi.log import journal_lanes
from pyxphi.log.contents import CallPaths, RankLog, Rows, Thread, reading
from pyxphi.log.hdf5_reader import Hdf5Log
from pyxphi.log.journal_format import HEARTBEAT
from pyxphi.log.journal_notes import LOST_NAME, LOST_PATH, JournalNotes
from pyxphi.log.journal_rows import JournalRows, read_at
from pyxphi.log.liveness import ring_folder_of
from pyxphi.log.tables.clock import CLOCK_CALIBRATION
from pyxphi.log.tables.processes import PROBLEM_NOTES
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS

# Lanes hand their rows to the ring in batches, so the latest end is among this many last rows.
_LAST_ROWS = 4096
_CUT_SHORT = (
    "a journal's files were cut short, or copied while the job ran; what they lack is left out"
)


class JournalLog(RankLog):
    """A snapshot: rows that arrive later are left out. Open regions follow the finished ones."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.opened_s = time.time()
        with reading(path):
            notes = JournalNotes(path)
            self.schemas = notes.schemas
            self.places = notes.places
            self.ring_folder = ring_folder_of(path)
            self.rows = JournalRows(path, self.ring_folder, list(self.places.values()))
            self.has_rings = self.rows.rings_path.exists()
            self._header = notes.header
            self._lengths: dict[str, int] = {}
            self._dropped: dict[str, int] = {}
            self._newest_events = np.empty(0, EVENTS.fields)  # those that the ring lacks
            self.heartbeat_ns = 0
            last_known_ns = self._take_snapshot()
            # Read again, since rows in the snapshot may be on paths that were named meanwhile.
            later_notes = JournalNotes(path)
            self.description = later_notes.description
            self._describe_ending(notes.is_closed, last_known_ns)
            lacks_names = self._name_lost_paths(self._events_in_doubt(later_notes))
            is_within_reach = self.has_rings or self.ring_folder == path
            if lacks_names or any(
                place.lost or (is_within_reach and self.rows.lacks_ring(place))
                for place in self.places.values()
            ):
                self.description.append_note(PROBLEM_NOTES, {"text": _CUT_SHORT})

    @cached_property
    def paths(self) -> CallPaths:
        return CallPaths(self.description.paths)

    @property
    def threads(self) -> Sequence[Thread]:
        return self.description.threads

    def attrs(self, name: str = "/") -> Mapping[str, Any]:
        return self.description.attributes.get(name.strip("/"), {})

    def notes(self, name: str) -> list[dict[str, Any]]:
        return self.description.notes.get(name, [])

    def length(self, name: str) -> int:
        return self._lengths.get(name, 0) + (len(self._newest_events) if name == EVENTS.name else 0)

    def stored_chunks(self, name: str) -> int:
        """Returns how many of a table's first chunks are whole within the snapshot."""
        place = self.places[name]
        rows = min(place.rows_in_chunks, self._lengths[name])
        return (min(rows, place.lost.start) if place.lost else rows) // place.chunk_rows

    def _read(self, name: str, start: int, stop: int) -> Rows:
        stored = self._lengths.get(name, 0)
        pieces = [self._stored_rows(name, start, min(stop, stored))] if start < stored else []
        if stop > stored:
            pieces.append(self._newest_events[max(start - stored, 0) : stop - stored].copy())
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _stored_rows(self, name: str, start: int, stop: int) -> Rows:
        with reading(self.path):
            try:
                return self.rows.read(self.places[name], start, stop)
            except FileNotFoundError:
                # The run has finished meanwhile, and its rows kept their numbers.
                return Hdf5Log(self.path.with_suffix(".h5")).read(name, start, stop)

    def _take_snapshot(self) -> int:
        """Cuts the journal at the latest moment that a first look shows, and returns that.

        A second look then finds all that had happened by that moment, however busy the program is.
        """
        events = self.places.get(EVENTS.name)
        first_slots = self._read_slots()
        if self.has_rings:
            raw = read_at(self.rows.rings_path, 0, HEARTBEAT.size)
            (self.heartbeat_ns,) = HEARTBEAT.unpack(raw.ljust(HEARTBEAT.size, b"\0"))
        self._count_rows([EVENTS.name] if events else [])
        slots = self._read_slots()
        later_head = self.rows.header(events).head if events else 0
        # After the events, so that the other tables reach at least as far in time.
        self._count_rows([name for name in self.places if name != EVENTS.name])
        if self._header["ticks_are_cycles"] and self.has(CLOCK_CALIBRATION.name):
            self.rows.calibration = self.read(CLOCK_CALIBRATION.name).tobytes()
        if events is None:
            return self.heartbeat_ns
        length = self._lengths[EVENTS.name]
        last = self.read(EVENTS.name, max(length - _LAST_ROWS, 0))
        seen = np.concatenate([last, self._in_nanoseconds(journal_lanes.all_rows(first_slots))])
        moment_ns = int(seen["end_ns"].max(initial=self.heartbeat_ns))

        head = length + len(events.lost)
        unmoved = self._in_nanoseconds(journal_lanes.rows_outside_ring(slots, head, later_head))
        moved = self._stored_rows(EVENTS.name, length, length + max(later_head - head, 0))
        newest = np.concatenate([moved[~np.isin(moved["thread"], unmoved["thread"])], unmoved])
        open_rows = self._in_nanoseconds(np.concatenate([last[:0], *(it.open for it in slots)]))
        in_slots = self._in_nanoseconds(np.concatenate([last[:0], *(it.rows for it in slots)]))
        finished = np.concatenate([last, newest, in_slots[in_slots["path"] != 0]])
        self._newest_events = np.concatenate(
            [
                newest[newest["end_ns"] <= moment_ns],
                journal_lanes.open_at(moment_ns, open_rows, finished),
            ]
        )
        return moment_ns

    def _read_slots(self) -> list[journal_lanes.Slot]:
        if not self.has_rings:
            return []
        with self.rows.rings_path.open("rb", buffering=0) as rings:
            return journal_lanes.read_slots(rings.fileno(), self._header)

    def _in_nanoseconds(self, events: Rows) -> Rows:
        return self.rows.in_nanoseconds(EVENTS, events.tobytes()) if len(events) else events

    def _count_rows(self, names: list[str]) -> None:
        for name in names:
            self._lengths[name], self._dropped[name] = self.rows.count(self.places[name])

    def _describe_ending(self, is_closed: bool, last_known_ns: int) -> None:
        describe = self.description.describe
        for name, dropped in self._dropped.items():
            describe(name, dropped_rows=dropped)
        end_ns = self.attrs().get("end_ns") or max(last_known_ns, self.attrs().get("begin_ns", 0))
        events = self._newest_events
        is_open = events["flags"] & EVENT_OPEN != 0
        # A worker may have gone on past the rank's end.
        events["end_ns"][is_open] = np.maximum(events["end_ns"][is_open], end_ns)
        describe(
            "/",
            format_version=self._header["format_version"],
            begin_ns=min(self.attrs().get("begin_ns", end_ns), end_ns),
            end_ns=end_ns,
            complete=is_closed and self.has_rings,
        )
        if not self.has_rings and self.ring_folder != self.path:
            describe("/", unreachable_ring_folder=str(self.ring_folder))

    def _events_in_doubt(self, notes: JournalNotes) -> Iterator[Rows]:
        """Yields the events that may have been kept although their notes were not."""
        if notes.may_lack_some:
            yield from self.batches(EVENTS.name)
        elif not notes.is_closed and (length := self.length(EVENTS.name)):
            # Copying the rings takes time, and their notes are copied before their rows.
            yield self.read(EVENTS.name, max(length - self.places[EVENTS.name].chunk_rows, 0))

    def _name_lost_paths(self, batches: Iterator[Rows]) -> bool:
        """Names the paths and threads that no note does. Returns whether there are any."""
        paths, threads = self.description.paths, self.description.threads
        known = len(paths), len(threads)
        for events in batches:
            paths += [LOST_PATH] * (int(events["path"].max()) + 1 - len(paths))
            threads += [Thread(LOST_NAME, 0, False)] * (
                int(events["thread"].max()) + 1 - len(threads)
            )
        return known != (len(paths), len(threads))
