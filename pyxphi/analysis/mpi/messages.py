"""MPI calls and matched messages as arrays on the aligned clock, a batch at a time."""

from collections.abc import Iterator

import numpy as np

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.mpi.trace import NO_LINK, Catalogue, MpiTrace, function_names, trace_of
from pyxphi.log.contents import BATCH_ROWS
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import MPI_CALLS, Action

__all__ = ["MESSAGE_FIELDS", "Catalogue", "function_names", "matched_messages", "mpi_calls"]

MESSAGE_FIELDS = [
    ("sender", "<i4"),
    ("receiver", "<i4"),
    ("send_start_ns", "<i8"),  # the call that sent it, or began to
    ("send_end_ns", "<i8"),
    ("post_ns", "<i8"),  # the start of the call that posted the receive
    ("receive_start_ns", "<i8"),  # the call that completed the receive
    ("receive_end_ns", "<i8"),
    ("bytes", "<i8"),
    ("tag", "<i4"),
    ("communicator", "<u4"),  # indexes `trace_of(logs).communicators`; 0 in an imported trace
    ("sending_thread", "<u2"),
    ("receiving_thread", "<u2"),
]


def mpi_calls(rank: AlignedRank) -> Iterator[Rows]:
    """One MPI_CALLS row for each call of the program, or for each run of fruitless polls.

    `function` indexes `function_names(rank)`. A call's further messages are left out: for those,
    with communicators numbered alike on all ranks, use `Catalogue.renumbered_batches`.
    """
    names = function_names(rank)
    is_programs = np.array([*(name.startswith("MPI_") for name in names), False])
    for rows in rank.batches(MPI_CALLS.name):
        yield rows[(rows["continues"] == 0) & is_programs.take(rows["function"], mode="clip")]


def matched_messages(logs: RunLogs) -> Iterator[Rows]:
    """Every message whose two ends are in the logs, by receiver and in order of arrival.

    Raises `UnavailableError` at once where the calls were not traced or cannot be paired.
    """
    trace = trace_of(logs)
    starts = range(0, len(trace.rows), BATCH_ROWS)
    return (_messages_ending_in(trace, slice(start, start + BATCH_ROWS)) for start in starts)


def _messages_ending_in(trace: MpiTrace, span: slice) -> Rows:
    rows, links = trace.rows, trace.links
    ends = np.flatnonzero(np.isin(rows["action"][span], (Action.RECEIVE, Action.END_RECEIVE)))
    ends += span.start
    posts = np.where(rows["action"][ends] == Action.RECEIVE, ends, links[ends])
    is_matched = links[posts] != NO_LINK
    ends, posts = ends[is_matched], posts[is_matched]
    sent, received = rows[links[posts]], rows[ends]
    messages = np.empty(len(ends), MESSAGE_FIELDS)
    messages["sender"], messages["receiver"] = received["peer"], sent["peer"]
    messages["post_ns"] = rows["start_ns"][posts]
    for column in ("start_ns", "end_ns"):
        messages[f"send_{column}"], messages[f"receive_{column}"] = sent[column], received[column]
    for column in ("bytes", "tag", "communicator"):
        messages[column] = sent[column]
    messages["sending_thread"], messages["receiving_thread"] = sent["thread"], received["thread"]
    return messages
