"""What each thread of a rank did in the parallel regions that the program reported."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.spans import Spans
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import PARALLEL_REGIONS

_TOLERATED_EXCESS = 0.01


@dataclass
class ThreadTime:
    """Sums over a rank's parallel regions. A team may be smaller than the rank's largest."""

    useful_ns: NDArray[np.float64]  # by member
    elapsed_ns: float = 0
    mpi_inside_ns: float = 0
    team_elapsed_ns: float = 0  # elapsed time times members
    team_longest_ns: float = 0  # the busiest member's time times members
    fault: str | None = None
    has_region_bounds: bool = True

    @property
    def threads(self) -> int:
        return len(self.useful_ns)


def thread_time(rank: AlignedRank, scope: Spans, in_mpi: Spans) -> ThreadTime:
    time = ThreadTime(np.zeros(1))
    name = PARALLEL_REGIONS.name
    if not rank.log.has(name):
        return time
    time.has_region_bounds = bool(rank.log.attrs(name).get("has_region_bounds", True))
    covered_ns, excess_ns = 0, 0.0
    unfinished = np.empty(0, PARALLEL_REGIONS.fields)
    for batch in rank.batches(name):
        rows = np.concatenate([unfinished, batch])
        whole = 1 + np.flatnonzero(rows["member"] + 1 == rows["members"]).max(initial=-1)
        rows, unfinished = rows[:whole], rows[whole:]
        excess_ns += _add(time, rows, scope)
        firsts = rows[rows["member"] == 0]
        inside = Spans.covering(firsts["end_ns"] - firsts["elapsed_ns"], firsts["end_ns"]) & scope
        covered_ns += inside.length_ns
        time.mpi_inside_ns += int(in_mpi.overlap_ns(inside.starts_ns, inside.ends_ns).sum())
    if rank.log.dropped_rows(name):
        time.fault = "some parallel regions did not fit on the disk"
    elif time.elapsed_ns > covered_ns * (1 + _TOLERATED_EXCESS):
        time.fault = "its parallel regions overlap in time"
    elif excess_ns > _TOLERATED_EXCESS * time.team_elapsed_ns:
        time.fault = "threads are reported to work for longer than their region lasts"
    return time


def _add(time: ThreadTime, rows: Rows, scope: Spans) -> float:
    """Returns by how much the threads' times exceed their regions'."""
    firsts = np.flatnonzero(rows["member"] == 0)
    if not len(firsts):
        return 0.0
    elapsed_ns = scope.overlap_ns(rows["end_ns"] - rows["elapsed_ns"], rows["end_ns"])
    reported_ns = rows["useful_ns"] * (elapsed_ns / np.maximum(rows["elapsed_ns"], 1))
    useful_ns = np.minimum(reported_ns, elapsed_ns)
    is_inside = elapsed_ns > 0
    sums = np.bincount(rows["member"][is_inside], useful_ns[is_inside], time.threads).astype(float)
    sums[: time.threads] += time.useful_ns
    time.useful_ns = sums
    time.elapsed_ns += float(elapsed_ns[firsts].sum())
    time.team_elapsed_ns += float(elapsed_ns.sum())
    time.team_longest_ns += float(np.maximum.reduceat(useful_ns, firsts) @ rows["members"][firsts])
    return float((reported_ns - useful_ns).sum())
