"""Plays a finished run back into journals, as its ranks would have written them up to any moment.

Its times must not be negative. The journals' cycle counter makes two ticks in a nanosecond.
"""

import dataclasses
import json
import os
import shutil

import numpy as np

from pyxphi.analysis.live.job_watch import JobWatch
from pyxphi.log import journal_format as layout
from pyxphi.log.folder import journal_path, log_path, ranks_in
from pyxphi.log.journal import UNFINISHED_LOG
from pyxphi.log.reader import open_rank
from pyxphi.log.tables.clock import CLOCK_CALIBRATION, CLOCK_OFFSETS
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_OPEN_CALLS
from pyxphi.log.tables.regions import EVENTS
from tests.support.large_runs import compressed_chunk
from tests.support.synthetic import ns

TICKS_PER_NS = 2
RING_ROWS = {EVENTS.name: 1 << 17, MPI_CALLS.name: 1 << 16}  # as the recorder's
SMALL_RING_ROWS = 1 << 12
NOTES_RING, NOTES_RING_BYTES, SLOT, FIRST_TABLE = 1024, 1024, 4096, 8192
WITH_TICKS = {table.name: table for table in (EVENTS, MPI_CALLS, MPI_OPEN_CALLS)}


class Replay:
    def __init__(self, source, folder, ring_rows=RING_ROWS):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.ranks = [ReplayedRank(source, folder, rank, ring_rows) for rank in ranks_in(source)]

    def advance(self, time_s, ranks=None):
        for rank in self.ranks if ranks is None else (self.ranks[number] for number in ranks):
            rank.advance(ns(time_s))

    def finish(self):
        for rank in self.ranks:
            shutil.copyfile(rank.log.path, rank.journal.with_suffix(".h5"))
            shutil.rmtree(rank.journal)


