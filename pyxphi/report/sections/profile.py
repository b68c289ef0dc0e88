"""The flat profile."""

from collections.abc import Iterator

from pyxphi.report.blocks import Block, Text
from pyxphi.report.section import Report, Section
from pyxphi.report.tables import Column, Entry, Label, Table, counts, numbers, percents
from pyxphi.report.wording import region_label, significant

_COLUMNS = [
    *(Column("region"), Column("kind", is_optional=True), percents("self %")),
    *(
        numbers("cumul. s", is_optional=True),
        numbers("self s"),
        numbers("total s"),
        counts("calls"),
    ),
    *(numbers("self/call", 3), numbers("total/call", 3)),
    *(numbers(f"rank {what} s", is_optional=True) for what in ("min", "mean", "max")),
]


def _details(report: Report) -> Iterator[Block]:
    if not report.regions:
        yield Text(report.without_regions, "absent")
        return
    all_self_s, cumulative_s = sum(it.self_s for it in report.regions.values()), 0.0
    rows: list[list[Entry]] = []
    for name, it in report.regions.items():
        cumulative_s, outermost_calls = cumulative_s + it.self_s, it.calls - it.recursive_calls
        rows.append(
            [
                *(
                    Label(region_label(name, it.open_calls), colour=report.legend.colour_of(name)),
                    it.kind,
                ),
                it.self_s / all_self_s if all_self_s else None,
                *(cumulative_s, it.self_s, it.total_s, it.calls),
                it.self_s / it.calls if it.calls else None,
                it.total_s / outermost_calls if outermost_calls else None,
                *(it.rank_min_s, it.rank_mean_s, it.rank_max_s),
            ]
        )
    yield Table("profile", _COLUMNS, rows)
    if (cost_s := report.overview.instrumenting_cost_s) is not None:
        cost = significant(cost_s, 2)
        yield Text(f"Recording these calls took about {cost} s, which is included.", "note")


SECTION = Section("profile", "Flat profile, summed over ranks", _details)
