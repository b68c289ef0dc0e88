"""What each thread of a rank did in its parallel regions, as the program or OpenMP reported."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import Floats
from pyxphi.analysis.logs import AlignedRank
from pyxphi.analysis.spans import Spans
from pyxphi.log.reader import Rows
from pyxphi.log.tables.mpi import OPENMP_GROUP, OPENMP_REGIONS, PARALLEL_REGIONS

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
    locked_ns: float = 0  # all members' waiting for locks

    @property
    def threads(self) -> int:
        return len(self.useful_ns)


def thread_time(rank: AlignedRank, scope: Spans, in_mpi: Spans) -> ThreadTime:
    is_reported = rank.log.has(PARALLEL_REGIONS.name)
    name = (PARALLEL_REGIONS if is_reported else OPENMP_REGIONS).name
    by_member_ns: np.ndarray = np.zeros(1)
    if not rank.log.length(name):
        return ThreadTime(by_member_ns)
    sums = np.zeros(7)
    for rows in _whole_teams(rank, name):
        firsts = np.flatnonzero(rows["member"] == 0)
        span_ns = rows["elapsed_ns"] if is_reported else rows["span_ns"]
        starts_ns, ends_ns = rows["end_ns"] - span_ns, rows["end_ns"]
        covered_ns = scope.overlap_ns(starts_ns, ends_ns)
        part = covered_ns / np.maximum(span_ns, 1)
        inside_ns, reported_ns = rows["elapsed_ns"] * part, rows["useful_ns"] * part
        useful_ns, ran = np.minimum(reported_ns, inside_ns), covered_ns > 0
        sums[0] += (reported_ns - useful_ns).sum()
        # Of a span of several regions, only the calls that cannot fit between them are inside.
        in_calls_ns = in_mpi.overlap_ns(starts_ns[firsts], ends_ns[firsts])
        in_calls_ns = np.maximum(in_calls_ns - (covered_ns - inside_ns)[firsts], 0)
        if is_reported:
            busiest_ns = np.maximum.reduceat(useful_ns, firsts)
        else:  # where the first thread's MPI calls were timed as work
            useful_ns[firsts] = np.maximum(useful_ns[firsts] - in_calls_ns, 0)
            busiest_ns = (rows["longest_ns"] * part)[firsts]
            sums[1] += rows["locked_ns"] @ part
        own_ns = np.bincount(rows["member"][ran], useful_ns[ran], len(by_member_ns))
        by_member_ns = own_ns + np.pad(by_member_ns, (0, len(own_ns) - len(by_member_ns)))
        union = Spans.covering(starts_ns[firsts], ends_ns[firsts]) & scope
        sums[2:4] += covered_ns[firsts].sum() - union.length_ns, in_calls_ns.sum()
        sums[4:7] += inside_ns[firsts].sum(), inside_ns.sum(), busiest_ns @ rows["members"][firsts]
    excess_ns, locked_ns, overlap_ns, mpi_ns, elapsed_ns, team_ns, longest_ns = sums.tolist()
    fault = None if is_reported else rank.log.attrs(OPENMP_GROUP).get("problem")
    if rank.log.dropped_rows(name):
        fault = "some parallel regions did not fit on the disk"
    elif overlap_ns > _TOLERATED_EXCESS * elapsed_ns:
        fault = "its parallel regions overlap in time"
    elif excess_ns > _TOLERATED_EXCESS * team_ns:
        fault = "threads are reported to work for longer than their region lasts"
    has_bounds = bool(rank.log.attrs(name).get("has_region_bounds", True))
    times_ns = elapsed_ns, team_ns, longest_ns, mpi_ns
    return ThreadTime(by_member_ns, *times_ns, fault, has_bounds, locked_ns)


def _whole_teams(rank: AlignedRank, table: str) -> Iterator[Rows]:
    """Yields a table's batches, cut so that none ends in the middle of a team."""
    unfinished = np.empty(0, rank.log.schemas[table].fields)
    for batch in rank.batches(table):
        rows = np.concatenate([unfinished, batch])
        whole = 1 + np.flatnonzero(rows["member"] + 1 == rows["members"]).max(initial=-1)
        rows, unfinished = rows[:whole], rows[whole:]
        if np.any(rows["member"] == 0):
            yield rows
