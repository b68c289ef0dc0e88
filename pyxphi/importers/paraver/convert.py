"""Writes a trace's tasks as the logs of a run."""

import contextlib
import tempfile
import uuid
from pathlib import Path

import numpy as np

from pyxphi.errors import InputError, PyxphiError
from pyxphi.importers.paraver import labels
from pyxphi.importers.paraver.timeline import Timeline, Times, intervals_of, position_in
from pyxphi.importers.paraver.trace import Records, TaskRecords, Trace
from pyxphi.log.contents import Description, PathRow, Rows, Thread
from pyxphi.log.folder import log_path, ranks_in
from pyxphi.log.schema import Table
from pyxphi.log.tables.clock import CLOCK_OFFSETS
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_COMMUNICATORS, MPI_GROUP, PARALLEL_REGIONS, Action
from pyxphi.log.tables.regions import EVENTS, KINDS, NO_PATH
from pyxphi.log.writer import write_log
from pyxphi.version import VERSION


def import_trace(path: Path, folder: Path) -> int:
    """Returns the number of ranks. After a failure, nothing of the run is left."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if ranks_in(folder):
            raise InputError(f"{folder} already holds a run; choose another folder with -o")
    except OSError as error:
        raise InputError(f"cannot write a run to {folder}: {error.strerror}") from None
    try:
        with tempfile.TemporaryFile(dir=folder) as scratch:
            trace = Trace(path, scratch)
            converter = _Converter(trace)
            for task in range(len(trace.threads)):
                converter.write(task, log_path(folder, task))
        return len(trace.threads)
    except BaseException as error:
        for task in ranks_in(folder):
            log_path(folder, task).unlink(missing_ok=True)
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()
        if isinstance(error, OSError):
            raise PyxphiError(f"cannot write to {folder}: {error.strerror or error}") from None
        raise


class _Converter:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._names = trace, labels.Labels(trace.path)
        self._run_id = uuid.uuid4().hex
        everyone = list(range(len(trace.threads)))
        self._members = [[], *trace.communicators.values(), everyone]
        self._numbers = {name: number for number, name in enumerate(trace.communicators, start=1)}
        self._world = next(n for n, tasks in enumerate(self._members) if tasks == everyone)

    def write(self, task: int, path: Path) -> None:
        trace, records = self._trace, self._trace.records_of(task)
        self._refuse_mpi_from_threads(task, records)
        timeline = Timeline(records, task, trace.end_ns, self._names)
        description = self._description(task)
        threaded = self._parallel_regions(task, timeline, description)
        calls = timeline.rows(self._numbers, self._world, threaded, len(trace.threads) == 1)
        tables: dict[Table, Rows] = {
            EVENTS: self._user_functions(timeline.events_of(labels.USER_FUNCTION), description),
            CLOCK_OFFSETS: np.zeros(1, CLOCK_OFFSETS.fields),  # mpi2prv has aligned the clocks
            MPI_CALLS: calls,
            MPI_COMMUNICATORS: self._communicator_rows(calls),
        }
        if len(threaded[0]):
            tables[PARALLEL_REGIONS] = _team_rows(records.states, trace.threads[task], *threaded)
        description.describe(
            MPI_GROUP,
            functions=list(timeline.functions),
            actions=[action.name.lower() for action in Action],
            matched_by_request=True,
            useful_counts=_useful_counts(records),
        )
        write_log(path, description, tables)

    def _refuse_mpi_from_threads(self, task: int, records: TaskRecords) -> None:
        calls = records.events[np.isin(records.events[:, 2], labels.MPI_TYPES)]
        if any(np.any(rows[:, 0] != 1) for rows in (calls, records.sends, records.receives)):
            raise InputError(
                f"task {task + 1} of {self._trace.path} calls MPI from other threads than its "
                "first, which cannot be replayed; cut the trace to where it does not"
            )

    def _description(self, task: int) -> Description:
        trace = self._trace
        description = Description(threads=[Thread(f"THREAD 1.{task + 1}.1", 0, False)])
        description.describe(
            "/",
            rank=task,
            size=len(trace.threads),
            node=self._names.node(trace.nodes[task]),
            begin_ns=0,
            end_ns=trace.end_ns,
            complete=True,
            run_id=self._run_id,
            imported_from=trace.path.name,
            pyxphi_version=VERSION,
        )
        return description

    def _parallel_regions(
        self, task: int, timeline: Timeline, description: Description
    ) -> tuple[Times, Times]:
        starts, ends = intervals_of(timeline.events_of(labels.PARALLEL_REGION))
        if self._trace.threads[task] == 1:
            return starts[:0], ends[:0]
        if len(starts):
            return starts, ends.clip(max=max(self._trace.end_ns, starts[-1]))
        description.describe(PARALLEL_REGIONS.name, has_region_bounds=False)
        return np.array([0]), np.array([self._trace.end_ns])

    def _communicator_rows(self, calls: Rows) -> Rows:
        rows = []
        for number in np.unique(calls["communicator"]).tolist():
            tasks = self._members[number]
            is_one_run = tasks and tasks == list(range(tasks[0], tasks[-1] + 1))
            runs = [(tasks[0], len(tasks))] if is_one_run else [(task, 1) for task in tasks]
            rows += [(number, number, first, 1, count, 0) for first, count in runs]
        return np.array(rows, MPI_COMMUNICATORS.fields)

    def _user_functions(self, events: Records, description: Description) -> Rows:
        """A value enters that function, and 0 leaves the innermost one."""
        numbers: dict[tuple[int, int], int] = {}
        stack: list[tuple[int, int]] = []
        rows = []
        for time, value in events[:, [1, 3]].tolist():
            if value:
                parent = stack[-1][1] if stack else NO_PATH
                if (parent, value) not in numbers:
                    numbers[parent, value] = len(description.paths)
                    name = self._names.user_function(value)
                    description.paths.append(PathRow(parent, name, KINDS[0], False))
                stack.append((time, numbers[parent, value]))
            elif stack:
                start, path = stack.pop()
                rows.append((start, time, path, 0, 0))
        last_ns = int(events[:, 1].max(initial=self._trace.end_ns))
        rows += [(start, last_ns, path, 0, 0) for start, path in reversed(stack)]
        return np.array(rows, EVENTS.fields)


def _running(states: Records, thread: int) -> tuple[Times, Times]:
    chosen = (states[:, 0] == thread) & (states[:, 3] == labels.RUNNING)
    own = states[chosen & (states[:, 2] > states[:, 1])]
    own = own[np.argsort(own[:, 1], kind="stable")]
    return own[:, 1], own[:, 2]


def _team_rows(states: Records, threads: int, starts: Times, ends: Times) -> Rows:
    rows = np.zeros((len(starts), threads), PARALLEL_REGIONS.fields)
    rows["end_ns"], rows["elapsed_ns"] = ends[:, None], (ends - starts)[:, None]
    rows["member"], rows["members"] = np.arange(threads), threads
    for member in range(threads):
        begins, stops = _running(states, member + 1)
        ended_ns = np.append(0, np.cumsum(stops - begins))
        for sign, times in ((1, ends), (-1, starts)):
            ended = stops.searchsorted(times, side="right")
            under_way_ns = np.maximum(times - np.append(begins, times.max())[ended], 0)
            rows["useful_ns"][:, member] += sign * (ended_ns[ended] + under_way_ns)
    return rows.ravel()


def _useful_counts(records: TaskRecords) -> dict[str, int]:
    """A reading covers the time since the one before, so it belongs to the state that it ends."""
    counts: dict[str, int] = {}
    for name, event_type in labels.COUNTERS.items():
        readings = records.events[records.events[:, 2] == event_type]
        for thread in np.unique(readings[:, 0]).tolist():
            own = readings[readings[:, 0] == thread]
            # A second reading at one time is that of a call with no length.
            own = own[np.unique(own[:, 1], return_index=True)[1]]
            is_useful = position_in(*_running(records.states, thread), own[:, 1] - 1) >= 0
            counts[name] = counts.get(name, 0) + int(own[is_useful, 3].sum())
    return counts
