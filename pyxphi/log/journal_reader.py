"""Reads a journal as it stands: closed, killed or still being written."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pyxphi.log.contents import CallPaths, RankLog, Rows, Thread, reading
from pyxphi.log.hdf5_reader import Hdf5Log
from pyxphi.log.journal_format import FRAME, FRAMES_OFFSET, HEARTBEAT
from pyxphi.log.journal_notes import LOST_NAME, LOST_PATH, read_notes, ring_folder_of
from pyxphi.log.journal_rows import JournalRows, read_at
from pyxphi.log.tables.clock import CLOCK_CALIBRATION
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS


class JournalLog(RankLog):
    """A snapshot: rows that arrive later are left out. Open regions follow the finished ones."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.opened_s = time.time()
        with reading(path):
            notes = read_notes(path)
            self.schemas = notes.schemas
            self.places = notes.places
            self.ring_folder = ring_folder_of(path)
            self.rows = JournalRows(path, self.ring_folder, list(self.places.values()))
            self.has_rings = self.ring_folder == path or self.rows.rings_path.exists()
            self._header = notes.header
            self._lengths = {name: place.rows_in_chunks for name, place in self.places.items()}
            self._dropped: dict[str, int] = {}
            self._open_events = np.empty(0, EVENTS.fields)
            self._cut_ns: int | None = None
            self.heartbeat_ns = 0
            if self.has_rings:
                self._take_snapshot()
            # Read again, since rows in the snapshot may be on paths that were named meanwhile.
            later_notes = read_notes(path)
            self.description = later_notes.description
            self._describe_ending(notes.is_closed)
            if not later_notes.had_room and not notes.is_closed:
                self._name_lost_paths()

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
        return self._lengths.get(name, 0) + (len(self._open_events) if name == EVENTS.name else 0)

    def _read(self, name: str, start: int, stop: int) -> Rows:
        stored = self._lengths.get(name, 0)
        pieces = [self._stored_rows(name, start, min(stop, stored))] if start < stored else []
        if stop > stored:
            pieces.append(self._open_events[max(start - stored, 0) : stop - stored].copy())
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _stored_rows(self, name: str, start: int, stop: int) -> Rows:
        with reading(self.path):
            try:
                return self.rows.read(self.places[name], start, stop)
            except FileNotFoundError:
                # The run has finished meanwhile, and its rows kept their numbers.
                return Hdf5Log(self.path.with_suffix(".h5")).read(name, start, stop)

    def _take_snapshot(self) -> None:
        # Events first, so that the other tables reach at least as far in time.
        names = sorted(self.places, key=lambda name: name != EVENTS.name)
        self._count_rows(names[0:1])
        first_area = read_at(self.rows.rings_path, 0, self._header["frames_end"])
        later_head = self.rows.header(self.places[names[0]]).head if names else 0
        self._count_rows(names[1:])
        (self.heartbeat_ns,) = HEARTBEAT.unpack_from(first_area)
        if self._header["ticks_are_cycles"]:
            self.rows.calibration = self.read(CLOCK_CALIBRATION.name).tobytes()
        if EVENTS.name in self.places:
            self._find_open_events(first_area[FRAMES_OFFSET:], later_head)

    def _count_rows(self, names: list[str]) -> None:
        for name in names:
            header = self.rows.header(self.places[name])
            self._lengths[name], self._dropped[name] = header.head, header.dropped

    def _find_open_events(self, frames: bytes, later_head: int) -> None:
        raw_rows = b"".join(
            EVENTS.row_struct.pack(start, start, path, thread, flags)
            for start, path, thread, flags in FRAME.iter_unpack(frames)
            if path
        )
        candidates = self.rows.in_nanoseconds(EVENTS, raw_rows)
        head = self._lengths[EVENTS.name]
        last = self.read(EVENTS.name, max(head - 1, 0))
        if later_head > head and len(last):
            # Still running. Go back to the last row's end, when some later rows were open.
            self._cut_ns = int(last["end_ns"][0])
            later = self._stored_rows(EVENTS.name, head, later_head)
            candidates = np.concatenate([candidates, later])
            candidates = candidates[candidates["start_ns"] < self._cut_ns]
        # A kill can fall between storing a region's row and freeing its frame.
        identity = ["start_ns", "path", "thread"]
        seen = set(last[identity].tolist())
        is_new = []
        for key in candidates[identity].tolist():
            is_new.append(key not in seen)
            seen.add(key)
        candidates = candidates[np.array(is_new, bool)]
        innermost_first = np.lexsort((candidates["path"], candidates["start_ns"]))[::-1]
        self._open_events = candidates[innermost_first]
        self._open_events["flags"] |= EVENT_OPEN

    def _describe_ending(self, is_closed: bool) -> None:
        describe = self.description.describe
        for name, dropped in self._dropped.items():
            describe(name, dropped_rows=dropped)
        known_end_ns = None if self._cut_ns else self.attrs().get("end_ns")
        end_ns = known_end_ns or self._cut_ns or self._last_known_ns()
        self._open_events["end_ns"] = np.maximum(end_ns, self._open_events["start_ns"])
        describe(
            "/",
            format_version=self._header["format_version"],
            begin_ns=min(self.attrs().get("begin_ns", end_ns), end_ns),
            end_ns=end_ns,
            complete=is_closed and self.has_rings,
        )
        if not self.has_rings:
            describe("/", unreachable_ring_folder=str(self.ring_folder))

    def _last_known_ns(self) -> int:
        moments = [self.heartbeat_ns, self.attrs().get("begin_ns", 0)]
        moments += self._open_events["start_ns"].tolist()
        if self._lengths.get(EVENTS.name):
            last_row = self._lengths[EVENTS.name] - 1
            moments += self.read(EVENTS.name, last_row, last_row + 1)["end_ns"].tolist()
        return int(max(moments))

    def _name_lost_paths(self) -> None:
        """On a full disk, rows may have been kept whose notes were not."""
        paths, threads = self.description.paths, self.description.threads
        for events in self.batches(EVENTS.name):
            paths += [LOST_PATH] * (int(events["path"].max()) + 1 - len(paths))
            threads += [Thread(LOST_NAME, 0, False)] * (
                int(events["thread"].max()) + 1 - len(threads)
            )
