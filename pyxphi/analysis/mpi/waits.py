"""Who waited for whom, and the critical path that follows from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis import _replay
from pyxphi.analysis.mpi.trace import NO_LINK, MpiTrace, scratch_array
from pyxphi.analysis.spans import Spans, Times
from pyxphi.errors import UnavailableError
from pyxphi.log.mpi_tables import Action

WAIT_KINDS = ("late_sender", "late_receiver", "collective")
_LATE_SENDER, _LATE_RECEIVER, _COLLECTIVE = range(3)
_KIND_BY_CAUSE = np.full(256, _LATE_RECEIVER, np.uint8)
_KIND_BY_CAUSE[[Action.SEND, Action.START_SEND]] = _LATE_SENDER
_KIND_BY_CAUSE[[Action.COLLECTIVE, Action.START_COLLECTIVE, Action.STARTUP]] = _COLLECTIVE


@dataclass(frozen=True)
class Waits:
    """Every wait of the run, rank after rank and in order. It ends when the late rank arrives."""

    firsts: NDArray[np.int64]
    starts_ns: Times
    ends_ns: Times
    awaited_ranks: NDArray[np.int32]
    kinds: NDArray[np.uint8]

    def span_of(self, rank: int) -> slice:
        return slice(int(self.firsts[rank]), int(self.firsts[rank + 1]))


def find_waits(trace: MpiTrace) -> Waits:
    if trace.tolerance_ns is None:
        raise UnavailableError(
            "the nodes' clocks were not compared, so lateness cannot be told from clock error",
            "record with --clock-exchange, in a program that uses mpi4py",
        )
    causes = scratch_array(len(trace.rows), np.int32)
    trace.graph.find_causes(trace.tolerance_ns, causes)
    spans = [trace.span_of(rank) for rank in range(len(trace.first_rows) - 1)]
    firsts = np.cumsum([0, *(np.count_nonzero(causes[span] != NO_LINK) for span in spans)])
    columns = (np.int64, np.int64, np.int32, np.uint8)
    waits = Waits(firsts, *(scratch_array(int(firsts[-1]), dtype) for dtype in columns))
    for rank, span in enumerate(spans):
        rows = np.flatnonzero(causes[span] != NO_LINK) + span.start
        own, late = waits.span_of(rank), causes[rows]
        trace.graph.find_starts_of_waiting(rank, rows, waits.starts_ns[own])
        waits.ends_ns[own] = np.minimum(trace.rows["start_ns"][late], trace.rows["end_ns"][rows])
        waits.awaited_ranks[own] = trace.ranks_of(late)
        waits.kinds[own] = _KIND_BY_CAUSE[trace.rows["action"][late]]
    return waits


def critical_path(waits: Waits, last_rank: int, start_ns: int, end_ns: int) -> dict[int, Spans]:
    """The time that the path spends on each rank. It never waits: it is where the others do."""
    crossings = np.empty(len(waits.ends_ns), np.int64)
    cursors = waits.firsts[1:].copy()
    count = _replay.walk_back(
        waits.firsts, waits.ends_ns, waits.awaited_ranks, last_rank, end_ns, cursors, crossings
    )
    crossings = crossings[:count][::-1]
    ranks = np.append(waits.awaited_ranks[crossings], last_rank)
    times = np.concatenate([[start_ns], waits.ends_ns[crossings], [end_ns]])
    order = np.argsort(ranks, kind="stable")
    visited, firsts = np.unique(ranks[order], return_index=True)
    return {
        int(rank): Spans.covering(times[pieces], times[pieces + 1])
        for rank, pieces in zip(visited, np.split(order, firsts[1:]), strict=True)
    }
