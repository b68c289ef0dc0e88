"""When all ranks were starting or ending MPI, or were busy with pyxphi's clock exchange."""

import numpy as np

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.log.mpi_tables import MPI_CALLS, MPI_GROUP, Action

Span = tuple[int, int]


def setup_spans(logs: RunLogs) -> list[Span]:
    """At most two, in order. An imported trace has none, so that its runtime stays Paraver's."""
    spans: list[Span] = logs.cached("mpi setup", lambda: _common_spans(logs))
    return spans


def _common_spans(logs: RunLogs) -> list[Span]:
    if logs.ranks[0].log.attrs(MPI_GROUP).get("matched_by_request"):
        return []
    spans = []
    for rows, action in (((0, 2), Action.STARTUP), ((-2, None), Action.SETUP)):
        start_ns, end_ns = 0, np.iinfo(np.int64).max
        for rank in logs.ranks:
            own_start_ns, own_end_ns = _span_of(rank, rows, action)
            start_ns, end_ns = max(start_ns, own_start_ns), min(end_ns, own_end_ns)
            if start_ns >= end_ns:
                break
        else:
            spans.append((start_ns, end_ns))
    return spans


def _span_of(rank: AlignedRank, place: tuple[int, int | None], action: Action) -> Span:
    """The exchange comes right after MPI_Init, and right before MPI_Finalize."""
    if not rank.log.length(MPI_CALLS.name):
        return 0, 0
    rows = rank.read(MPI_CALLS.name, *place)
    rows = rows[np.isin(rows["action"], (action, Action.OWN)) & (rows["thread"] == 0)]
    if action not in rows["action"]:
        return 0, 0
    return int(rows["start_ns"][0]), min(int(rows["end_ns"][-1]), rank.end_ns)
