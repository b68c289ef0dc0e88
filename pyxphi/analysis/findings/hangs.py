"""Where each rank stood in a run that was killed, or that is still running."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.findings.loss import Evidence, Loss, called_from
from pyxphi.analysis.mpi.open_calls import OpenCalls
from pyxphi.analysis.mpi.trace import function_names, why_untraced
from pyxphi.analysis.notes import Code, Note, note
from pyxphi.analysis.samples.stacks import IN_MPI, Place, Stacks
from pyxphi.analysis.window import RankInWindow
from pyxphi.log.contents import BATCH_ROWS
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_OPEN_CALLS
from pyxphi.log.tables.regions import EVENT_OPEN, EVENTS
from pyxphi.log.tables.samples import HITS

_MOST_PLACES = 4
_LAST_ROWS = 1024


class _Standstill(NamedTuple):
    call: str | None  # None outside MPI
    region: str | None
    site: Place | None
    time_s: float


def hang_losses(evidence: Evidence) -> Iterator[Loss]:
    run = evidence.run
    if all(rank.is_complete for rank in run.ranks) or any(
        why_untraced(it) is not None for it in run.ranks
    ):
        return
    by_place = defaultdict(list)
    # The others wait while a failed rank writes its log and ends the job, which is no deadlock.
    ended = (rank for rank in run.ranks if rank.is_complete)
    failures_ns = [rank.end_ns for rank in ended if rank.log.attrs().get("failure")]
    standstills = run.logs.map(partial(_standstill, failures_ns=failures_ns), run.ranks)
    for rank, found in zip(run.ranks, standstills, strict=True):
        if found:
            by_place[found[:3]].append((rank.number, found.time_s))
    time_s = sum(time_s for ranks in by_place.values() for _, time_s in ranks) / len(run.ranks)
    # The rarest places come first, since a few ranks that went astray are the usual cause.
    places = sorted(by_place.items(), key=lambda it: (len(it[1]), it[1][0][0]))
    clauses: Note | None = None
    if len(places) > _MOST_PLACES:
        clauses = note(Code.MORE_PLACES, count=len(places) - _MOST_PLACES)
    for (call, region, site), ranks in reversed(places[:_MOST_PLACES]):
        clauses = note(
            Code.STANDS_IN if call else Code.STANDS_OUTSIDE,
            ranks=[number for number, _ in ranks],
            function=call,
            time_s=min(time_s for _, time_s in ranks),
            site=called_from(site),
            region=note(Code.WITHIN_REGION, region=region) if region else None,
            more=clauses and note(Code.AND_ALSO, clause=clauses),
        )
    if time_s:
        yield Loss(time_s, "timeline", note(Code.HANG, places=clauses))


def _standstill(rank: RankInWindow, failures_ns: list[int]) -> _Standstill | None:
    """Returns None for a rank that has ended by itself."""
    if rank.is_complete:
        return None
    events = rank.read(EVENTS.name, -_LAST_ROWS)
    is_open = (events["flags"] & EVENT_OPEN > 0) & (events["thread"] == 0)
    paths = events["path"][is_open]
    region = (
        rank.log.paths.name[paths[rank.log.paths.depth[paths].argmax()]] if len(paths) else None
    )
    calls = OpenCalls()
    seen = rank.read(MPI_OPEN_CALLS.name, -_LAST_ROWS) if rank.log.has(MPI_OPEN_CALLS.name) else ()
    calls.add(function_names(rank), seen, rank.read(MPI_CALLS.name, -BATCH_ROWS))
    if (call := calls.at(rank.end_ns).get(0)) is None:
        return _Standstill(None, region, None, 0.0)
    end_ns = min([rank.end_ns, *failures_ns])
    time_s = int(rank.scope.overlap_ns(min(call.start_ns, end_ns), end_ns)) / NS_PER_S
    return _Standstill(call.function, region, _site_since(rank, call.start_ns), time_s)


def _site_since(rank: RankInWindow, start_ns: int) -> Place | None:
    if not rank.log.length(HITS.name):
        return None
    hits = rank.read(HITS.name, -_LAST_ROWS)
    for stack, _ in Stacks(rank).weights(hits[hits["time_ns"] > start_ns]).most_common():
        if len(stack) > 1 and stack[-1].function.file == IN_MPI:
            return stack[-2].line or stack[-2].function
    return None
