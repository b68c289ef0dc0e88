"""A run as lanes of slices in time order, which is what trace viewers need.

The logs are in order of ending, and a run may be larger than memory, so SQLite sorts it on disk.
"""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from pyxphi.analysis.device_work import device_intervals, device_tracks, site_names
from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.mpi.messages import matched_messages
from pyxphi.analysis.mpi.trace import Catalogue, Communicator
from pyxphi.analysis.offloads import TIMING_WORDS
from pyxphi.errors import PyxphiError, UnavailableError
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import MPI_CALLS, NO_PEER, Action
from pyxphi.log.tables.offload import Activity, Timing
from pyxphi.log.tables.regions import EVENT_OPEN, KINDS
from pyxphi.report.slice_columns import mapped, region_threads_of_mpi_threads

NS_PER_S = 1_000_000_000
_ROWS_AT_ONCE = 1 << 15
_SLICE, _SEND, _RECEIVE = range(3)
_INNERMOST = 1 << 32  # deeper than any region, whose depth sorts as its path does
_COPY_WORDS = {Activity.TO_DEVICE: "to device", Activity.FROM_DEVICE: "from device"}


class Lane(NamedTuple):
    rank: int
    kind: Literal["thread", "device"]
    number: int  # tells lanes of one name apart; thread 0 is the rank's main thread
    name: str
    device: str = ""


class Label(NamedTuple):
    name: str
    category: str  # a region's kind, or offload, mpi, kernel or copy
    remark: str = ""


class Slice(NamedTuple):
    """Slices of one `level` of a lane nest, or on a device do not overlap at all."""

    level: int
    start_ns: int
    end_ns: int
    label: int
    bytes: int
    communicator: int  # of a blocking collective, and otherwise 0
    root: int  # its world rank, or negative


class MessageEnd(NamedTuple):
    """It lies inside the MPI call that sent the message or completed its receipt."""

    is_send: bool
    time_ns: int
    number: int  # the same at both ends
    can_be_drawn: bool  # both calls have a length, and the clocks show them in the right order
    peer: int
    communicator: int
    tag: int
    bytes: int


@dataclass
class Trace:
    """All times are `shift_ns` later than on the aligned clock, as viewers take none below 0."""

    shift_ns: int
    lanes: list[Lane]
    labels: list[Label]
    communicators: list[Communicator]
    remarks: list[str]  # what the trace lacks
    _database: sqlite3.Connection

    def by_lane(self) -> Iterator[tuple[Lane, Iterator[Slice | MessageEnd]]]:
        rows = self._database.execute(
            "SELECT * FROM items ORDER BY lane, start, what, end DESC, depth"
        )
        for number, of_lane in itertools.groupby(rows, key=lambda row: row[0]):
            lane = self.lanes[number]
            yield lane, self._items(of_lane, may_nest=lane.kind == "thread")

    def _items(self, rows: Iterator[Any], may_nest: bool) -> Iterator[Slice | MessageEnd]:
        levels: list[list[int]] = []  # for each, the ends of the slices that are open
        for _, what, start, end, depth, label, size, peer, tag in rows:
            start += self.shift_ns
            if what == _SLICE:
                end += self.shift_ns
                level = _level_for(levels, start, end, may_nest)
                yield Slice(level, start, end, label, size, tag, peer)
            else:
                yield MessageEnd(what == _SEND, start, end, bool(depth), peer, label, tag, size)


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
            yield _Loader(logs, database).trace()
    except sqlite3.OperationalError as error:
        raise PyxphiError(
            f"the events could not be sorted ({error}); point TMPDIR at a disk with more room"
        ) from None


