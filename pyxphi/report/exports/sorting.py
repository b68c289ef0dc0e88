"""Sorts a run's slices and messages by lane and by time, which is what trace viewers need.

The logs are in order of ending, and a run may be larger than memory, so SQLite sorts it on disk.
"""

import contextlib
import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.mpi.messages import matched_messages
from pyxphi.analysis.mpi.trace import trace_of
from pyxphi.errors import PyxphiError
from pyxphi.log.reader import Rows
from pyxphi.report.slices import Lane, SliceReader, mapped

NS_PER_S = 1_000_000_000
_ROWS_AT_ONCE = 1 << 15
_SLICE, _SEND, _RECEIVE = range(3)
_INNERMOST = 2**31 - 1  # the depth of an MPI call
_SUM_COLLECTIVES = f"""
    CREATE TABLE totals AS SELECT label, communicator, instance, count(*) ranks, sum(bytes) bytes
    FROM items WHERE what = {_SLICE} AND communicator GROUP BY label, communicator, instance;
    CREATE INDEX by_instance ON totals (label, communicator, instance);
"""


class Slice(NamedTuple):
    """One slice. Those of one `level` of a lane nest, or on a device do not overlap at all."""

    level: int
    start_ns: int
    end_ns: int
    label: int
    bytes: int
    root: int
    communicator: int
    instance: int  # of a collective: the same on all ranks that took part in it


class MessageEnd(NamedTuple):
    """A send or a receipt, inside the MPI call that sent the message or completed its receipt."""

    is_send: bool
    time_ns: int
    number: int  # the same at both ends
    can_be_drawn: bool  # both calls have a length, and the clocks show them in the right order
    bytes: int
    peer: int
    communicator: int
    tag: int
    level: int = 0


