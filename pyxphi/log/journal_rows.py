"""Finds a table's rows in a journal's chunks, spill and ring, also while they are moving."""

import contextlib
import functools
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pyxphi.log import _journal, journal_format
from pyxphi.log.chunks import decode_chunk
from pyxphi.log.contents import Rows
from pyxphi.log.journal_format import CHUNK_HEADER, RING_HEADER, RingHeader
from pyxphi.log.schema import Table

_READ_ATTEMPTS = 50
_held_files: ContextVar[dict[Path, BinaryIO] | None] = ContextVar("held_files", default=None)


@contextlib.contextmanager
def opening_files_once() -> Iterator[None]:
    """Keeps the files that the block reads open, which suits a journal that no longer changes."""
    files: dict[Path, BinaryIO] = {}
    token = _held_files.set(files)
    try:
        yield
    finally:
        _held_files.reset(token)
        for file in files.values():
            file.close()


def _opened(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    """Opens a file anew unless it is held, since only that makes NFS show recent writes."""
    if (held := _held_files.get()) is None:
        return path.open("rb")
    if path not in held:
        held[path] = path.open("rb")
    return contextlib.nullcontext(held[path])


def read_at(path: Path, offset: int, size: int) -> bytes:
    """Returns up to `size` bytes."""
    with _opened(path) as file:
        file.seek(offset)
        return file.read(size)


def decode_rows(table: Table, raw_rows: bytes, calibration: bytes | None) -> Rows:
    """Returns a ring's bytes as rows in ns. There is no calibration where ticks are ns already."""
    dtype, tick_offsets = _row_layout(table)
    rows = bytearray(raw_rows)
    if calibration is not None:
        for offset in tick_offsets:
            _journal.ticks_to_ns(calibration, rows, dtype.itemsize, offset)
    return np.frombuffer(rows, dtype)


@functools.lru_cache(256)
def _row_layout(table: Table) -> tuple[np.dtype[Any], list[int]]:
    return np.dtype(table.fields), table.tick_offsets


@dataclass
class TablePlace:
    table: Table
    number: int
    offset: int
    capacity: int
    chunk_rows: int
    chunks: list[tuple[int, int]] = field(default_factory=list)  # offset and size
    lost: range = range(0)  # rows that a file which was cut short should hold

    @property
    def rows_in_chunks(self) -> int:
        return len(self.chunks) * self.chunk_rows


class JournalRows:
    def __init__(self, journal: Path, ring_folder: Path, places: list[TablePlace]) -> None:
        self.rings_path = ring_folder / journal_format.RINGS_FILE
        self.calibration: bytes | None = None  # None where ticks are nanoseconds already
        self._chunks_path = journal / journal_format.CHUNKS_FILE
        self._ring_folder = ring_folder
        self._places = {place.number: place for place in places}
        self._indexed_bytes = 0
        self._index_new_chunks()

    def header(self, place: TablePlace) -> RingHeader:
        """Without the rings file, or its part of it, a table is what the chunks hold."""
        with contextlib.suppress(FileNotFoundError):
            raw = read_at(self.rings_path, place.offset, RING_HEADER.size)
            if len(raw) == RING_HEADER.size:
                return RingHeader(*RING_HEADER.unpack(raw))
        rows = place.rows_in_chunks
        return RingHeader(rows, rows, rows, rows, dropped=0)

    def count(self, place: TablePlace) -> tuple[int, int]:
        """Returns how many rows a table has now and how many it has dropped, and finds lost ones.

        A journal that was copied while it ran has files of different moments. Its rings count.
        """
        header = self.header(place)
        self._index_new_chunks()
        first, stop = min(place.rows_in_chunks, header.head), header.packed
        if header.tail > max(first, stop) and not self._has_spill(place, header):
            stop = header.tail
        if header.head > first and self.lacks_ring(place):
            stop = header.head
        place.lost = range(first, max(first, stop))
        return header.head - len(place.lost), header.dropped + len(place.lost)

    def lacks_ring(self, place: TablePlace) -> bool:
        ring_bytes = RING_HEADER.size + place.capacity * place.table.row_struct.size
        return _size_of(self.rings_path) < place.offset + ring_bytes

    def _has_spill(self, place: TablePlace, header: RingHeader) -> bool:
        path = self._ring_folder / journal_format.spill_name(place.number)
        row_bytes = place.table.row_struct.size
        is_whole = _size_of(path) >= (header.tail - header.spill_first) * row_bytes
        # The space of rows that have been packed is given back, and then reads as zeros.
        offset = max(header.packed - header.spill_first, 0) * row_bytes
        is_there = is_whole and any(read_at(path, offset, max(row_bytes, 64)))
        return is_there or self.header(place).packed != header.packed  # or they have just moved on

    def compressed_chunk(self, place: TablePlace, index: int) -> bytes:
        return read_at(self._chunks_path, *place.chunks[index])

    def read(self, place: TablePlace, start: int, stop: int) -> Rows:
        rows = np.empty(stop - start, place.table.fields)
        row, lost = start, place.lost
        while row < stop:
            if row < lost.start and lost:
                piece = self._piece_from(place, row, min(stop, lost.start))
            else:
                piece = self._piece_from(place, row + len(lost), stop + len(lost))
            rows[row - start : row - start + len(piece)] = piece
            row += len(piece)
        return rows

    def in_nanoseconds(self, table: Table, raw_rows: bytes) -> Rows:
        return decode_rows(table, raw_rows, self.calibration)

    def _piece_from(self, place: TablePlace, row: int, stop: int) -> Rows:
        for _ in range(_READ_ATTEMPTS):
            if row < place.rows_in_chunks:
                index, skipped = divmod(row, place.chunk_rows)
                return self._chunk(place, index)[skipped : skipped + stop - row]
            if raw_rows := self._unpacked_rows(place, row, stop):
                return self.in_nanoseconds(place.table, raw_rows)
            self._index_new_chunks()
        raise ValueError(f"row {row} of {place.table.name} is nowhere in the journal")

    def _chunk(self, place: TablePlace, index: int) -> Rows:
        rows = np.empty(place.chunk_rows, place.table.fields)
        decode_chunk(self.compressed_chunk(place, index), place.chunk_rows, 0, rows)
        return rows

    def _unpacked_rows(self, place: TablePlace, row: int, stop: int) -> bytes:
        """Empty if the rows moved on while they were being read."""
        row_bytes = place.table.row_struct.size
        before = self.header(place)
        if row < max(before.packed, before.spill_first):
            return b""
        if row < before.tail:
            path = self._ring_folder / journal_format.spill_name(place.number)
            offset = (row - before.spill_first) * row_bytes
            size = (min(stop, before.tail) - row) * row_bytes
        else:
            slot = row % place.capacity
            path, offset = self.rings_path, place.offset + RING_HEADER.size + slot * row_bytes
            size = min(stop - row, place.capacity - slot) * row_bytes
        raw_rows = read_at(path, offset, size)
        after = self.header(place)
        still_there = row >= (after.packed if row < before.tail else after.tail)
        return raw_rows if still_there and len(raw_rows) == size else b""

    def _index_new_chunks(self) -> None:
        with _opened(self._chunks_path) as file:
            file_bytes = file.seek(0, 2)
            while (offset := self._indexed_bytes + CHUNK_HEADER.size) <= file_bytes:
                file.seek(self._indexed_bytes)
                number, size = CHUNK_HEADER.unpack(file.read(CHUNK_HEADER.size))
                if not size or offset + size > file_bytes:
                    break
                if offset + size == file_bytes and not _is_intact(file.read(size)):
                    break
                if number in self._places:
                    self._places[number].chunks.append((offset, size))
                self._indexed_bytes = offset + size


def _size_of(path: Path) -> int:
    try:
        with _opened(path) as file:
            return file.seek(0, 2)
    except FileNotFoundError:
        return 0


def _is_intact(chunk: bytes) -> bool:
    """A node that loses power may leave its last chunk half written."""
    try:
        return bool(zlib.decompress(chunk))
    except zlib.error:
        return False
