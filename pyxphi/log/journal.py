"""The writing side of a journal. It needs neither numpy nor h5py, so the program meets neither."""

import _thread
import contextlib
import dataclasses
import errno
import mmap
import os
import shutil
import threading
from pathlib import Path
from typing import Any

from pyxphi.log import _journal, journal_format
from pyxphi.log.folder import journal_path, log_path
from pyxphi.log.journal_files import ChunksFile, NotesFile, RingsFile, remove_journal
from pyxphi.log.schema import FORMAT_VERSION, Table
from pyxphi.log.tables.clock import CLOCK_CALIBRATION
from pyxphi.notices import warn_once

UNFINISHED_LOG = Path(__file__).with_name("unfinished.h5")
DISK_WARNING = "disk"

_LARGEST_CHUNK_ROWS = 1 << 15
_FRAME_COUNT = 4096


class TableWriter:
    """Appends to one table, from any thread. It never raises for lack of space."""

    def __init__(self, table: Table, number: int, ring: _journal.Ring, chunk_rows: int) -> None:
        self.table = table
        self.number = number
        self.ring = ring
        self.chunk_rows = chunk_rows
        self.address = ring.address
        self.append_bytes = ring.append
        self._pack_row = table.row_struct.pack

    def append(self, *values: float) -> None:
        self.append_bytes(self._pack_row(*values))


