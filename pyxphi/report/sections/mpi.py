"""MPI calls, the critical path, who waited for whom, and the traffic between ranks."""

import heapq
from collections.abc import Iterator, Mapping

import numpy as np

from pyxphi.analysis.figure import Quality, Unavailable, Value
from pyxphi.analysis.mpi.activity import CriticalPath, FunctionUse, MpiActivity, Traffic, WaitMatrix
from pyxphi.analysis.samples.shares import CallSite
from pyxphi.analysis.samples.stacks import Place
from pyxphi.report.blocks import Block, Heading, Picture, Text, notes
from pyxphi.report.charts.run import traffic_chart
from pyxphi.report.section import Report, Section
from pyxphi.report.tables import Column, Entry, Table, counts, numbers, percents, texts
from pyxphi.report.wording import (
    ONE_RANK,
    explanation,
    percent,
    sentence,
    significant,
    with_prefix,
    without_arguments,
)

_MOST_ROWS = 20
_MOST_RANKS_IN_MATRIX = 8


def _details(report: Report) -> Iterator[Block]:
    mpi, size = report.mpi, report.logs.size
    if not mpi.functions:
        why = sentence(mpi.functions) if isinstance(mpi.functions, Unavailable) else None
        yield Text(ONE_RANK if size == 1 else why or "No MPI call fell in the window.", "absent")
        return
    rows: list[list[Entry]] = [
        [name, it.calls, it.total_s, it.bytes] for name, it in mpi.functions.items()
    ]
    yield Table("mpi", [Column("function"), counts("calls"), numbers("s"), _sizes("bytes")], rows)
    reasons = dict.fromkeys(it for it in vars(mpi).values() if isinstance(it, Unavailable))
    yield from notes([f"n/a: {explanation(why)}." for why in reasons])
    if sites := report.samples.mpi_call_sites:
        yield from _call_sites(sites, mpi.functions)
    if size > 1 and mpi.critical_path and mpi.critical_path.length_s:
        yield from _critical_path(mpi.critical_path, mpi)
    if mpi.waits and len(mpi.waits.waiter):
        yield from _waits(mpi.waits)
    if mpi.traffic and len(mpi.traffic.sender):
        yield from _traffic(mpi.traffic, size)


def _sizes(heading: str) -> Column:
    return Column(heading, lambda size: f"{size:.0f}" if size < 1000 else with_prefix(size))


def _call_sites(sites: list[CallSite], calls: Mapping[str, FunctionUse]) -> Iterator[Block]:
    """A call's traced time is shared among its sites as their samples are."""
    timed = [(it.share_of_call * calls[it.call].total_s, it) for it in sites if it.call in calls]
    rows: list[list[Entry]] = [
        [site.call, *_caller_cells(site.caller), Value(time_s, Quality.ESTIMATED)]
        for time_s, site in sorted(timed, key=lambda each: -each[0])
    ]
    yield Heading("Call sites, from samples")
    yield Table(
        "call-sites", [*texts("call", "called from", "at"), numbers("s", 3)], rows, _MOST_ROWS
    )


def _caller_cells(caller: Place | None) -> tuple[str, str]:
    if caller is None:
        return "(unknown)", ""
    file = caller.file_name
    return without_arguments(caller.function), f"{file}:{caller.line}" if caller.line else file


def _critical_path(path: CriticalPath, mpi: MpiActivity) -> Iterator[Block]:
    useful_s = {name: region.useful_mean_s for name, region in (mpi.regions or {}).items()}
    columns = [Column("region"), numbers("s"), percents("%"), numbers("mean useful s")]
    rows: list[list[Entry]] = [
        [name, time_s, time_s / path.length_s, useful_s.get(name, 0)]
        for name, time_s in path.regions_s.items()
    ]
    visits = heapq.nlargest(4, enumerate(path.ranks_s), key=lambda visit: visit[1])
    shares = [f"rank {rank} ({percent(s / path.length_s)} %)" for rank, s in visits if s]
    yield Heading(f"Critical path, {significant(path.length_s)} s")
    yield Table("critical-path", columns, rows, _MOST_ROWS)
    yield Text(f"It runs longest on {', '.join(shares)}.")


def _waits(waits: WaitMatrix) -> Iterator[Block]:
    columns = [Column("rank", "{:.0f}".format), Column("waited for", "{:.0f}".format)]
    columns += map(numbers, ("s", "late send", "late receive", "collective"))
    rows = np.column_stack([*vars(waits).values()])[np.argsort(-waits.waiting_s, kind="stable")]
    yield Heading("Who waited for whom")
    yield Table("waits", columns, rows.tolist(), _MOST_ROWS)


def _traffic(traffic: Traffic, size: int) -> Iterator[Block]:
    order = np.argsort(-traffic.bytes, kind="stable")
    rows = np.column_stack([*vars(traffic).values()])[order].tolist()
    columns = [Column("from", "{:.0f}".format), Column("to", "{:.0f}".format)]
    columns += [counts("messages"), _sizes("bytes")]
    if size <= _MOST_RANKS_IN_MATRIX:
        sent = {(sender, receiver): count for sender, receiver, _, count in rows}
        columns = [Column("from \\ to"), *(_sizes(str(to)) for to in range(size))]
        rows = [[str(it), *(sent.get((it, to)) for to in range(size))] for it in range(size)]
    yield Heading("Bytes sent point to point")
    yield Picture("traffic", lambda: traffic_chart(traffic, size))
    yield Table("traffic", columns, rows, _MOST_ROWS)


SECTION = Section("mpi", "MPI calls, summed over ranks", _details)
