from collections.abc import Sequence
from pathlib import Path
from typing import final

from typing_extensions import Buffer

@final
class Ring:
    """A table's ring. One for which there was no room ignores its rows."""

    @property
    def rows(self) -> int: ...
    @property
    def packed_rows(self) -> int: ...
    @property
    def chunk_rows(self) -> int: ...
    def append(self, rows: Buffer) -> None: ...

@final
class SharedFile:
    """This process's view of a journal's `rings`. See cython/core/journal.h."""

    @property
    def ticks_are_cycles(self) -> bool: ...
    @property
    def folder(self) -> str | None:
        """Where the journal is now. Like the rank, this may change when MPI starts."""

    @property
    def rank(self) -> int: ...
    @property
    def is_open(self) -> bool: ...
    @property
    def ran_out_of_room(self) -> bool: ...
    @property
    def notes_place(self) -> tuple[int, int]:
        """The offset and the capacity of the notes' ring."""

    def open_ring(
        self,
        name: str,
        columns: str,
        schema_json: str,
        row_bytes: int,
        tick_offsets: Sequence[int],
        ring_bytes: int,
    ) -> Ring: ...
    def note(self, line: bytes) -> None: ...
    def flush_notes(self) -> None: ...
    def add_to_number(self, name: str, amount: int) -> int: ...
    def guests_cpu_ns(self) -> int: ...
    def begin_resources(self, host_is_program: bool) -> None: ...
    def end_resources(self) -> None: ...
    def hold(self, fd: int) -> None:
        """Keeps a file's lock until `unmap`, by a mapping that no forked child inherits."""

    def start_flushing(self) -> None: ...
    def enter(self) -> None: ...
    def close(self, last_note: bytes | None) -> None: ...
    def unmap(self) -> None: ...

def create(
    folder: Path | None,
    ring_folder: Path | None,
    *,
    ticks_are_cycles: bool,
    rank: int,
    most_paths: int,
    limit_bytes: int,
) -> SharedFile:
    """Without a folder it is a scratch journal in memory."""

def inherited() -> SharedFile | None:
    """Returns the journal of which this process is a guest."""

def ticks_to_ns(points: Buffer, rows: Buffer, row_bytes: int, offset: int) -> None:
    """Converts one column of `rows` in place."""

def deflate(plain: bytes) -> bytes:
    """Compresses as the flush thread does."""
