"""Reads a .prv file once, and hands out its records task by task."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pyxphi.errors import InputError
from pyxphi.importers.paraver._lines import Splitter
from pyxphi.importers.paraver.labels import WANTED_TYPES

Records = NDArray[np.int64]

MOST_THREADS = 1 << 20
LONGEST_LINE_BYTES = 16 << 20
_CHUNK_BYTES = 8 << 20
_SHORTEST_LINE_BYTES = 12
_LEAST_SHARE_WITH_RECORDS = 0.99
_STATES, _EVENTS, _SENDS, _RECEIVES = range(4)
_WIDTHS = (4, 4, 6, 7)
_NS_PER_UNIT = {"ns": 1, "us": 1000, "ms": 1000_000, None: 1000}
_HEADER = re.compile(
    r"#Paraver \(.*?\):(?P<end>\d+)(?:_(?P<unit>[num]s))?:\d+(?:\([\d,]*\))?:(?P<programs>\d+)"
    r":(?P<count>\d+)\((?P<tasks>\d+:\d+(?:,\d+:\d+)*)\)"
)


@dataclass(frozen=True)
class TaskRecords:
    """Times are in ns. Threads count from 1, as in the file, and peers from 0."""

    states: Records  # thread, begin, end, state
    events: Records  # thread, time, type, value
    sends: Records  # thread, time, peer, bytes, tag, number
    receives: Records  # thread, time of posting, time of arrival, peer, bytes, tag, number


class Trace:
    """`scratch` takes the records, so that memory is needed for one task alone."""

    def __init__(self, path: Path, scratch: IO[bytes]) -> None:
        self.path = path
        self.communicators: dict[int, list[int]] = {}
        self._scratch = scratch
        # By kind of record, and then by chunk: where each task's records lie in `scratch`.
        self._offsets: list[list[Records]] = [[] for _ in _WIDTHS]
        self._lines_read = 1
        self._messages_read = self._latest_ns = 0
        try:
            with self._open() as stream:
                self._read_header(stream.readline(LONGEST_LINE_BYTES))
                for text in self._chunks(stream):
                    self._read_chunk(text)
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read the trace {path}: {cause}") from None
        # The ranks would otherwise seem to idle for the rest of the run.
        if self._latest_ns < _LEAST_SHARE_WITH_RECORDS * self.end_ns:
            raise InputError(
                f"the records of {path} end at {self._latest_ns} ns, but its header says "
                f"{self.end_ns} ns; the file is cut short, or its lines do not end in a line feed"
            )

    def records_of(self, task: int) -> TaskRecords:
        return TaskRecords(*(self._fetch(kind, task) for kind in range(len(_WIDTHS))))

    def _open(self) -> IO[bytes]:
        with self.path.open("rb") as stream:
            is_compressed = stream.read(2) == b"\x1f\x8b"
        opened: IO[bytes] = (gzip.open if is_compressed else open)(self.path, "rb")  # type: ignore[assignment]
        return opened

    def _read_header(self, line: bytes) -> None:
        header = _HEADER.match(line.removeprefix(codecs.BOM_UTF8).decode("latin-1").lstrip())
        if not header:
            raise InputError(
                f"{self.path} does not begin with a Paraver header (#Paraver (date):...); "
                "give the .prv or .prv.gz file that Extrae's mpi2prv wrote"
            )
        tasks = [task.split(":") for task in header["tasks"].split(",")]
        self.threads = [int(threads) for threads, _ in tasks]
        self.nodes = [int(node) for _, node in tasks]
        self._unit_ns = _NS_PER_UNIT[header["unit"]]
        self.end_ns = int(header["end"]) * self._unit_ns
        if header["programs"] != "1":
            raise InputError(f"{self.path} holds {header['programs']} applications; import needs 1")
        if int(header["count"]) != len(tasks) or not 0 < self.end_ns < 1 << 62:
            raise InputError(f"the header of {self.path} has an impossible length or task count")
        if min(self.threads) < 1 or max(self.threads) >> 16 or sum(self.threads) > MOST_THREADS:
            raise InputError(
                f"{self.path} declares {sum(self.threads)} threads; import takes 1 to 65535 for "
                f"each task, and {MOST_THREADS} in all"
            )

    def _chunks(self, stream: IO[bytes]) -> Iterator[bytes]:
        while text := stream.read(_CHUNK_BYTES):
            rest = stream.readline(LONGEST_LINE_BYTES)
            if len(rest) == LONGEST_LINE_BYTES:
                raise InputError(f"{self.path} has a line of over {LONGEST_LINE_BYTES >> 20} MiB")
            yield text + rest

    def _read_chunk(self, text: bytes) -> None:
        most_lines = len(text) // _SHORTEST_LINE_BYTES + 1
        states, events = np.empty((2, most_lines, 5), np.int64)
        messages = np.empty((most_lines // 2 + 1, 12), np.int64)
        splitter = Splitter(states, events, messages, np.array(WANTED_TYPES, np.int64))
        if (offset := splitter.split(text)) >= 0:
            number = self._lines_read + text.count(b"\n", 0, offset) + 1
            line = text[offset : offset + 80].split(b"\n")[0].decode("latin-1")
            raise InputError(f"line {number} of {self.path} is not a Paraver record: {line!r}")
        self._lines_read += text.count(b"\n")
        for definition in splitter.other_lines:
            self._define_communicator(definition)
        self._store(_STATES, states[: splitter.state_count], time_columns=[2, 3])
        self._store(_EVENTS, events[: splitter.event_count], time_columns=[2])
        self._store_messages(messages[: splitter.message_count])

    def _define_communicator(self, line: bytes) -> None:
        if re.fullmatch(rb"c(:\d{1,9}){4,}", line):
            _, number, size, *tasks = map(int, line.split(b":")[1:])
            if size == len(set(tasks)) and 1 <= min(tasks) <= max(tasks) <= len(self.threads):
                self.communicators[number] = [task - 1 for task in tasks]
                return
        raise InputError(
            f"{self.path} has a malformed communicator: {line[:80].decode('latin-1')!r}"
        )

    def _store_messages(self, messages: Records) -> None:
        sender, sending_thread, sent, _, _, _, receiver, receiving_thread = messages.T[:8]
        posted, arrived, size, tag = messages.T[8:]
        number = np.arange(1, len(messages) + 1) + self._messages_read
        self._messages_read += len(messages)
        sends = [sender, sending_thread, sent, receiver - 1, size, tag, number]
        receives = [receiver, receiving_thread, posted, arrived, sender - 1, size, tag, number]
        self._store(_SENDS, np.stack(sends, axis=1), time_columns=[2])
        self._store(_RECEIVES, np.stack(receives, axis=1), time_columns=[2, 3])

    def _store(self, kind: int, records: Records, time_columns: list[int]) -> None:
        """The first two columns are the task and the thread."""
        if not len(records):
            return
        self._check(records, time_columns)
        records[:, time_columns] *= self._unit_ns
        self._latest_ns = max(self._latest_ns, int(records[:, time_columns].max()))
        records = records[np.argsort(records[:, 0], kind="stable")]
        firsts = records[:, 0].searchsorted(np.arange(1, len(self.threads) + 2))
        self._offsets[kind].append(self._scratch.tell() + firsts * _WIDTHS[kind] * records.itemsize)
        self._scratch.write(records[:, 1:].tobytes())

    def _check(self, records: Records, time_columns: list[int]) -> None:
        task, thread = records[:, 0], records[:, 1]
        threads_of_task = np.array([0, *self.threads, 0])[task.clip(0, len(self.threads) + 1)]
        for stranger in records[(thread < 1) | (thread > threads_of_task)][:1]:
            raise InputError(
                f"{self.path} has a record of task {stranger[0]}, thread {stranger[1]}, "
                "which its header does not declare"
            )
        times = records[:, time_columns]
        for time in times[(times < 0) | (times >= (1 << 62) // self._unit_ns)][:1]:
            raise InputError(f"{self.path} has a record at the impossible time {time}")

    def _fetch(self, kind: int, task: int) -> Records:
        data = bytearray()
        for offsets in self._offsets[kind]:
            start, end = offsets[task : task + 2].tolist()
            self._scratch.seek(start)
            data += self._scratch.read(end - start)
        return np.frombuffer(data, np.int64).reshape(-1, _WIDTHS[kind])
