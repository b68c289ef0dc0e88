"""One pass over a rank's MPI calls: when it was in them, and what they were."""

from collections.abc import Iterable

import numpy as np

from pyxphi.analysis._sums import CallSums
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.scratch import SpanBuilder
from pyxphi.analysis.spans import Spans, Times
from pyxphi.errors import UnavailableError
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import MPI_PAUSES

# Time of unknown kind up to this share of the window moves no efficiency by more than a point.
NEGLIGIBLE_SHARE = 0.01


def empty_function_sums() -> Times:
    """Calls, time and bytes, for every number that the `function` column can hold."""
    return np.zeros((1 << 16, 3), np.int64)


class MpiTime:
    """All within `scope`. `spans` are the calls of the rank's first thread."""

    def __init__(
        self,
        batches: Iterable[Rows],
        row_count: int,
        scope: Spans,
        world_size: int,
        function_sums: Times,
    ) -> None:
        self.by_receiver = np.zeros((world_size, 2), np.int64)  # messages and bytes
        self.sums = CallSums(scope, function_sums, self.by_receiver)
        self.last_call_ns: int | None = None
        calls = SpanBuilder(row_count and row_count + len(scope.starts_ns))
        for rows in batches:
            starts, ends = np.empty((2, len(rows)), np.int64)
            count = self.sums.add(rows.view(np.uint8), starts, ends)
            calls.add(Spans.covering(starts[:count], ends[:count]) & scope)
            self.last_call_ns = int(rows["end_ns"][-1])
        self.spans = calls.spans()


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
    sums = time.sums
    # A first thread that leaves the talking to others may be waiting for them, unseen.
    delegates = sums.other_threads_messages > sums.first_thread_messages
    if delegates or sums.other_threads_ns > NEGLIGIBLE_SHARE * window_ns:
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
