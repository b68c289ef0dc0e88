"""What a reader of the timeline must know."""

from pyxphi.analysis.device_work import intervals_are_whole
from pyxphi.analysis.energy.summary import window_totals
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.window import Window
from pyxphi.report.timeline.build import Timeline
from pyxphi.report.wording import explanation, figure


def timeline_notes(timeline: Timeline, logs: RunLogs, window: Window, narrowing: str) -> list[str]:
    """`narrowing` says how to ask for a shorter span."""
    notes = []
    if choice := timeline.choice:
        kept = sum(len(lane.slices) for lane in timeline.lanes)
        stretches = [
            f"{start / 1e9:.6f} to {end / 1e9:.6f} s" for start, end in choice.stretches_ns
        ]
        notes.append(
            f"Aggregated: each lane is summed into {timeline.bins:,} bins of "
            f"{duration_text(timeline.bin_ns)}. Of {timeline.slice_count:,} calls, {kept:,} are "
            f"also kept as they were: all that last {duration_text(choice.shortest_ns)} or more"
            + (f", and all from {', '.join(stretches)}" if stretches else "")
            + f". To see every call elsewhere, use {narrowing}."
        )
    if timeline.span_ns[1] - timeline.span_ns[0] < window.ends_ns[-1] - window.starts_ns[0]:
        notes.append(
            "The timeline covers the span that was asked for; the other figures do not change."
        )
    if window.region is not None and len(window.starts_ns) > 1:
        notes.append(f"The timeline includes the time between the calls of {window.region}.")
    if any(lane.cut_ns is not None for lane in timeline.lanes):
        notes.append("A red mark is the last known moment of a log that was cut short.")
    if not all(map(intervals_are_whole, logs.ranks)):
        notes.append("Some kernels were not timed, so a device was busier than it is shown to be.")
    if any(curve.is_averaged for panel in timeline.panels for curve in panel.curves):
        notes.append("Aggregated: a step of a power curve is the mean over several readings.")
    if not timeline.panels:
        energy = window_totals(logs, window)
        why = f": {explanation(energy)}" if energy["reason"] else " in this span"
        notes.append(f"There is no power curve{why}.")
    return notes


def duration_text(time_ns: float) -> str:
    for unit_ns, unit in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")):
        if time_ns >= unit_ns:
            return f"{figure(time_ns / unit_ns)} {unit}"
    return f"{figure(time_ns)} ns"
