"""Writing a journal's files so that a full disk is an error to handle, never a crash."""

import contextlib
import errno
import fcntl
import json
import mmap
import os
import shutil
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyxphi.log.journal_format import CHUNK_HEADER, RINGS_FILE, spill_name

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
_NOTES_RESERVE_BYTES = 64 << 10
_SHARE_OF_FREE_SPACE = 16


def remove_journal(journal: Path, ring_folder: Path) -> None:
    """The ring folder's name comes from a file, so nothing but a journal's own files goes there."""
    with contextlib.suppress(OSError):
        for path in (*ring_folder.glob(spill_name("*")), ring_folder / RINGS_FILE):
            path.unlink(missing_ok=True)
        ring_folder.rmdir()
    shutil.rmtree(journal, ignore_errors=True)


def _write_all(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        if not written:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        data, offset = data[written:], offset + written


def _quickest_deflate() -> Callable[[memoryview, int], bytes]:
    """Both write zlib's format. A site that installs without dependencies may lack the quicker."""
    try:
        from isal import isal_zlib
    except ImportError:
        return zlib.compress
    return isal_zlib.compress


class NotesFile:
    """Its lock tells `recover` that the process still lives."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, _CREATE, 0o666)
        self._offset = 0
        self._unwritten: list[bytes] = []
        self._lock = threading.Lock()
        with contextlib.suppress(OSError):  # some parallel file systems have no locks
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with contextlib.suppress(OSError):  # so that names still fit once the disk has filled
            os.posix_fallocate(self._descriptor, 0, _NOTES_RESERVE_BYTES)

    def add(self, *note: Any) -> None:
        """A note that cannot be written is kept, and tried again with the next."""
        self._unwritten.append(json.dumps(note, default=str).encode() + b"\n")
        # Never waits: a signal handler or a finaliser may add a note while this thread writes one.
        while self._unwritten and self._lock.acquire(blocking=False):
            try:
                count = len(self._unwritten)
                lines = b"".join(self._unwritten[:count])
                if self._descriptor >= 0:
                    _write_all(self._descriptor, lines, self._offset)
                self._offset += len(lines)
                del self._unwritten[:count]
            finally:
                self._lock.release()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        os.close(descriptor)


class ChunksFile:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, _CREATE, 0o666)
        self._offset = 0
        self._deflate = _quickest_deflate()

    def add(self, table_number: int, shuffled_rows: memoryview) -> None:
        payload = self._deflate(shuffled_rows, 1)
        chunk = CHUNK_HEADER.pack(table_number, len(payload)) + payload
        try:
            _write_all(self._descriptor, chunk, self._offset)
        except OSError:
            os.ftruncate(self._descriptor, self._offset)
            raise
        self._offset += len(chunk)

    def close(self) -> None:
        os.close(self._descriptor)


class RingsFile:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, _CREATE, 0o666)
        self._size = 0
        self._mappings: list[mmap.mmap] = []

    def map_area(self, header_bytes: int, row_bytes: int, rows: int) -> tuple[mmap.mmap, int, int]:
        """The mapping, its offset and its rows, which are halved until the disk can take them.

        The space is claimed first, because writing to a hole on a full disk raises SIGBUS.
        """
        disk = os.fstatvfs(self._descriptor)
        fair_bytes = disk.f_bavail * disk.f_frsize // _SHARE_OF_FREE_SPACE
        while True:
            size = -(-(header_bytes + rows * row_bytes) // mmap.PAGESIZE) * mmap.PAGESIZE
            is_smallest = rows <= 32
            try:
                if size <= fair_bytes or is_smallest or not disk.f_blocks:
                    os.posix_fallocate(self._descriptor, self._size, size)
                    break
            except OSError:
                if is_smallest:
                    raise
            rows //= 2
        offset, self._size = self._size, self._size + size
        self._mappings.append(mmap.mmap(self._descriptor, size, offset=offset))
        return self._mappings[-1], offset, rows

    def close(self) -> None:
        os.close(self._descriptor)
        for mapping in self._mappings:
            mapping.close()
