"""Turns one task's states, events and messages into rows of /mpi/calls.

Whatever is not the Running state becomes a row, so that the useful time is Paraver's own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.importers.paraver import labels
from pyxphi.importers.paraver.trace import Records, TaskRecords
from pyxphi.log.contents import Rows
from pyxphi.log.tables.mpi import MPI_CALLS, NO_PEER, Action

Times = NDArray[np.int64]

_NOT_RUNNING = "not running"
_ENDED = "ended"
# A trace that was cut in the middle of a call has its state, but not its event.
_FUNCTION_OF_STATE = {
    3: "MPI_Recv", 4: "MPI_Send", 6: "MPI_Test", 8: "MPI_Wait", 10: "MPI_Isend", 11: "MPI_Irecv",
    16: "MPI_Sendrecv",
}  # fmt: skip
_STATES_OF_UNNAMED_COLLECTIVES = (5, 13)
_BLOCKING_SENDS = ("MPI_Send", "MPI_Bsend", "MPI_Rsend", "MPI_Ssend")
_NEVER = np.iinfo(np.int64).max


def intervals_of(events: Records) -> tuple[Times, Times]:
    """From each event with a value to the next one that is 0, without nesting."""
    starts = events[events[:, 3] != 0, 1]
    leavings = np.append(events[events[:, 3] == 0, 1], _NEVER)
    ends = leavings[np.searchsorted(leavings, starts, side="right")]
    return starts, np.minimum(ends, np.append(starts[1:], _NEVER))


def position_in(starts: Times, ends: Times, times: Times) -> NDArray[np.intp]:
    """Which of the sorted intervals [start, end) each time lies in, or -1."""
    position = np.searchsorted(starts, times, side="right") - 1
    return np.where(times < np.append(ends, -1)[position], position, -1)


class Timeline:
    """The first thread of a task."""

    def __init__(self, records: TaskRecords, task: int, end_ns: int, names: labels.Labels) -> None:
        self.functions: dict[str, int] = {}
        self._records, self._task, self._end_ns, self._names = records, task, end_ns, names
        events, states = (own[own[:, 0] == 1] for own in (records.events, records.states))
        self._events = events[np.argsort(events[:, 1], kind="stable")]
        states = states[states[:, 2] > states[:, 1]]
        self._states = states[np.argsort(states[:, 1], kind="stable")]
        self._running = self._states[self._states[:, 3] == labels.RUNNING]

    def events_of(self, *types: int) -> Records:
        events: Records = self._events[np.isin(self._events[:, 2], types)]
        return events

    def rows(
        self,
        communicators: Mapping[int, int],
        world: int,
        threaded: tuple[Times, Times],
        is_alone: bool,
    ) -> Rows:
        """Within `threaded`, what is neither Running nor MPI is the threads' loss, not a row."""
        calls = self._calls_from_events(communicators, world)
        calls = _in_order(calls, self._remainder(calls, threaded, is_alone))
        calls = _in_order(calls, self._calls_for_strays(calls))
        rows = self._with_messages(calls)
        if np.any(rows["action"] == Action.START_COLLECTIVE):
            # Paraver does not say which wait ends a non-blocking collective.
            waits = self._is_function(rows, "MPI_Wait", "MPI_Test")
            rows["action"][waits & (rows["action"] == Action.NOTHING)] = Action.UNKNOWN
        return rows

    def _number_of(self, function: str) -> int:
        return self.functions.setdefault(function, len(self.functions))

    def _is_function(self, rows: Rows, *prefixes: str) -> NDArray[np.bool_]:
        numbers = [number for name, number in self.functions.items() if name.startswith(prefixes)]
        return np.isin(rows["function"], numbers)

    def _calls_from_events(self, communicators: Mapping[int, int], world: int) -> Rows:
        events = self.events_of(*labels.MPI_TYPES)
        starts, ends = intervals_of(events)
        resumptions = np.append(self._running[:, 1], max([self._end_ns, *starts[-1:]]))
        calls = _blank_rows(starts, np.minimum(ends, resumptions[resumptions.searchsorted(starts)]))
        entries = events[events[:, 3] != 0]
        kinds, kind_of_call = np.unique(
            entries[:, 2] << 32 | entries[:, 3] & 0x7FFF, return_inverse=True
        )
        for index, kind in enumerate(kinds.tolist()):
            function = self._names.mpi_function(kind >> 32, kind & 0x7FFF)
            calls["function"][kind_of_call == index] = self._number_of(function)
            calls["action"][kind_of_call == index] = _action_of(kind >> 32, function)
        self._describe_collectives(calls, communicators, world)
        return calls

    def _describe_collectives(self, calls: Rows, numbers: Mapping[int, int], world: int) -> None:
        chosen = np.flatnonzero(
            np.isin(calls["action"], (Action.COLLECTIVE, Action.START_COLLECTIVE))
        )
        starts = calls["start_ns"][chosen]
        sent = self._values_at(labels.SENT_BYTES, starts, 0)
        received = self._values_at(labels.RECEIVED_BYTES, starts, 0)
        calls["bytes"][chosen] = np.where(sent > 0, sent, received)
        calls["peer"][chosen[self._values_at(labels.IS_ROOT, starts, 0) != 0]] = self._task
        named, inverse = np.unique(
            self._values_at(labels.COMMUNICATOR, starts, -1), return_inverse=True
        )
        known = np.array([world if name == -1 else numbers.get(name, 0) for name in named.tolist()])
        calls["communicator"][chosen] = known[inverse]
        calls["action"][chosen[known[inverse] == 0]] = Action.UNKNOWN

    def _values_at(self, event_type: int, times: Times, default: int) -> Records:
        events = self.events_of(event_type)
        position = events[:, 1].searchsorted(times)
        is_found = np.append(events[:, 1], -1)[position] == times
        return np.where(is_found, np.append(events[:, 3], 0)[position], default)

    def _remainder(self, calls: Rows, threaded: tuple[Times, Times], is_alone: bool) -> Rows:
        if not len(self._states):
            return calls[:0]
        edges: list[Any] = [
            [0, self._end_ns],
            calls["start_ns"],
            calls["end_ns"],
            *self._states.T[1:3],
            *threaded,
        ]
        bounds = np.unique(np.concatenate(edges).clip(0, self._end_ns))
        starts, ends = bounds[:-1], bounds[1:]
        position = position_in(self._states[:, 1], self._states[:, 2], starts)
        state = np.where(position >= 0, self._states[position, 3], -1)
        is_row = (state != labels.RUNNING) & (
            position_in(calls["start_ns"], calls["end_ns"], starts) < 0
        )
        is_row &= (position_in(*threaded, starts) < 0) | np.isin(state, list(_FUNCTION_OF_STATE))
        rows, state = _blank_rows(starts[is_row], ends[is_row]), state[is_row]
        rows["function"], rows["action"] = self._number_of(_NOT_RUNNING), Action.FIXED
        if is_alone:
            return rows
        # OpenMP synchronises too. Once a task's MPI calls have events, a state without one is that.
        may_be_mpi = rows["start_ns"] < calls["start_ns"].min(initial=_NEVER)
        rows["action"][may_be_mpi & np.isin(state, _STATES_OF_UNNAMED_COLLECTIVES)] = Action.UNKNOWN
        last_busy_ns = max([0, *self._running[-1:, 2], *calls["end_ns"][-1:]])
        has_ended = (rows["start_ns"] >= last_busy_ns) & (rows["action"] == Action.FIXED)
        rows["function"][has_ended], rows["action"][has_ended] = (
            self._number_of(_ENDED),
            Action.NOTHING,
        )
        for number in _FUNCTION_OF_STATE.keys() & set(np.unique(state).tolist()):
            rows["function"][state == number] = self._number_of(_FUNCTION_OF_STATE[number])
            rows["action"][state == number] = Action.NOTHING
        return rows

    def _calls_for_strays(self, calls: Rows) -> Rows:
        """A message that begins or ends outside any call gets one of no length."""
        times = np.unique(np.append(self._records.sends[:, 1], self._records.receives[:, 1:3]))
        times = times[position_in(calls["start_ns"], calls["end_ns"] + 1, times) < 0]
        strays = _blank_rows(times, times)
        if len(strays):
            strays["function"] = self._number_of("MPI_unnamed")
        return strays

    def _with_messages(self, calls: Rows) -> Rows:
        sends, receives = self._records.sends, self._records.receives
        sending = calls["start_ns"].searchsorted(sends[:, 1], side="right") - 1
        arriving = calls["end_ns"].searchsorted(receives[:, 2])
        posting = calls["start_ns"].searchsorted(receives[:, 1], side="right") - 1
        is_early = posting < arriving
        blocks = self._is_function(calls, *_BLOCKING_SENDS)[sending]
        parts = [
            (sending, sends[:, 2:], np.where(blocks, Action.SEND, Action.START_SEND)),
            (posting[is_early], receives[is_early, 3:], Action.START_RECEIVE),
            (arriving, receives[:, 3:], np.where(is_early, Action.END_RECEIVE, Action.RECEIVE)),
        ]
        owners = np.concatenate([owner for owner, _, _ in parts])
        messages = np.concatenate([_message_rows(calls[owner], *rest) for owner, *rest in parts])
        keeps_own_row = calls["action"] != Action.NOTHING
        keeps_own_row |= np.bincount(owners, minlength=len(calls)) == 0
        owners = np.append(np.flatnonzero(keeps_own_row), owners)
        order = np.argsort(owners, kind="stable")
        rows: Rows = np.concatenate([calls[keeps_own_row], messages])[order]
        rows["continues"][1:] = np.diff(owners[order]) == 0
        return rows


def _action_of(event_type: int, function: str) -> Action:
    if event_type == labels.COLLECTIVE:
        return Action.START_COLLECTIVE if function.startswith("MPI_I") else Action.COLLECTIVE
    if function in ("MPI_Init", "MPI_Init_thread"):
        return Action.STARTUP
    if function == "MPI_Finalize":
        return Action.SETUP
    return {labels.ONE_SIDED: Action.UNKNOWN, labels.MPI_IO: Action.FIXED}.get(
        event_type, Action.NOTHING
    )


def _blank_rows(starts: Times, ends: Times) -> Rows:
    rows = np.zeros(len(starts), MPI_CALLS.fields)
    rows["start_ns"], rows["end_ns"], rows["peer"] = starts, ends, NO_PEER
    return rows


def _message_rows(rows: Rows, messages: Any, action: Any) -> Rows:
    rows["peer"], rows["bytes"], rows["tag"], rows["request"] = messages.T
    rows["action"], rows["communicator"] = action, 0
    return rows


def _in_order(*parts: Rows) -> Rows:
    rows = np.concatenate(parts)
    return rows[np.lexsort((rows["end_ns"], rows["start_ns"]))]
