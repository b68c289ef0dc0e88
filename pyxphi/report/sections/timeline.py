"""What each rank and device did when, with the power beneath."""

from collections.abc import Iterator

from pyxphi.analysis.device_work import intervals_are_whole
from pyxphi.report.blocks import Block, Canvas, Chart, Picture
from pyxphi.report.section import Report, Section
from pyxphi.report.timeline.build import Timeline, build_timeline
from pyxphi.report.timeline.chart import FIGURE_LIMITS, timeline_figure
from pyxphi.report.timeline.packing import packed_timeline
from pyxphi.report.wording import duration_text, explanation


def _details(report: Report) -> Iterator[Block]:
    def chart() -> Chart:
        what = "the sampled function" if report.has_samples_alone else "the innermost region"
        caption = f"A lane shows {what}, and its strip MPI calls or copies."
        return Chart(timeline_figure(build_timeline(report, FIGURE_LIMITS)), caption)

    def canvas() -> Canvas:
        timeline, packed = packed_timeline(report)
        notes = list(_notes(timeline, report))
        return Canvas("timeline.html", {"timeline": timeline, "packed": packed, "notes": notes})

    yield Picture("timeline", chart, canvas)


def _notes(timeline: Timeline, report: Report) -> Iterator[str]:
    window = report.run.window
    if report.has_samples_alone:
        yield "Lanes show sampled functions, so a short call may be missing, or look longer."
    if selection := timeline.selection:
        kept = sum(len(lane.slices) for lane in timeline.lanes)
        stretches = [f"{a / 1e9:.6f} to {b / 1e9:.6f} s" for a, b in selection.stretches_ns]
        yield (
            f"Aggregated: each lane is summed into {timeline.bins:,} bins of "
            f"{duration_text(timeline.bin_ns)}. Of {timeline.slice_count:,} calls, {kept:,} are "
            f"also kept as they were: all that last {duration_text(selection.shortest_ns)} or more"
            + (f", and all from {', '.join(stretches)}" if stretches else "")
            + ". To see every call elsewhere, use report --html FILE --span FROM:TO."
        )
    if timeline.span_ns[1] - timeline.span_ns[0] < window.ends_ns[-1] - window.starts_ns[0]:
        yield "The timeline covers the span that was asked for; the other figures do not change."
    if window.region is not None and len(window.starts_ns) > 1:
        yield f"The timeline includes the time between the calls of {window.region}."
    if any(lane.cut_ns is not None for lane in timeline.lanes):
        yield "A red mark is the last known moment of a log that is not finished."
    if not all(map(intervals_are_whole, report.logs.ranks)):
        yield "Some kernels were not timed, so a device was busier than it is shown to be."
    if any(curve.is_averaged for panel in timeline.panels for curve in panel.curves):
        yield "Aggregated: a step of a power curve is the mean over several readings."
    if not timeline.panels:
        total_j = report.energy_totals.total_j
        why = " in this span" if total_j else f": {explanation(total_j)}"
        yield f"There is no power curve{why}."


SECTION = Section("timeline", "Timeline", _details)
