"""Each region between its callers and its callees."""

from collections import defaultdict
from collections.abc import Iterator

from pyxphi.analysis.profile import Times
from pyxphi.report.blocks import Block, Text
from pyxphi.report.section import Report, Section
from pyxphi.report.tables import Column, Entry, Label, Remarked, Table, counts, numbers

_COLUMNS = [Column("region"), counts("calls"), numbers("total s"), numbers("self s")]
_BLANK: list[Entry] = [""] * len(_COLUMNS)


def _details(report: Report) -> Iterator[Block]:
    if not report.regions:
        yield Text(report.without_regions, "absent")
        return
    callers, callees = defaultdict(list), defaultdict(list)
    for (caller, callee), times in report.call_edges.items():
        callers[callee].append(_row(Label(f"< {caller or '(top)'}", 1), times))
        callees[caller].append(_row(Label(f"> {callee}", 1), times))
    rows, marked = list[list[Entry]](), set()
    for name, region in sorted(report.regions.items(), key=lambda item: -item[1].total_s):
        marked.add(len(rows) + len(callers[name]))
        rows += [*callers[name], _row(Label(name), region), *callees[name], _BLANK]
    yield Text("< is a caller and > a callee; calls after + are recursive.")
    yield Table("butterfly", _COLUMNS, rows[:-1], None, "--show butterfly", True, marked)


def _row(label: Label, times: Times) -> list[Entry]:
    recursive = f"+{times.recursive_calls:,}" * bool(times.recursive_calls)
    calls = Remarked(times.calls - times.recursive_calls, "{}" + recursive)
    return [label, calls, times.total_s, times.self_s]


SECTION = Section("butterfly", "Butterfly, summed over ranks", _details)
