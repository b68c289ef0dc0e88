"""Finds the regions that a journal's ring of events lacks: the newest, and those that are open."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pyxphi.log.contents import Rows
from pyxphi.log.journal_format import (
    FRAME,
    NEWEST_SLOT,
    OPEN_REGION,
    SLOT_BYTES,
    SLOT_HEADER,
    SLOT_ROWS,
    SLOT_ROWS_OFFSET,
)
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS

_NO_ROWS = np.empty(0, EVENTS.fields)


class Slot(NamedTuple):
    """One lane's part of the rings file. Its times are ticks."""

    open: Rows
    rows: Rows = _NO_ROWS  # the latest that it has stored, oldest first
    unmoved: int = 0  # how many of them had not moved to the ring
    unmoved_after: int = 0  # the same, once the ring's head has reached `moved_head`
    moved_head: int = 0


def read_slots(rings_fd: int, header: Mapping[str, Any]) -> list[Slot]:
    """`header` is the journal's first note."""
    if "frames_end" in header:
        return _read_frames(rings_fd, header["frames_end"])
    raw = os.pread(rings_fd, NEWEST_SLOT.size, 0)
    (offset,), slots = NEWEST_SLOT.unpack(raw.ljust(NEWEST_SLOT.size, b"\0")), []
    while offset and len(raw := os.pread(rings_fd, SLOT_BYTES, offset)) == SLOT_BYTES:
        older, head, tail, moved_head, moved_tail = SLOT_HEADER.unpack_from(raw)
        oldest = SLOT_ROWS_OFFSET + head % SLOT_ROWS * _NO_ROWS.itemsize
        rows = np.frombuffer(raw[oldest:] + raw[SLOT_ROWS_OFFSET:oldest], _NO_ROWS.dtype)
        unmoved = [min((head - first) % 2**32, SLOT_ROWS) for first in (tail, moved_tail)]
        entries = OPEN_REGION.iter_unpack(raw[SLOT_HEADER.size : SLOT_ROWS_OFFSET])
        slots.append(Slot(_as_rows(entries), rows, unmoved[0], unmoved[1], moved_head))
        offset = older if older < offset else 0
    return slots


def _read_frames(rings_fd: int, frames_end: int) -> list[Slot]:
    """Reads the first release's journals, which kept all open regions in one array."""
    frames = os.pread(rings_fd, frames_end - FRAME.size, FRAME.size)
    return [Slot(_as_rows(FRAME.iter_unpack(frames[: len(frames) // FRAME.size * FRAME.size])))]


def _as_rows(entries: Iterator[tuple[int, ...]]) -> Rows:
    rows = [(start, start, path, thread, flags) for start, path, thread, flags in entries if path]
    return np.array(rows, _NO_ROWS.dtype)


def all_rows(slots: list[Slot]) -> Rows:
    """Returns every region that the slots show, be it open, finished or in the ring already."""
    rows = np.concatenate([_NO_ROWS, *(part for slot in slots for part in (slot.open, slot.rows))])
    used: Rows = rows[rows["path"] != 0]
    return used


def rows_outside_ring(slots: list[Slot], earlier_head: int, later_head: int) -> Rows:
    """Returns the finished rows that follow the ring's first `earlier_head`.

    The two heads were read before and after the slots. A slot that has moved rows in between is
    left out, as all that it had before is then in the ring.
    """
    parts = [_NO_ROWS]
    for slot in slots:
        if not earlier_head < slot.moved_head <= later_head:
            count = slot.unmoved if slot.moved_head > later_head else slot.unmoved_after
            parts.append(slot.rows[len(slot.rows) - count :])
    return np.concatenate(parts)


def open_at(moment_ns: int, open_rows: Rows, finished: Rows) -> Rows:
    """Returns the regions that were open at a moment, innermost first.

    Each ends at its lane's last time stamp up to that moment.

    A kill can fall between storing a region's row and freeing its entry, so an entry that also has
    a row goes by the row.
    """
    identity = ["start_ns", "path", "thread"]
    ended = set(finished[np.isin(finished["start_ns"], open_rows["start_ns"])][identity].tolist())
    is_open = np.array([key not in ended for key in open_rows[identity].tolist()], bool)
    rows = np.concatenate([open_rows[is_open], finished[finished["end_ns"] > moment_ns]])
    rows = rows[rows["start_ns"] <= moment_ns]
    # A lane is on each path at most once.
    rows = rows[np.unique(rows[["thread", "path"]], return_index=True)[1]]
    rows["flags"] |= EVENT_OPEN
    ended_before = finished[finished["end_ns"] <= moment_ns]
    last_ns = np.zeros(np.iinfo(rows["thread"].dtype).max + 1, np.int64)
    np.maximum.at(last_ns, ended_before["thread"], ended_before["end_ns"])
    np.maximum.at(last_ns, rows["thread"], rows["start_ns"])
    rows["end_ns"] = last_ns[rows["thread"]]
    return rows[np.lexsort((rows["path"], rows["start_ns"]))[::-1]]