class _Loader:
    def __init__(self, logs: RunLogs, database: sqlite3.Connection) -> None:
        self._logs, self._database = logs, database
        self._lanes: dict[Lane, int] = {}
        self._labels: dict[Label, int] = {}
        self._mpi_lanes: dict[int, dict[int, Lane]] = {}
        self._catalogue = Catalogue()  # reads the ranks in order, so it numbers as messages do
        self._earliest_ns = 0
        # A message keeps its number in `end`, whether it can be drawn in `depth`, and its
        # communicator in `label`. A collective keeps its communicator in `tag`.
        columns = "lane, what, start, end, depth, label, bytes, peer, tag"
        database.execute(f"CREATE TABLE items ({columns})")

    def trace(self) -> Trace:
        for rank in self._logs.ranks:
            idle_ns = rank.log.attrs("idle").get("before_start_ns")
            if idle_ns is not None and rank.begin_ns - rank.align(int(idle_ns)) > NS_PER_S // 10:
                self._earliest_ns = min(self._earliest_ns, rank.align(int(idle_ns)))
            self._add_regions(rank)
            self._add_mpi_calls(rank)
            self._add_device_work(rank)
        remarks = self._add_messages()
        shift_ns = -(self._earliest_ns // NS_PER_S) * NS_PER_S
        if shift_ns:
            remarks.append(f"the program begins at {shift_ns // NS_PER_S} s in this trace")
        lanes, labels = list(self._lanes), list(self._labels)
        return Trace(
            shift_ns, lanes, labels, self._catalogue.communicators, remarks, self._database
        )

    def _add_regions(self, rank: AlignedRank) -> None:
        paths, threads = rank.log.paths, rank.log.threads

        def label(path: int, is_open: int) -> int:
            category = "offload" if paths.offload[path] else KINDS[paths.kind[path]]
            remark = "had not ended when the log did" if is_open else ""
            return self._label(paths.name[path], category, remark)

        def lane(thread: int) -> int:
            return self._lane(Lane(rank.number, "thread", thread, threads[thread].name))

        for rows in rank.events():
            labels = mapped(label, rows["path"], rows["flags"] & EVENT_OPEN)
            self._add_slices(mapped(lane, rows["thread"]), rows, rows["path"], labels)

    def _add_mpi_calls(self, rank: AlignedRank) -> None:
        self._mpi_lanes[rank.number] = {
            mpi_thread: Lane(rank.number, "thread", thread, rank.log.threads[thread].name)
            for mpi_thread, thread in region_threads_of_mpi_threads(rank).items()
        }

        def lane(thread: int, is_polling: int) -> int:
            own = self._mpi_lane(rank.number, thread)
            # One row stands for a whole run of polls, which may reach across regions.
            polling = own._replace(number=-1 - own.number, name=f"{own.name}: MPI polling")
            return self._lane(polling if is_polling else own)

        def label(function: int) -> int:
            return self._label(list(self._catalogue.functions)[function], "mpi")

        for rows in self._catalogue.renumbered_batches(rank):
            is_programs = np.array([name.startswith("MPI_") for name in self._catalogue.functions])
            rows = rows[(rows["continues"] == 0) & is_programs[rows["function"]]]
            lanes = mapped(lane, rows["thread"], rows["action"] == Action.POLL)
            labels = mapped(label, rows["function"])
            is_collective = rows["action"] == Action.COLLECTIVE
            meeting = (rows[name] * is_collective for name in ("bytes", "peer", "communicator"))
            self._add_slices(lanes, rows, _INNERMOST, labels, *meeting)

    def _add_device_work(self, rank: AlignedRank) -> None:
        tracks, sites, paths = device_tracks(rank), site_names(rank), rank.log.paths

        def label(path: int, site: int, activity: int, timing: int) -> int:
            name = sites.get(site, "OpenMP") if site else paths.name[path]
            remark = f"timing: {TIMING_WORDS[Timing(timing)]}"
            if activity == Activity.KERNEL:
                return self._label(name, "kernel", remark)
            return self._label(
                f"{name}: {_COPY_WORDS.get(Activity(activity), 'copy')}", "copy", remark
            )

        def lane(number: int) -> int:
            track = tracks[number]
            return self._lane(Lane(rank.number, "device", number, track.name, track.device))

        for rows in device_intervals(rank):
            labels = mapped(label, rows["path"], rows["site"], rows["activity"], rows["timing"])
            self._add_slices(mapped(lane, rows["track"]), rows, 0, labels, rows["bytes"])

    def _add_messages(self) -> list[str]:
        if not any(
            rank.log.has(MPI_CALLS.name) and rank.log.length(MPI_CALLS.name)
            for rank in self._logs.ranks
        ):
            return []
        try:
            batches = matched_messages(self._logs)
        except UnavailableError as error:
            return [f"there are no messages in this trace: {error}"]
        count = 0
        for messages in batches:
            self._add_message_ends(messages, np.arange(count, count + len(messages)))
            count += len(messages)
        return []

    def _add_message_ends(self, messages: Rows, numbers: Rows) -> None:
        sent_ns, receiving_ns = messages["send_start_ns"], messages["receive_start_ns"]
        received_ns = np.maximum(messages["receive_end_ns"] - 1, receiving_ns)
        can_be_drawn = (sent_ns < received_ns) & (sent_ns < messages["send_end_ns"])
        can_be_drawn &= receiving_ns < messages["receive_end_ns"]
        for what, time_ns, own, thread, peer in (
            (_SEND, sent_ns, "sender", "sending_thread", "receiver"),
            (_RECEIVE, received_ns, "receiver", "receiving_thread", "sender"),
        ):
            lanes = mapped(
                lambda *key: self._lane(self._mpi_lane(*key)), messages[own], messages[thread]
            )
            envelope = (messages[name] for name in ("communicator", "bytes", peer, "tag"))
            self._insert(lanes, what, time_ns, numbers, can_be_drawn, *envelope)

    def _mpi_lane(self, rank: int, thread: int) -> Lane:
        unknown = Lane(rank, "thread", _INNERMOST + thread, f"MPI thread {thread}")
        return self._mpi_lanes[rank].get(thread, unknown)

    def _lane(self, lane: Lane) -> int:
        return self._lanes.setdefault(lane, len(self._lanes))

    def _label(self, name: str, category: str, remark: str = "") -> int:
        return self._labels.setdefault(Label(name, category, remark), len(self._labels))

    def _add_slices(
        self,
        lanes: Rows,
        rows: Rows,
        depths: Any,
        labels: Rows,
        sizes: Any = 0,
        roots: Any = NO_PEER,
        communicators: Any = 0,
    ) -> None:
        self._earliest_ns = int(rows["start_ns"].min(initial=self._earliest_ns))
        times_ns = rows["start_ns"], rows["end_ns"]
        self._insert(lanes, _SLICE, *times_ns, depths, labels, sizes, roots, communicators)

    def _insert(self, *columns: Any) -> None:
        table = np.column_stack(np.broadcast_arrays(*columns)).astype(np.int64, copy=False)
        statement = f"INSERT INTO items VALUES ({', '.join('?' * len(columns))})"
        for first in range(0, len(table), _ROWS_AT_ONCE):
            self._database.executemany(statement, table[first : first + _ROWS_AT_ONCE].tolist())