class Journal:
    """Creating one claims the rank: FileExistsError if it is taken, OSError if there is no room."""

    def __init__(
        self, folder: Path, rank: int, *, use_cycle_counter: bool, ring_folder: Path | None = None
    ) -> None:
        self.path = journal_path(folder, rank)
        self._ring_folder = ring_folder or self.path
        self.uses_cycle_counter = use_cycle_counter
        self._writers: dict[str, TableWriter] = {}
        self._writers_without_room: dict[str, TableWriter] = {}
        self._open_files = contextlib.ExitStack()
        self._chunk_buffer = memoryview(b"")  # kept, since fresh pages cost more than the packing
        self._tables_lock = threading.RLock()
        self._is_closed = False
        self.path.mkdir()
        try:
            self._create_files()
            shutil.copyfile(UNFINISHED_LOG, log_path(folder, rank))
            self._start_threads()
        except OSError:
            self.release()
            remove_journal(self.path, self._ring_folder)
            log_path(folder, rank).unlink(missing_ok=True)
            raise

    def open_table(self, table: Table, ring_bytes: int = 256 << 10) -> TableWriter:
        """The writer of a table, which is added to the log if it is new."""
        with self._tables_lock:
            writer = self._writers.get(table.name) or self._writers_without_room.get(table.name)
            if writer is not None:
                return writer
            if self._is_closed:
                return self._add_table_without_room(table)
            try:
                writer = self._add_table(table, ring_bytes)
            except OSError as error:
                self._warn_of(error)
                return self._add_table_without_room(table)
            self._keeper.watch(writer.ring, writer.chunk_rows)
            return writer

    def describe(self, name: str, /, **attributes: Any) -> None:
        """Set attributes of a table, a group or "/"."""
        self._note("attributes", name, attributes)

    def append_note(self, name: str, note: dict[str, Any]) -> None:
        """Add to a list of rare entries that hold text."""
        self._note("note", name, note)

    def add_path(self, path: int, parent: int, name: str, kind: str, is_offload: bool) -> None:
        self._note("path", path, parent, name, kind, is_offload)

    def add_thread(self, thread: int, name: str, system_id: int, is_task: bool) -> None:
        self._note("thread", thread, name, system_id, is_task)

    def frames(self) -> memoryview:
        """Where the recorder keeps open regions."""
        return memoryview(self._first_area)[journal_format.FRAMES_OFFSET :]

    def close(self) -> None:
        """Stop writing. The files stay, for `recovery.finish_log`."""
        with self._tables_lock:
            self._is_closed = True
        self._keeper.dismiss_packer()
        self._packer_ended.wait()
        self._pack_whole_chunks()
        self._keeper.stop()
        for name, writer in self._writers_without_room.items():
            self.describe(name, dropped_rows=writer.ring.unpacked_rows + writer.ring.dropped_rows)
        self._note("closed")

    def release(self) -> None:
        """Let go of the files: after `close`, or in a forked child."""
        self._is_closed = True
        self._open_files.close()

    def _create_files(self) -> None:
        self._notes = NotesFile(self.path / journal_format.NOTES_FILE)
        self._open_files.callback(self._notes.close)
        self._chunks = ChunksFile(self.path / journal_format.CHUNKS_FILE)
        self._open_files.callback(self._chunks.close)
        self._ring_folder.mkdir(parents=True, exist_ok=True)
        self._rings = RingsFile(self._ring_folder / journal_format.RINGS_FILE)
        self._open_files.callback(self._rings.close)
        self._first_area, _, _ = self._rings.map_area(0, journal_format.FRAME.size, _FRAME_COUNT)
        header = {
            "format_version": FORMAT_VERSION,
            "ticks_are_cycles": self.uses_cycle_counter,
            "frames_end": len(self._first_area),
            "ring_folder": None if self._ring_folder == self.path else str(self._ring_folder),
        }
        self._notes.add("journal", header)
        if self.uses_cycle_counter:
            self._add_table(CLOCK_CALIBRATION, 32 << 10)

    def _start_threads(self) -> None:
        calibration = self._writers.get(CLOCK_CALIBRATION.name)
        self._keeper = _journal.Keeper(self._first_area, calibration.ring if calibration else None)
        if calibration:
            self._keeper.watch(calibration.ring, calibration.chunk_rows)
        self._packer_ended = threading.Event()
        try:
            # Not a threading.Thread: programs that join all threads would wait for it for ever.
            _thread.start_new_thread(self._pack_until_dismissed, ())
        except RuntimeError as error:
            self._keeper.stop()
            raise OSError(errno.EAGAIN, str(error)) from None

    def _add_table(self, table: Table, ring_bytes: int) -> TableWriter:
        row_bytes = table.row_struct.size
        wanted_rows = 1 << max(ring_bytes // row_bytes, 32).bit_length() - 1
        mapping, offset, capacity = self._rings.map_area(
            journal_format.RING_HEADER.size, row_bytes, wanted_rows
        )
        number = len(self._writers)
        chunk_rows = min(capacity // 4, _LARGEST_CHUNK_ROWS)
        spill_path = self._ring_folder / journal_format.spill_name(number)
        ring = _journal.Ring(mapping, capacity, row_bytes, spill_path, self.uses_cycle_counter)
        place = {"number": number, "offset": offset, "capacity": capacity, "chunk_rows": chunk_rows}
        self._note("table", dataclasses.asdict(table), place)
        self._writers[table.name] = TableWriter(table, number, ring, chunk_rows)
        return self._writers[table.name]

    def _add_table_without_room(self, table: Table) -> TableWriter:
        """A table that only counts the rows it is given."""
        row_bytes, capacity = table.row_struct.size, 4
        mapping = mmap.mmap(-1, journal_format.RING_HEADER.size + capacity * row_bytes)
        _MAPPINGS_WITHOUT_FILE.append(mapping)
        ring = _journal.Ring(mapping, capacity, row_bytes, "", self.uses_cycle_counter)
        self._note("table", dataclasses.asdict(table), None)
        self._writers_without_room[table.name] = TableWriter(table, -1, ring, capacity)
        return self._writers_without_room[table.name]

    def _pack_until_dismissed(self) -> None:
        _journal.become_side_thread("pyxphi-packer")
        try:
            while self._keeper.wait_for_chunks():
                self._pack_whole_chunks()
        finally:
            self._packer_ended.set()

    def _pack_whole_chunks(self) -> None:
        for writer in list(self._writers.values()):
            try:
                if chunk_count := writer.ring.unpacked_rows // writer.chunk_rows:
                    self._pack(writer, chunk_count)
            except OSError as error:
                self._warn_of(error)
            if writer.ring.spill_errno:
                self._warn_of(OSError(0, os.strerror(writer.ring.spill_errno)))

    def _pack(self, writer: TableWriter, chunk_count: int) -> None:
        self._keeper.calibrate()
        chunk_bytes = writer.chunk_rows * writer.table.row_struct.size
        if len(self._chunk_buffer) < chunk_bytes:
            self._chunk_buffer = memoryview(bytearray(chunk_bytes))
        chunk, tick_offsets = self._chunk_buffer[:chunk_bytes], writer.table.tick_offsets
        for _ in range(chunk_count):
            self._keeper.fill_chunk(writer.ring, tick_offsets, chunk)
            self._chunks.add(writer.number, chunk)
            writer.ring.mark_packed(writer.chunk_rows)

    def _note(self, *note: Any) -> None:
        try:
            self._notes.add(*note)
        except OSError as error:
            self._warn_of(error)

    def _warn_of(self, error: OSError) -> None:
        warn_once(
            DISK_WARNING,
            f"cannot write to {self.path} ({error.strerror}); the program goes on, and what "
            "does not fit is dropped and counted in the log",
        )


# No keeper closes their rings, so native code may write to them until the process ends.
_MAPPINGS_WITHOUT_FILE: list[mmap.mmap] = []