class ReplayedRank:
    """Its journal appears with the first `advance`."""

    def __init__(self, source, folder, rank, ring_rows):
        self.log, self.journal = open_rank(source, rank), journal_path(folder, rank)
        self._stand_in = log_path(folder, rank)
        self._tables = {**self.log.schemas, CLOCK_CALIBRATION.name: CLOCK_CALIBRATION}
        if self.log.has(MPI_CALLS.name):
            self._tables[MPI_OPEN_CALLS.name] = MPI_OPEN_CALLS
        self._tables |= {name: it for name, it in WITH_TICKS.items() if name in self._tables}
        self._places, self._heads, self._end = {}, dict.fromkeys(self._tables, 0), FIRST_TABLE
        for number, (name, table) in enumerate(self._tables.items()):
            capacity = ring_rows.get(name, SMALL_RING_ROWS)
            self._places[name] = {
                "number": number,
                "offset": self._end,
                "capacity": capacity,
                "chunk_rows": capacity // 4,
            }
            self._end += layout.RING_HEADER.size + capacity * table.row_struct.size
        self._seen_calls = []

    def advance(self, now_ns):
        if not self.journal.exists():
            self._create()
        with (self.journal / layout.RINGS_FILE).open("r+b") as rings:
            for name in self._tables:
                self._append(rings.fileno(), name, self._rows_until(name, now_ns))
            events = self.log.read(EVENTS.name)
            events = events[(events["start_ns"] <= now_ns) & (events["end_ns"] > now_ns)]
            entries = b"".join(
                layout.OPEN_REGION.pack(TICKS_PER_NS * start_ns, path, thread, 0)
                for start_ns, _, path, thread, _ in events.tolist()
            )
            slot = bytes(layout.SLOT_HEADER.size) + entries
            os.pwrite(rings.fileno(), slot.ljust(layout.SLOT_BYTES, b"\0"), SLOT)
            os.pwrite(rings.fileno(), layout.NEWEST_SLOT.pack(SLOT), 0)
            os.pwrite(rings.fileno(), layout.HEARTBEAT.pack(now_ns), 0)

    def add_notes(self, *notes):
        with (self.journal / layout.NOTES_FILE).open("ab") as file:
            file.write("".join(f"\n{json.dumps(note)}\n" for note in notes).encode())
            state = layout.RING_HEADER.pack(file.tell(), file.tell(), 0, 0, 0)
        with (self.journal / layout.RINGS_FILE).open("r+b") as rings:
            os.pwrite(rings.fileno(), state, NOTES_RING)

    def _rows_until(self, name, now_ns):
        if name == CLOCK_CALIBRATION.name:
            times_ns = np.arange(-(10**9), now_ns + 1, 10**9)
            return np.rec.fromarrays([TICKS_PER_NS * times_ns, times_ns], CLOCK_CALIBRATION.fields)
        if name == MPI_OPEN_CALLS.name:
            calls = self.log.read(MPI_CALLS.name)
            calls = calls[(calls["start_ns"] <= now_ns) & (calls["end_ns"] > now_ns)]
            under_way = calls[["start_ns", "function", "thread"]].tolist()
            self._seen_calls = list(dict.fromkeys([*self._seen_calls, *under_way]))
            return np.array(self._seen_calls, MPI_OPEN_CALLS.fields)
        rows = self.log.read(name)
        if column := next((it for it in ("end_ns", "time_ns") if it in rows.dtype.names), None):
            rows = rows[rows[column] <= now_ns]
        return rows[:1] if name == CLOCK_OFFSETS.name else rows

    def _append(self, rings, name, rows):
        """`rows` are all so far. Whole chunks of them are packed at once."""
        table, (number, offset, capacity, chunk_rows) = (
            self._tables[name],
            self._places[name].values(),
        )
        old_head, head = self._heads[name], len(rows)
        packed = head // chunk_rows * chunk_rows
        with (self.journal / layout.CHUNKS_FILE).open("ab") as chunks:
            for first in range(old_head // chunk_rows * chunk_rows, packed, chunk_rows):
                chunk = compressed_chunk(np.asarray(rows[first : first + chunk_rows]))
                chunks.write(layout.CHUNK_HEADER.pack(number, len(chunk)) + chunk)
        first = max(old_head, head - capacity)
        new = rows[first:].copy()
        for column in table.columns:
            if column.from_ticks:
                new[column.name] *= TICKS_PER_NS
        slot, start = first % capacity, offset + layout.RING_HEADER.size
        os.pwrite(rings, new[: capacity - slot].tobytes(), start + slot * new.itemsize)
        os.pwrite(rings, new[capacity - slot :].tobytes(), start)
        os.pwrite(rings, layout.RING_HEADER.pack(head, packed, packed, packed, 0), offset)
        self._heads[name] = head

    def _create(self):
        log = self.log
        header = {
            "format_version": 1,
            "ticks_are_cycles": True,
            "notes_ring": [NOTES_RING, NOTES_RING_BYTES],
            "ring_folder": None,
        }
        root = {key: it for key, it in log.attrs().items() if key not in ("end_ns", "complete")}
        groups = ["clock", "mpi", "samples", *log.tables("power/")]
        notes = [
            ["journal", header],
            ["attributes", "/", root],
            *(["attributes", name, log.attrs(name)] for name in groups),
            *(
                ["table", dataclasses.asdict(it), self._places[it.name]]
                for it in self._tables.values()
            ),
            *(["path", number, *row] for number, row in enumerate(log.paths.rows)),
            *(["thread", number, *row] for number, row in enumerate(log.threads)),
        ]
        self.journal.mkdir()
        with (self.journal / layout.RINGS_FILE).open("wb") as rings:
            rings.truncate(self._end)
        self.add_notes(*notes)
        shutil.copyfile(UNFINISHED_LOG, self._stand_in)


def refreshed(watch):
    """Returns the job as `pyxphi top` shows it once it has caught up."""
    watch.look()
    for _ in watch.backlog():
        pass
    return watch.job()


def watched(source, times_s, **options):
    """Replays a run beside its folder. Returns the replay, its watch and the job at the end."""
    replay = Replay(source, source.with_name("live"), **options)
    watch = JobWatch(replay.folder)
    for time_s in times_s:
        replay.advance(time_s)
        job = refreshed(watch)
    return replay, watch, job
