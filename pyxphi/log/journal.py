"""The writing side of a journal. It needs neither numpy nor h5py, so the program meets neither."""

import contextlib
import dataclasses
import errno
import fcntl
import json
import os
import shutil
from pathlib import Path
from typing import Any

from pyxphi.log import _journal
from pyxphi.log.folder import journal_path, log_path
from pyxphi.log.journal_format import CHUNKS_FILE, NOTES_FILE, RINGS_FILE, spill_name
from pyxphi.log.schema import FORMAT_VERSION, Table
from pyxphi.log.tables.clock import CLOCK_CALIBRATION
from pyxphi.log.tables.regions import EVENTS, WORK

UNFINISHED_LOG = Path(__file__).with_name("unfinished.h5")
DISK_WARNING = "disk"
MOST_PATHS = 1_000_000

_EVENTS_RING_BYTES = 3 << 20


class TableWriter:
    """Appends to one table, from any thread. It never raises for lack of space."""

    def __init__(self, table: Table, ring: _journal.Ring) -> None:
        self.table = table
        self.ring = ring
        self.append_bytes = ring.append
        self._pack_row = table.row_struct.pack

    def append(self, *values: float) -> None:
        self.append_bytes(self._pack_row(*values))


class Journal:
    """What any process of a rank may add to its journal. Nothing is added once that has closed."""

    def __init__(self, file: _journal.SharedFile) -> None:
        self.file = file
        self._writers: dict[str, TableWriter] = {}

    def open_table(self, table: Table, ring_bytes: int = 256 << 10) -> TableWriter:
        """Returns the writer of a table, which is added to the log if it is new."""
        if table.name not in self._writers:
            schema = json.dumps(dataclasses.asdict(table))
            row_bytes, tick_offsets = table.row_struct.size, table.tick_offsets
            ring = self.file.open_ring(
                table.name, table.layout, schema, row_bytes, tick_offsets, ring_bytes
            )
            self._writers[table.name] = TableWriter(table, ring)
        return self._writers[table.name]

    def describe(self, name: str, /, **attributes: Any) -> None:
        """Sets attributes of a table, a group or "/"."""
        self._note("attributes", name, attributes)

    def append_note(self, name: str, note: dict[str, Any]) -> None:
        """Adds to a list of rare entries that hold text."""
        self._note("note", name, note)

    def add_to_number(self, name: str, amount: int) -> int:
        """Adds to a number that the rank's processes share, and returns what it was before."""
        return self.file.add_to_number(name, amount)

    def number(self, name: str) -> int:
        return self.add_to_number(name, 0)

    def enter(self) -> None:
        """Has this process's regions and native tools write to this journal."""
        self.open_table(EVENTS, _EVENTS_RING_BYTES)
        self.open_table(WORK)
        self.file.enter()

    def _note(self, *note: Any) -> None:
        self.file.note(json.dumps(note, default=str).encode())


class HostJournal(Journal):
    """The journal in the process that makes its files and flushes it.

    Creating one claims the rank: FileExistsError if it is taken, OSError if there is no room,
    or with ENODEV if the rings' file system has no shared, writable memory maps.
    `path` and `rank` are those that it began with, and after `close` those that it ended with.
    """

    def __init__(
        self,
        folder: Path,
        rank: int,
        *,
        use_cycle_counter: bool,
        ring_folder: Path | None = None,
        limit_bytes: int = 1 << 60,
    ) -> None:
        self.path, self.rank = journal_path(folder, rank).absolute(), rank
        self.ring_folder = ring_folder or self.path
        self.path.mkdir()
        with contextlib.ExitStack() as undo:
            undo.callback(log_path(folder, rank).unlink, missing_ok=True)
            undo.callback(remove_journal, self.path, self.ring_folder)
            self.ring_folder.mkdir(parents=True, exist_ok=True)
            (self.path / CHUNKS_FILE).touch()
            super().__init__(
                _journal.create(
                    self.path,
                    ring_folder,
                    ticks_are_cycles=use_cycle_counter,
                    rank=rank,
                    most_paths=MOST_PATHS,
                    limit_bytes=limit_bytes,
                )
            )
            undo.callback(self.file.unmap)
            self._begin_notes()
            shutil.copyfile(UNFINISHED_LOG, log_path(folder, rank))
            if use_cycle_counter:
                self.open_table(CLOCK_CALIBRATION, 32 << 10)
            self.file.start_flushing()
            undo.pop_all()

    @property
    def folder(self) -> Path:
        """The run's folder as it is now, since MPI may have moved the journal."""
        return Path(self.file.folder or self.path).parent

    def name_first_lane(self, name: str) -> None:
        """Names lane 0 until a process takes it, which none may ever do."""
        self._note("thread", 0, name, 0, False)

    def close(self, is_complete: bool = True) -> bool:
        """Ends all writing, and leaves the files for `recovery.finish_log`.

        Returns whether everything found room.
        """
        self.file.close(b'["closed"]' if is_complete else None)
        self.path, self.rank = Path(self.file.folder or self.path), self.file.rank
        had_room = not self.file.ran_out_of_room
        self.file.unmap()
        return had_room

    def _begin_notes(self) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "ticks_are_cycles": self.file.ticks_are_cycles,
            "notes_ring": self.file.notes_place,
            "ring_folder": None if self.ring_folder == self.path else str(self.ring_folder),
        }
        with (self.path / NOTES_FILE).open("x+b") as notes:
            # The lock tells `recover` that the process lives. Some parallel file systems have none.
            with contextlib.suppress(OSError):
                fcntl.flock(notes, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.file.hold(notes.fileno())
            self._note("journal", header)
            self.file.flush_notes()
            if not notes.read(1):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def scratch_journal(use_cycle_counter: bool) -> Journal:
    """Returns a journal in memory, which holds a few thousand regions and is never read."""
    return Journal(
        _journal.create(
            None, None, ticks_are_cycles=use_cycle_counter, rank=0, most_paths=10, limit_bytes=0
        )
    )


def inherited_journal() -> Journal | None:
    """Returns the journal of the rank that has started this process, if that is recording."""
    file = _journal.inherited()
    return file and Journal(file)


def remove_journal(journal: Path, ring_folder: Path) -> None:
    """The ring folder's name comes from a file, so nothing but a journal's own files goes there."""
    with contextlib.suppress(OSError):
        for path in (*ring_folder.glob(spill_name("*")), ring_folder / RINGS_FILE):
            path.unlink(missing_ok=True)
        ring_folder.rmdir()
    shutil.rmtree(journal, ignore_errors=True)
