"""Turns journals into HDF5 logs. A run that ends well and `pyxphi recover` take the same path."""

import contextlib
import fcntl
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from pyxphi.errors import LogError
from pyxphi.log.contents import BATCH_ROWS, RankLog, reading
from pyxphi.log.folder import journal_path, log_path
from pyxphi.log.journal import remove_journal
from pyxphi.log.journal_format import CHUNKS_FILE, HEARTBEAT, NOTES_FILE
from pyxphi.log.journal_reader import JournalLog
from pyxphi.log.journal_rows import opening_files_once
from pyxphi.log.liveness import THREE_HEARTBEATS_S, heartbeat, is_locked, ring_folder_of
from pyxphi.log.reader import open_rank
from pyxphi.log.writer import LogWriter, log_writer


def finish_log(
    folder: Path, rank: int, amend: Callable[[JournalLog], None] = lambda _: None
) -> None:
    """Writes a journal's log, after `amend` has added to it, and only then deletes the journal."""
    journal = journal_path(folder, rank)
    with contextlib.ExitStack() as stack:
        # The first lock turns `recover` away. The second makes converters take turns, since a
        # killed rank may leave one behind that `recover` comes too early to see.
        for name, waiting in ((NOTES_FILE, fcntl.LOCK_NB), (CHUNKS_FILE, 0)):
            with contextlib.suppress(OSError):  # the file is gone, or its file system has no locks
                file = stack.enter_context((journal / name).open("r+b"))
                fcntl.flock(file, fcntl.LOCK_EX | waiting)
        with opening_files_once():
            _convert(folder, rank, amend)
    remove_journal(journal, ring_folder_of(journal))


def _convert(folder: Path, rank: int, amend: Callable[[JournalLog], None]) -> None:
    journal = open_rank(folder, rank)
    if isinstance(journal, JournalLog):
        if journal.attrs().get("unreachable_ring_folder"):
            raise LogError(
                f"rank {rank}'s newest rows are in {journal.ring_folder} on "
                f"{journal.attrs().get('node')}; recover there, or copy that folder's files "
                f"into {journal.path}"
            )
        amend(journal)
        with log_writer(log_path(folder, rank), journal.description) as writer:
            for name in journal.tables():
                _copy_table(journal, name, writer)


def was_running(log: RankLog) -> bool:
    """Tells whether a rank was still recording when its log was opened, or had been killed."""
    if not isinstance(log, JournalLog) or log.attrs()["complete"]:
        return False
    if is_locked(log.path):
        return True
    time.sleep(min(max(log.opened_s + THREE_HEARTBEATS_S - time.time(), 0), THREE_HEARTBEATS_S))
    return heartbeat(log.path) not in (b"", HEARTBEAT.pack(log.heartbeat_ns))


def _copy_table(journal: JournalLog, name: str, writer: LogWriter) -> None:
    table, length, place = journal.schemas[name], journal.length(name), journal.places.get(name)
    if place is None:
        writer.add_table(table, length, batches=journal.batches(name))
        return
    chunk_count = journal.stored_chunks(name)
    writer.add_table(
        table,
        length,
        chunk_rows=place.chunk_rows,
        compressed_chunks=_compressed_chunks(journal, name, chunk_count),
        batches=(
            journal.read(name, start, start + BATCH_ROWS)
            for start in range(chunk_count * place.chunk_rows, length, BATCH_ROWS)
        ),
    )


def _compressed_chunks(journal: JournalLog, name: str, count: int) -> Iterator[bytes]:
    place = journal.places[name]
    for index in range(count):
        with reading(journal.path):
            chunk = journal.rows.compressed_chunk(place, index)
            if not journal.attrs()["complete"]:
                zlib.decompress(chunk)  # a node that lost power may have left it half written
        yield chunk
