"""Reads a journal's notes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pyxphi.log.contents import ROOT_PATH, Description, PathRow, Thread, refuse_newer_format
from pyxphi.log.journal_format import NOTES_FILE, RINGS_FILE
from pyxphi.log.journal_rows import TablePlace
from pyxphi.log.schema import Column, Table

LOST_NAME = "(name lost)"
LOST_PATH = ROOT_PATH._replace(name=LOST_NAME)

_Row = TypeVar("_Row")


@dataclass
class JournalNotes:
    header: dict[str, Any]
    had_room: bool  # so no note can have been lost
    description: Description = field(default_factory=Description)
    schemas: dict[str, Table] = field(default_factory=dict)
    places: dict[str, TablePlace] = field(default_factory=dict)
    is_closed: bool = False


def ring_folder_of(journal: Path) -> Path:
    """Rings that were kept elsewhere may since have been copied into the journal."""
    if (journal / RINGS_FILE).exists():
        return journal
    return Path(read_notes(journal).header["ring_folder"] or journal)


def read_notes(journal: Path) -> JournalNotes:
    text, unused_byte, _ = (journal / NOTES_FILE).read_bytes().partition(b"\0")
    whole_lines = text.split(b"\n")[:-1]
    if not whole_lines:
        raise ValueError("it ended before anything was recorded")
    notes = JournalNotes(json.loads(whole_lines[0])[1], had_room=bool(unused_byte))
    refuse_newer_format(journal, notes.header["format_version"])
    paths, threads = {0: ROOT_PATH}, {}
    for line in whole_lines[1:]:
        match json.loads(line):
            case ["attributes", name, attributes]:
                notes.description.describe(name, **attributes)
            case ["note", name, note]:
                notes.description.notes.setdefault(name, []).append(note)
            case ["path", path, *row]:
                paths[path] = PathRow(*row)
            case ["thread", thread, *row]:
                threads[thread] = Thread(*row)
            case ["table", table, place]:
                _add_table(notes, table, place)
            case ["closed"]:
                notes.is_closed = True
    notes.description.paths = _in_order(paths, LOST_PATH)
    notes.description.threads = _in_order(threads, Thread(LOST_NAME, 0, False))
    return notes


def _add_table(notes: JournalNotes, fields: dict[str, Any], place: dict[str, Any] | None) -> None:
    columns = tuple(Column(**column) for column in fields["columns"])
    table = notes.schemas[fields["name"]] = Table(fields["name"], columns, fields["description"])
    if place is not None:
        notes.places[table.name] = TablePlace(table, **place)


def _in_order(rows: Mapping[int, _Row], missing: _Row) -> list[_Row]:
    return [rows.get(number, missing) for number in range(max(rows, default=-1) + 1)]
