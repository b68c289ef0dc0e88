"""Matched messages as arrays on the aligned clock, a batch at a time."""

from collections.abc import Iterator

import numpy as np

from pyxphi.analysis.mpi.trace import NO_LINK, MpiTrace
from pyxphi.log.contents import BATCH_ROWS
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import Action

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
    ("communicator", "<u4"),  # indexes `MpiTrace.communicators`; 0 in an imported trace
    ("sending_thread", "<u2"),
    ("receiving_thread", "<u2"),
]


def matched_messages(trace: MpiTrace) -> Iterator[Rows]:
    """Yields every message whose two ends are in the logs, by receiver and in order of arrival."""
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
