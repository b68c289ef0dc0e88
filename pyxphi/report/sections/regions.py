"""The main regions as a tree, with their time and energy."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from pyxphi.analysis.energy.balance import RegionEnergy
from pyxphi.analysis.energy.summary import BOTH
from pyxphi.analysis.profile import OUTSIDE_REGIONS, Branch, Times
from pyxphi.report.blocks import Block, Elastic, Heading, Picture, Text, notes
from pyxphi.report.charts.flame_graph import flame_graph
from pyxphi.report.charts.run import time_by_rank
from pyxphi.report.section import Report, Section
from pyxphi.report.sections.energy import joules_entry, mark_notes
from pyxphi.report.tables import Column, Entry, Label, Table, numbers, percents
from pyxphi.report.wording import NO_REGIONS, region_label

_ROWS_IN_SUMMARY, _MOST_ROWS = range(5, 17), 60


def _summary(report: Report) -> Iterator[Block]:
    if report.regions:
        yield Elastic(functools.partial(_Tree(report).blocks, is_brief=True), _ROWS_IN_SUMMARY)
    elif not report.has_samples_alone:
        is_sampled = report.sampled_stacks.event is not None
        yield Text("No regions." if is_sampled else f"No regions. {NO_REGIONS}")


def _details(report: Report) -> Iterator[Block]:
    if not report.regions:
        yield Text(report.without_regions, "absent")
        return
    yield from _Tree(report).blocks(_MOST_ROWS, is_brief=False)
    yield Picture("time_by_rank", lambda: time_by_rank(report))
    yield Heading("Flame graph", is_for_pictures=True)
    yield Picture("flame_graph", lambda: flame_graph(report))


class _Tree:
    def __init__(self, report: Report) -> None:
        self._report, self._branches = report, report.region_tree.branches
        self._energy = functools.cache(
            lambda key: report.energy.of_paths(self._branches[key].paths)
        )
        # By turns: self time alone would drop the main loop, and total time a deep hot spot.
        by_self = sorted(self._branches, key=lambda key: -self._branches[key].times.self_s)
        by_total = sorted(self._branches, key=lambda key: -self._branches[key].times.total_s)
        self._ranked = list(dict.fromkeys(chain(*zip(by_self, by_total, strict=True))))

    def blocks(self, most_rows: int, is_brief: bool) -> list[Block]:
        report = self._report
        rows = [
            (label, self._branches[key].times, self._energy(key))
            for key, label in _in_tree_order(self._branches, self._ranked[:most_rows], report)
        ]
        outside = {scope: it.outside for scope, it in report.energy.balances.items()}
        rows.append((Label(OUTSIDE_REGIONS), report.region_tree.outside, outside))
        spread = ["min s", "mean s", "max s"] if report.logs.size > 1 else ["s"]
        columns = [Column("region"), Column("calls", _mean_count, is_optional=True)]
        columns += [numbers(it, is_optional=it in ("min s", "max s")) for it in spread]
        columns += [percents("% time")]
        for scope in outside:
            is_part = BOTH in outside and scope != BOTH
            columns.append(numbers(f"{'total' if scope == BOTH else scope} J", is_optional=is_part))
        entries = [self._row(*row) for row in rows]
        figures = [each for *_, by_scope in rows for each in by_scope.values()]
        what = "Time per rank" + ", joules" * bool(figures)
        what += " with 95 % intervals" * any(each.low_j < each.high_j for each in figures)
        part = f" ({most_rows} of {len(self._ranked):,})" * (most_rows < len(self._ranked))
        heading = f"{what}, children included{part}"
        remarks = list(mark_notes(figures))
        if not all(each.energy_j for each in figures):
            remarks.append("? unresolved; --show energy gives joint figures and what would help.")
        table = Table("regions", columns, entries, is_ordered=True)
        return [Heading(heading) if is_brief else Text(f"{heading}."), table, *notes(remarks)]

    def _row(self, label: Label, times: Times, energy: Mapping[str, RegionEnergy]) -> list[Entry]:
        about = self._report.overview
        spread_s = [times.rank_min_s, times.rank_mean_s, times.rank_max_s]
        return [
            label,
            times.calls / about.ranks_read if label.text != OUTSIDE_REGIONS else "",
            *(spread_s if about.ranks > 1 else spread_s[1:2]),
            times.rank_mean_s / about.window_s if about.window_s else None,
            *map(joules_entry, energy.values()),
        ]


def _in_tree_order(
    branches: Mapping[int, Branch], shown: list[int], report: Report
) -> Iterator[tuple[int, Label]]:
    """Yields each branch under its nearest caller that is shown. "…" marks callers left out."""
    children = defaultdict(list)
    for key in sorted(shown, key=lambda key: (branches[key].times.total_s, -key)):
        parent = branches[key].parent
        while parent is not None and parent not in shown:
            parent = branches[parent].parent if parent in branches else None
        children[parent].append((key, parent != branches[key].parent))
    pending = [(*child, 0) for child in children[None]]
    while pending:
        key, skips, depth = pending.pop()
        name = branches[key].name
        text = "… " * skips + region_label(name, branches[key].times.open_calls)
        yield key, Label(text, depth, report.legend.colour_of(name))
        pending += [(*child, depth + 1) for child in children[key]]


def _mean_count(count: float) -> str:
    return f"{count:,.{0 if count.is_integer() else 1}f}"


SECTION = Section("regions", "Time and energy by region", _details, _summary)
