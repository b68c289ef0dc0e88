"""The launch of the ranks, the start and end of MPI, and pyxphi's clock exchanges.

The program's window leaves out what all ranks have in common of these.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyxphi.analysis.rank import AlignedRank
from pyxphi.log.tables.mpi import MPI_CALLS, MPI_GROUP, Action
from pyxphi.log.tables.regions import EVENTS

Span = tuple[int, int]


class Startup(NamedTuple):
    """How a rank started MPI. What it ran from `begin_ns` to `start_ns` is its *prelude*."""

    begin_ns: int
    start_ns: int  # of the import that loaded MPI and started it, or else of the call
    call_ns: int  # the start of MPI_Init or MPI_Session_init
    end_ns: int
    has_early_region: bool  # one that ended within the prelude


@dataclass(frozen=True)
class Setup:
    startups: list[Startup]  # one for each rank, or none unless all were starting MPI at once
    spans: list[Span]  # at most three, in order
    # By rank, when it waited in MPI_Finalize until the last rank had come to its end.
    final_waits: Mapping[int, Span] = field(default_factory=dict)


def rank_setup(rank: AlignedRank) -> tuple[Startup | None, Span | None]:
    """Returns when a rank started MPI and when it ended it.

    An imported trace has neither, so that its runtime stays Paraver's.
    """
    if rank.is_imported or not rank.log.length(MPI_CALLS.name):
        return None, None
    # A clock exchange comes right after MPI_Init, and right before MPI_Finalize.
    first, last = rank.read(MPI_CALLS.name, 0, 2), rank.read(MPI_CALLS.name, -2, None)
    starting = _span_of(rank, first[0], first[-1]) if _starts_mpi(rank, first[0]) else None
    ends_mpi = last[-1]["action"] == Action.SETUP and not _starts_mpi(rank, last[-1])
    ending = _span_of(rank, last[-1], last[0]) if ends_mpi else None
    if not starting:
        return None, ending
    import_ns = rank.log.attrs(MPI_GROUP).get("import_began_ns")
    start_ns = starting[0] if import_ns is None else min(rank.align(int(import_ns)), starting[0])
    start_ns = max(start_ns, rank.begin_ns)
    has_early_region = bool((rank.read(EVENTS.name, 0, 1)["end_ns"] <= start_ns).any())
    return Startup(rank.begin_ns, start_ns, *starting, has_early_region), ending


def common_setup(
    ranks: Sequence[AlignedRank], by_rank: Sequence[tuple[Startup | None, Span | None]]
) -> Setup:
    """Merges the ranks' setups into the time that all of them have in common."""
    starts = [start for start, _ in by_rank if start]
    ends = [end for _, end in by_rank if end]
    last_start_ns = max((each.start_ns for each in starts), default=0)
    spans = []
    if len(starts) == len(by_rank) and last_start_ns < min(each.end_ns for each in starts):
        spans.append((0, _launch_skew_ns(starts, last_start_ns)))
        spans.append((last_start_ns, min(each.end_ns for each in starts)))
    else:
        starts = []
    # A Python program mostly ends MPI after its recording, and so arrives at its own end.
    endings = [(rank, end) for rank, (_, end) in zip(ranks, by_rank, strict=True)]
    last_ns = max(end[0] if end else rank.end_ns for rank, end in endings)
    spans.append((last_ns, min((end_ns for _, end_ns in ends), default=last_ns)))
    waits = {rank.number: (end[0], last_ns) for rank, end in endings if end and end[1] >= last_ns}
    return Setup(starts, [span for span in spans if span[0] < span[1]], waits)


def _launch_skew_ns(starts: list[Startup], last_start_ns: int) -> int:
    """Returns how much sooner MPI would have started if all ranks had begun at once.

    They do not: interpreters start unevenly, and one rank of each node opens the sensors.
    """
    skew_ns = last_start_ns - max(own.start_ns - own.begin_ns for own in starts)
    # A region in an early rank's prelude must stay in the window.
    return min([skew_ns, *(own.begin_ns for own in starts if own.has_early_region)])


def _starts_mpi(rank: AlignedRank, row: Any) -> bool:
    names = rank.log.attrs(MPI_GROUP).get("functions", ())
    is_session = row["action"] == Action.SETUP and names[row["function"]] == "MPI_Session_init"
    return bool(row["action"] == Action.STARTUP or is_session)


def _span_of(rank: AlignedRank, call: Any, neighbour: Any) -> Span | None:
    """Returns the span of a call of the first thread, with pyxphi's own messages beside it."""
    if call["thread"]:
        return None
    is_own = neighbour["action"] == Action.OWN and not neighbour["thread"]
    rows = (call, neighbour) if is_own else (call,)
    start_ns, end_ns = min(row["start_ns"] for row in rows), max(row["end_ns"] for row in rows)
    return int(start_ns), min(int(end_ns), rank.end_ns)
