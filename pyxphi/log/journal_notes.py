"""Reads a journal's notes."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pyxphi.log.contents import ROOT_PATH, Description, PathRow, Thread, refuse_newer_format
from pyxphi.log.journal_format import NOTES_FILE, RING_HEADER, RINGS_FILE, RingHeader
from pyxphi.log.journal_rows import TablePlace, read_at
from pyxphi.log.liveness import ring_folder_of
from pyxphi.log.schema import Column, Table

NOT_BEGUN = "its rank is still starting, or ended before anything was recorded"
LOST_NAME = "(name lost)"
LOST_PATH = ROOT_PATH._replace(name=LOST_NAME)

_GAP = b"\0\n"  # ends the line that it cuts, and occurs in no note
_Row = TypeVar("_Row")


class JournalNotes:
    """What a journal's notes say, as far as they have been read."""

    def __init__(self, journal: Path) -> None:
        self.header = _read_header(journal)
        self.description = Description()
        self.schemas: dict[str, Table] = {}
        self.places: dict[str, TablePlace] = {}
        self.is_closed = self.may_lack_some = False
        self.read_bytes = 0
        self._journal = journal
        self._paths = {0: ROOT_PATH}
        self._threads: dict[int, Thread] = {}
        self.read_more()

    def read_more(self) -> None:
        """Takes in the notes that were added since the last call."""
        stored, newest, is_whole = _read_text(self._journal, self.header, self.read_bytes)
        self.may_lack_some = not is_whole
        # What follows a gap is read again next time, when the file may have caught up.
        text = stored + newest * (not newest.startswith(_GAP))
        last_line = text.rpartition(b"\n")[2]
        self.read_bytes += len(text) - (0 if any(_whole_notes(last_line)) else len(last_line))
        for note in _whole_notes(stored + newest):
            self._add(note)
        self.description.paths = _in_order(self._paths, LOST_PATH)
        self.description.threads = _in_order(self._threads, Thread(LOST_NAME, 0, False))

    def _add(self, note: list[Any]) -> None:
        match note:
            case ["attributes", name, attributes]:
                self.description.describe(name, **attributes)
            case ["note", name, entry]:
                self.description.append_note(name, entry)
            case ["path", path, *row]:
                self._paths[path] = PathRow(*row)
            case ["thread", thread, *row]:
                self._threads[thread] = Thread(*row)
            case ["table", table, place]:
                _add_table(self, table, place)
            case ["closed"]:
                self.is_closed = True


def _read_header(journal: Path) -> dict[str, Any]:
    for _, header in _whole_notes(read_at(journal / NOTES_FILE, 0, 1 << 16)):
        refuse_newer_format(journal, header["format_version"])
        return dict(header)
    raise ValueError(NOT_BEGUN)


def _read_text(journal: Path, header: dict[str, Any], start: int) -> tuple[bytes, bytes, bool]:
    """Returns the file's text from `start` on, the ring's, and whether that is surely all."""
    offset, capacity = header.get("notes_ring", (0, 0))
    ring = b""
    with contextlib.suppress(FileNotFoundError):
        # The ring comes first: what leaves it from now on is in the file by the time that is read.
        ring = read_at(ring_folder_of(journal) / RINGS_FILE, offset, RING_HEADER.size + capacity)
    text = read_at(journal / NOTES_FILE, start, -1)
    if not capacity or len(ring) < RING_HEADER.size + capacity:
        return text, b"", False
    state = RingHeader(*RING_HEADER.unpack_from(ring))
    first = max(start + len(text), state.head - capacity)
    newest = (2 * ring[RING_HEADER.size :])[first % capacity :][: max(state.head - first, 0)]
    has_gap = first > start + len(text)
    return text, _GAP * has_gap + newest, not has_gap and not state.dropped


def _whole_notes(text: bytes) -> Iterator[list[Any]]:
    """Passes over lines that were cut short, and the zeros that end the first release's file."""
    for line in text.decode(errors="replace").split("\n"):
        if line.startswith('["'):
            with contextlib.suppress(json.JSONDecodeError):
                yield json.loads(line)


def _add_table(notes: JournalNotes, fields: dict[str, Any], place: dict[str, Any] | None) -> None:
    columns = tuple(Column(**column) for column in fields["columns"])
    table = notes.schemas[fields["name"]] = Table(fields["name"], columns, fields["description"])
    if place is not None:
        notes.places[table.name] = TablePlace(table, **place)


def _in_order(rows: Mapping[int, _Row], missing: _Row) -> list[_Row]:
    return [rows.get(number, missing) for number in range(max(rows, default=-1) + 1)]
