"""The launch of the ranks, the start and end of MPI, and pyxphi's clock exchanges.

The program's window leaves out what all ranks have in common of these.
"""

from typing import NamedTuple

import numpy as np

from pyxphi.analysis.logs import RunLogs
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_GROUP, Action
from pyxphi.log.tables.regions import EVENTS

Span = tuple[int, int]


class Startup(NamedTuple):
    """The program ran from the rank's `begin_ns` until `start_ns`, which is its prelude."""

    start_ns: int  # of the import that loaded MPI and started it, or else of the call
    call_ns: int  # the start of MPI_Init
    end_ns: int


def setup_spans(logs: RunLogs) -> list[Span]:
    """At most three, in order. An imported trace has none, so that its runtime stays Paraver's."""
    return logs.cached("mpi setup", lambda: _common_spans(logs))


def startups(logs: RunLogs) -> list[Startup]:
    """One for each rank, or none unless all were starting MPI at some same moment."""
    return logs.cached("mpi startups", lambda: _startups(logs))


def _common_spans(logs: RunLogs) -> list[Span]:
    if is_imported(logs):
        return []
    spans = []
    if starts := startups(logs):
        last_start_ns = max(each.start_ns for each in starts)
        spans.append((0, _launch_skew_ns(logs, starts, last_start_ns)))
        spans.append((last_start_ns, min(each.end_ns for each in starts)))
    if ends := _spans_of(logs, (-2, None), Action.SETUP):
        spans.append((max(start_ns for start_ns, _ in ends), min(end_ns for _, end_ns in ends)))
    return [(start_ns, end_ns) for start_ns, end_ns in spans if start_ns < end_ns]


def is_imported(logs: RunLogs) -> bool:
    return bool(logs.ranks[0].log.attrs(MPI_GROUP).get("matched_by_request"))


def _startups(logs: RunLogs) -> list[Startup]:
    spans = [] if is_imported(logs) else _spans_of(logs, (0, 2), Action.STARTUP)
    found = []
    for rank, (call_ns, end_ns) in zip(logs.ranks, spans, strict=False):
        import_ns = rank.log.attrs(MPI_GROUP).get("import_began_ns")
        start_ns = call_ns if import_ns is None else min(rank.align(int(import_ns)), call_ns)
        found.append(Startup(max(start_ns, rank.begin_ns), call_ns, end_ns))
    overlap = found and max(each.start_ns for each in found) < min(each.end_ns for each in found)
    return found if overlap else []


def _launch_skew_ns(logs: RunLogs, starts: list[Startup], last_start_ns: int) -> int:
    """How much sooner MPI would have started if all ranks had begun at once.

    They do not: interpreters start unevenly, and one rank of each node opens the sensors.
    """
    pairs = list(zip(logs.ranks, starts, strict=True))
    skew_ns = last_start_ns - max(own.start_ns - rank.begin_ns for rank, own in pairs)
    for rank, own in pairs:
        # A region in an early rank's prelude must stay in the window.
        if rank.begin_ns < skew_ns and rank.log.length(EVENTS.name):
            first = rank.read(EVENTS.name, 0, 1)[0]
            skew_ns = rank.begin_ns if first["end_ns"] <= own.start_ns else skew_ns
    return skew_ns


def _spans_of(logs: RunLogs, place: tuple[int, int | None], action: Action) -> list[Span]:
    """Of every rank, or none. An exchange comes right after MPI_Init and before MPI_Finalize."""
    spans = []
    for rank in logs.ranks:
        if not rank.log.length(MPI_CALLS.name):
            return []
        rows = rank.read(MPI_CALLS.name, *place)
        rows = rows[np.isin(rows["action"], (action, Action.OWN)) & (rows["thread"] == 0)]
        if action not in rows["action"]:
            return []
        spans.append((int(rows["start_ns"][0]), min(int(rows["end_ns"][-1]), rank.end_ns)))
    return spans
