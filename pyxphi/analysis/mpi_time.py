"""One pass over a rank's MPI calls: when it was in them, and what they were."""

from collections.abc import Iterable

import numpy as np

from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.spans import Spans, Times
from pyxphi.errors import UnavailableError
from pyxphi.log.mpi_tables import MPI_PAUSES, Action
from pyxphi.log.reader import Rows

# Time of unknown kind up to this share of the window moves no efficiency by more than a point.
NEGLIGIBLE_SHARE = 0.01
_FUNCTION_SLOTS = 1 << 16
_SETUP = [Action.STARTUP, Action.SETUP, Action.OWN]
_SENDS = (Action.SEND, Action.START_SEND)
_CARRIES_BYTES = np.zeros(256, bool)
_CARRIES_BYTES[[*_SENDS, Action.RECEIVE, Action.END_RECEIVE]] = True
_CARRIES_BYTES[[Action.COLLECTIVE, Action.START_COLLECTIVE]] = True


class FunctionSums:
    """By function number, over all threads and any number of ranks."""

    def __init__(self) -> None:
        self.calls, self.total_ns, self.bytes = np.zeros((3, _FUNCTION_SLOTS))

    def add(self, rows: Rows, inside_ns: Times, is_inside: Rows) -> None:
        calls = np.where(rows["action"] == Action.POLL, rows["request"], rows["continues"] == 0)
        size = rows["bytes"] * _CARRIES_BYTES[rows["action"]]
        functions = rows["function"].astype(np.intp)
        for total, column in (
            (self.calls, calls * is_inside),
            (self.total_ns, inside_ns),
            (self.bytes, size * is_inside),
        ):
            sums = np.bincount(functions, column)
            total[: len(sums)] += sums


class MpiTime:
    """All within `scope`. `spans` are those of the rank's first thread."""

    def __init__(
        self, batches: Iterable[Rows], scope: Spans, world_size: int, functions: FunctionSums
    ) -> None:
        self.other_threads_ns = self.between_polls_ns = 0
        self.last_call_ns: int | None = None
        self.messages_to, self.bytes_to = np.zeros((2, world_size))
        self._ns_by_action = np.zeros(256)
        pieces = [self._add(rows, scope, functions) for rows in batches if len(rows)]
        self.spans = Spans.union(*pieces)

    @property
    def setup_ns(self) -> int:
        return int(self._ns_by_action[_SETUP].sum())

    @property
    def unknown_ns(self) -> int:
        return int(self._ns_by_action[Action.UNKNOWN])

    def _add(self, rows: Rows, scope: Spans, functions: FunctionSums) -> Spans:
        starts, ends, actions = (
            rows["start_ns"].copy(),
            rows["end_ns"].copy(),
            rows["action"].copy(),
        )
        overlap_ns, is_inside = scope.overlap_ns(starts, ends), scope.contains(starts)
        is_call, is_first_thread = rows["continues"] == 0, rows["thread"] == 0
        functions.add(rows, overlap_ns * is_call, is_inside)
        self._add_traffic(rows[is_inside & ((actions == _SENDS[0]) | (actions == _SENDS[1]))])
        self.other_threads_ns += int(overlap_ns[is_call & ~is_first_thread].sum())
        # One request of unknown kind makes its whole call so, whichever row it has.
        counts = is_first_thread & (is_call | (actions == Action.UNKNOWN))
        self._ns_by_action += np.bincount(actions, overlap_ns * counts, 256)
        self.last_call_ns = int(ends.max())
        own = is_call & is_first_thread
        starts, ends, is_poll = starts[own], ends[own], actions[own] == Action.POLL
        between = np.flatnonzero(is_poll[:-1] & is_poll[1:])
        self.between_polls_ns += int(scope.overlap_ns(ends[between], starts[between + 1]).sum())
        return Spans.covering(starts, ends) & scope

    def _add_traffic(self, sends: Rows) -> None:
        size = len(self.messages_to)
        sends = sends[(sends["peer"] >= 0) & (sends["peer"] < size)]
        self.messages_to += np.bincount(sends["peer"], minlength=size)
        self.bytes_to += np.bincount(sends["peer"], sends["bytes"], size)


def paused_mpi_ns(rank: AlignedRank, scope: Spans, window_ns: int) -> float:
    """The time in calls that were not recorded. Only its sum over each pause is known."""
    if not rank.log.has(MPI_PAUSES.name):
        return 0.0
    pauses = rank.read(MPI_PAUSES.name)
    length_ns = pauses["end_ns"] - pauses["start_ns"]
    inside_ns = scope.overlap_ns(pauses["start_ns"], pauses["end_ns"])
    in_calls_ns = length_ns * pauses["share_in_calls"]
    most_ns = np.minimum(in_calls_ns, inside_ns)
    least_ns = np.maximum(in_calls_ns - (length_ns - inside_ns), 0)
    if (most_ns - least_ns).sum() > NEGLIGIBLE_SHARE * window_ns:
        raise UnavailableError(
            f"the window cuts through a pause in which rank {rank.number} called MPI",
            "choose a --region that lies outside the pause",
        )
    return float(most_ns.sum())


def require_known_useful_time(
    rank: AlignedRank, time: MpiTime, scope: Spans, window_ns: int, is_alone: bool
) -> None:
    if time.other_threads_ns > NEGLIGIBLE_SHARE * window_ns:
        raise UnavailableError(
            f"rank {rank.number} called MPI from several threads, so the trace cannot tell when "
            "it was working",
            "make the MPI calls on the thread that starts the recording",
        )
    if rank.log.attrs().get("complete") or (is_alone and time.last_call_ns is None):
        return
    # A call is recorded as it ends, so the one that a kill interrupted is missing.
    last_ns = rank.begin_ns if time.last_call_ns is None else time.last_call_ns
    unseen_ns = (Spans.covering([last_ns], [rank.end_ns]) & scope).length_ns
    if unseen_ns > NEGLIGIBLE_SHARE * window_ns:
        raise UnavailableError(
            f"rank {rank.number} was killed, and may have spent its last {unseen_ns / 1e9:.3g} s "
            "inside an MPI call",
            "choose a --region that had ended by then",
        )
