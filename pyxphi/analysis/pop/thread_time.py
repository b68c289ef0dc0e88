"""What each thread of a rank did in the parallel regions that the program reported."""

from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.spans import Spans
from pyxphi.log.tables.mpi import PARALLEL_REGIONS

_TOLERATED_EXCESS = 0.01


@dataclass(frozen=True)
class ThreadTime:
    """Sums over a rank's parallel regions. A team may be smaller than the rank's largest."""

    useful_ns: Floats  # by member
    elapsed_ns: float = 0
    team_elapsed_ns: float = 0  # elapsed time times members
    team_longest_ns: float = 0  # the busiest member's time times members
    mpi_inside_ns: float = 0
    fault: str | None = None
    has_region_bounds: bool = True

    @property
    def threads(self) -> int:
        return len(self.useful_ns)


def thread_time(rank: AlignedRank, scope: Spans, in_mpi: Spans) -> ThreadTime:
    name = PARALLEL_REGIONS.name
    by_member_ns: np.ndarray = np.zeros(1)
    if not rank.log.has(name):
        return ThreadTime(by_member_ns)
    sums, unfinished = np.zeros(6), np.empty(0, PARALLEL_REGIONS.fields)
    for batch in rank.batches(name):
        rows = np.concatenate([unfinished, batch])
        whole = 1 + np.flatnonzero(rows["member"] + 1 == rows["members"]).max(initial=-1)
        rows, unfinished = rows[:whole], rows[whole:]
        if not len(firsts := np.flatnonzero(rows["member"] == 0)):
            continue
        starts_ns, ends_ns = rows["end_ns"] - rows["elapsed_ns"], rows["end_ns"]
        inside_ns = scope.overlap_ns(starts_ns, ends_ns)
        reported_ns = rows["useful_ns"] * (inside_ns / np.maximum(rows["elapsed_ns"], 1))
        useful_ns, ran = np.minimum(reported_ns, inside_ns), inside_ns > 0
        own_ns = np.bincount(rows["member"][ran], useful_ns[ran], len(by_member_ns))
        by_member_ns = own_ns + np.pad(by_member_ns, (0, len(own_ns) - len(by_member_ns)))
        covered = Spans.covering(starts_ns[firsts], ends_ns[firsts]) & scope
        longest_ns = np.maximum.reduceat(useful_ns, firsts) @ rows["members"][firsts]
        in_calls_ns = in_mpi.overlap_ns(covered.starts_ns, covered.ends_ns).sum()
        sums[:4] += inside_ns[firsts].sum(), inside_ns.sum(), longest_ns, in_calls_ns
        sums[4:] += covered.length_ns, (reported_ns - useful_ns).sum()
    elapsed_ns, team_ns, longest_ns, mpi_ns, covered_ns, excess_ns = sums.tolist()
    fault = None
    if rank.log.dropped_rows(name):
        fault = "some parallel regions did not fit on the disk"
    elif elapsed_ns > covered_ns * (1 + _TOLERATED_EXCESS):
        fault = "its parallel regions overlap in time"
    elif excess_ns > _TOLERATED_EXCESS * team_ns:
        fault = "threads are reported to work for longer than their region lasts"
    has_bounds = bool(rank.log.attrs(name).get("has_region_bounds", True))
    return ThreadTime(by_member_ns, elapsed_ns, team_ns, longest_ns, mpi_ns, fault, has_bounds)
