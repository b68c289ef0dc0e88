"""Each region's speed against the machine's ceilings."""

from collections.abc import Iterator
from itertools import islice

from pyxphi.analysis.figure import Figure
from pyxphi.analysis.roofline import Roofline, Source
from pyxphi.report.blocks import Block, Heading, Picture, Text, notes
from pyxphi.report.charts.run import roofline_chart
from pyxphi.report.section import Report, Section
from pyxphi.report.tables import Column, Entry, Remarked, Table, numbers, percents
from pyxphi.report.wording import sentence, significant

_TITLE = "Roofline of the whole job"
_MOST_IN_SUMMARY = 4
_NO_WORK = "No work is known: give regions flops= and bytes=, or count flops,memory"
_COLUMNS = [
    *(Column("region"), numbers("FLOP/B", 3), numbers("GFLOP/s", 3, 1e9), numbers("GB/s", 3, 1e9)),
    *(numbers("bound by"), percents("% of roof")),
]


def _summary(report: Report) -> Iterator[Block]:
    if report.roofline.ceilings:
        yield from (Heading(_TITLE), *_blocks(report.roofline, _MOST_IN_SUMMARY))


def _details(report: Report) -> Iterator[Block]:
    roofline, roof = report.roofline, report.roofline.ceilings
    if not roof and not roofline.regions:
        yield Text(f"{_NO_WORK}. {sentence(roof)}", "absent")
        return
    yield Picture("roofline", lambda: roofline_chart(roofline, report.legend))
    yield from _blocks(roofline, None)
    if roof:
        yield Text(
            f"One CPU alone: {_giga(roof.one_cpu_flops_per_s)} GFLOP/s, "
            f"{_giga(roof.one_cpu_bytes_per_s)} GB/s. "
            f"STREAM triad on all: {_giga(roof.triad_bytes_per_s)} GB/s."
        )


def _blocks(roofline: Roofline, most_rows: int | None) -> Iterator[Block]:
    if roof := roofline.ceilings:
        yield Text(
            f"Measured on {roof.cpus} CPU(s): {_giga(roof.flops_per_s)} GFLOP/s "
            f"({roof.instruction_set}, double), {_giga(roof.bytes_per_s)} GB/s"
        )
        if roof.disturbed:
            yield Text("These are too low: other work was using the CPUs as they were measured.")
    points = dict(islice(roofline.regions.items(), most_rows))
    rows: list[list[Entry]] = [
        [
            *(name, it.flops_per_byte, _marked(it.flops_per_s, it.flops_source)),
            *(_marked(it.bytes_per_s, it.bytes_source), it.bound, it.share_of_roof),
        ]
        for name, it in points.items()
    ]
    yield Table("roofline", _COLUMNS, rows) if rows else Text(f"{_NO_WORK}.")
    if any({it.flops_source, it.bytes_source} - {"declared", None} for it in points.values()):
        yield from notes(["* from counters (bytes are a lower bound); else declared."])
    if any((it.share_of_roof.value or 0) > 1 for it in points.values()):
        yield from notes(["Above the roof: the data fit in a cache, or are in single precision."])


def _marked(rate: Figure, source: Source | None) -> Entry:
    return rate if source == "declared" else rate and Remarked(rate, "{}*")


def _giga(rate: float) -> str:
    return significant(rate / 1e9, 3)


SECTION = Section("roofline", _TITLE, _details, _summary)