class Trace:
    """A sorted run. Times are `shift_ns` later than aligned ones, as viewers take none below 0."""

    def __init__(self, logs: RunLogs, database: sqlite3.Connection) -> None:
        self._database, self._reader = database, SliceReader()
        self.labels, self.communicators = self._reader.labels, self._reader.catalogue.communicators
        self.remarks: list[str] = []  # on what the trace lacks
        # The columns after `depth` are those of a Slice; a MessageEnd keeps its own in their place.
        columns = "lane, what, depth, start, end, label, bytes, root, communicator, instance"
        database.execute(f"CREATE TABLE items ({columns})")
        earliest_ns = min(self._add_slices(rank) for rank in logs.ranks)
        database.executescript(_SUM_COLLECTIVES)
        self._calls_pair_up = self._add_messages(logs)
        self.shift_ns = -(earliest_ns // NS_PER_S) * NS_PER_S
        if self.shift_ns:
            self.remarks.append(
                f"the program begins at {self.shift_ns // NS_PER_S} s in this trace"
            )

    def by_lane(self) -> Iterator[tuple[Lane, Iterator[Slice | MessageEnd]]]:
        rows = self._database.execute(
            "SELECT * FROM items ORDER BY lane, start, what, end DESC, depth"
        )
        for number, of_lane in itertools.groupby(rows, key=lambda row: row[0]):
            lane = self._reader.lanes[number]
            yield lane, self._items(of_lane, may_nest=lane.kind != "device")

    def _items(self, rows: Iterator[Any], may_nest: bool) -> Iterator[Slice | MessageEnd]:
        levels: list[list[int]] = []  # for each, the ends of the slices that are open
        for row in rows:
            what, start_ns = row[1], row[3] + self.shift_ns
            if what == _SLICE:
                end_ns = row[4] + self.shift_ns
                level = _level_for(levels, start_ns, end_ns, may_nest)
                yield Slice(level, start_ns, end_ns, *row[5:])
            else:
                yield MessageEnd(what == _SEND, start_ns, *row[4:])

    def bytes_of_all_ranks(self, call: Slice) -> int | None:
        """Sums a collective's `bytes` over its participants. None if the logs lack one of them."""
        query = "SELECT ranks, bytes FROM totals WHERE (label, communicator, instance) = (?, ?, ?)"
        key = (call.label, call.communicator, call.instance)
        ranks, total = self._database.execute(query, key).fetchone()
        is_whole = ranks == len(self.communicators[call.communicator].ranks)
        return total if is_whole and self._calls_pair_up else None

    def _add_slices(self, rank: AlignedRank) -> int:
        """Stores a rank's slices, and returns its earliest time, or 0 if that is earlier."""
        idle_ns = rank.log.attrs("idle").get("before_start_ns")
        earliest_ns = 0
        if idle_ns is not None and rank.begin_ns - rank.align(int(idle_ns)) > NS_PER_S // 10:
            earliest_ns = min(rank.align(int(idle_ns)), 0)
        counts: defaultdict[tuple[int, int], Iterator[int]] = defaultdict(itertools.count)
        for slices in self._reader.batches(rank):
            earliest_ns = int(slices.start_ns.min(initial=earliest_ns))
            instances: Any = 0
            if np.any(slices.communicator):
                keys = np.column_stack((slices.label, slices.communicator)).tolist()
                instances = [next(counts[label, comm]) if comm else 0 for label, comm in keys]
            depths = mapped(self._depth, slices.label)
            start_ns, end_ns, lanes, *rest = slices
            self._insert(lanes, _SLICE, depths, start_ns, end_ns, *rest, instances)
        return earliest_ns

    def _depth(self, label: int) -> int:
        return _INNERMOST if self.labels[label].category == "mpi" else self.labels[label].depth

    def _add_messages(self, logs: RunLogs) -> bool:
        """Stores both ends of every message, and returns whether the ranks' calls pair up."""
        if not any(label.category == "mpi" for label in self.labels):
            return False
        if not (trace := trace_of(logs)):
            self.remarks.append(f"there are no messages in this trace: {trace.error()}")
            return False
        count = 0
        for messages in matched_messages(trace):
            self._add_message_ends(messages, np.arange(count, count + len(messages)))
            count += len(messages)
        return True

    def _add_message_ends(self, messages: Rows, numbers: Rows) -> None:
        sent_ns, receiving_ns = messages["send_start_ns"], messages["receive_start_ns"]
        received_ns = np.maximum(messages["receive_end_ns"] - 1, receiving_ns)
        can_be_drawn = (sent_ns < received_ns) & (sent_ns < messages["send_end_ns"])
        can_be_drawn &= receiving_ns < messages["receive_end_ns"]
        for what, time_ns, own, thread, peer in (
            (_SEND, sent_ns, "sender", "sending_thread", "receiver"),
            (_RECEIVE, received_ns, "receiver", "receiving_thread", "sender"),
        ):
            lanes = self._reader.lanes.column(
                self._reader.mpi_lane, messages[own], messages[thread]
            )
            envelope = (messages[name] for name in ("bytes", peer, "communicator", "tag"))
            self._insert(lanes, what, 0, time_ns, numbers, can_be_drawn, *envelope)

    def _insert(self, *columns: Any) -> None:
        table = np.column_stack(np.broadcast_arrays(*columns)).astype(np.int64, copy=False)
        statement = f"INSERT INTO items VALUES ({', '.join('?' * len(columns))})"
        for first in range(0, len(table), _ROWS_AT_ONCE):
            self._database.executemany(statement, table[first : first + _ROWS_AT_ONCE].tolist())


def _level_for(levels: list[list[int]], start_ns: int, end_ns: int, may_nest: bool) -> int:
    for level, open_ends in enumerate(levels):
        while open_ends and open_ends[-1] <= start_ns:
            open_ends.pop()
        if not open_ends or (may_nest and end_ns <= open_ends[-1]):
            open_ends.append(end_ns)
            return level
    levels.append([end_ns])
    return len(levels) - 1


@contextlib.contextmanager
def sorted_trace(logs: RunLogs) -> Iterator[Trace]:
    try:
        # With no name, the database is a temporary file that nothing can leave behind.
        with contextlib.closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA journal_mode = OFF")
            yield Trace(logs, database)
    except sqlite3.OperationalError as error:
        raise PyxphiError(
            f"the events could not be sorted ({error}); point TMPDIR at a disk with more room"
        ) from None
