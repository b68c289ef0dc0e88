"""Who waited for whom, and the critical path that follows from it."""

from typing import final

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.mpi.trace import MpiTrace
from pyxphi.analysis.scratch import SpanBuilder, in_batches
from pyxphi.analysis.spans import Spans
from pyxphi.errors import UnavailableError
from pyxphi.log.reader import Rows

# These two follow cython/replay/waits.c and graph.h.
WAIT_KINDS = ("late_sender", "late_receiver", "collective")
_WAIT_FIELDS = [
    ("start_ns", "i8"),
    ("end_ns", "i8"),
    ("path_end_ns", "i8"),
    ("awaited_rank", "i4"),
    ("kind", "i4"),
]


@final
class Waits:
    """Every rank's waits, and the critical path that ends on `last_rank` at `end_ns`.

    A wait ends when the late rank arrives.
    """

    def __init__(self, trace: MpiTrace, last_rank: int, end_ns: int) -> None:
        if trace.tolerance_ns is None:
            raise UnavailableError(
                "the nodes' clocks were not compared, so lateness cannot be told from clock error",
                "record with --clock-exchange, in a program that uses mpi4py",
            )
        self._firsts = np.zeros_like(trace.first_rows)
        wait_bytes = trace.graph.find_waits(trace.tolerance_ns, self._firsts)
        self._rows = wait_bytes.view(_WAIT_FIELDS)
        self._first_stretch = trace.graph.walk_back(wait_bytes, self._firsts, last_rank, end_ns)

    def of_rank(self, rank: int, scope: Spans) -> tuple[Spans, NDArray[np.float64]]:
        """Returns when a rank waited within `scope`, and the seconds by [awaited rank, kind]."""
        own = self._own(rank)
        waiting = SpanBuilder(len(own) + len(scope.starts_ns))
        by_cell_ns = np.zeros((len(self._firsts) - 1) * len(WAIT_KINDS))
        for rows in in_batches(own):
            starts_ns, ends_ns = rows["start_ns"].copy(), rows["end_ns"].copy()
            waiting.add(Spans.covering(starts_ns, ends_ns) & scope)
            cells = rows["awaited_rank"] * len(WAIT_KINDS) + rows["kind"]
            by_cell_ns += np.bincount(cells, scope.overlap_ns(starts_ns, ends_ns), len(by_cell_ns))
        return waiting.spans(), by_cell_ns.reshape(-1, len(WAIT_KINDS)) / 1e9

    def critical_path_on(self, rank: int, begin_ns: int, window: Spans) -> Spans:
        """Returns when the critical path runs on a rank, which is never while that rank waits."""
        own = self._own(rank)
        path = SpanBuilder(1 + len(own) + len(window.starts_ns))
        first_rank, until_ns = self._first_stretch
        if rank == first_rank:
            path.add(Spans.covering([begin_ns], [until_ns]) & window)
        for rows in in_batches(own):
            path.add(Spans.covering(rows["end_ns"], rows["path_end_ns"]) & window)
        return path.spans()

    def _own(self, rank: int) -> Rows:
        return self._rows[self._firsts[rank] : self._firsts[rank + 1]]
