"""Reads a run twice, a batch at a time: once to count and sum, and once to keep what fits."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.window import Window
from pyxphi.errors import InputError
from pyxphi.log.reader import Rows
from pyxphi.report.timeline.legend import Group, Legend
from pyxphi.report.timeline.power import Panel, power_panels
from pyxphi.report.timeline.reduction import Census, Choice, Shares, Span
from pyxphi.report.timeline.slices import SLICE_FIELDS, Label, Labels, RankSlices, row_count

_MOST_THREAD_LANES, _MOST_THREAD_LANES_PER_RANK = 1024, 16
_FEWEST_BINS = 8


class Limits(NamedTuple):
    slices: int
    bins: int  # of one lane
    bins_in_all: int
    power_steps: int  # of one curve


class Lane(NamedTuple):
    rank: int
    node: str
    kind: str  # rank, thread or device
    name: str
    short_name: str
    cut_ns: int | None  # where the log of a killed rank ends
    slices: Rows  # SLICE_FIELDS; `label` indexes the timeline's labels
    percent: NDArray[np.uint8] | None  # own time by [group, bin], of all slices, kept or not


@dataclass(frozen=True)
class Timeline:
    span_ns: Span
    groups: list[Group]
    labels: list[Label]
    lanes: list[Lane]
    panels: list[Panel]
    slice_count: int  # in the span, kept or not
    bins: int
    choice: Choice | None  # None where every slice is kept, and then lanes have no `percent`

    @property
    def bin_ns(self) -> float:
        return (self.span_ns[1] - self.span_ns[0]) / self.bins

    def used_groups(self) -> list[int]:
        used: set[int] = set()
        for lane in self.lanes:
            used.update(self.labels[label].group for label in np.unique(lane.slices["label"]))
            if lane.percent is not None:
                used.update(np.flatnonzero(lane.percent.any(axis=1)).tolist())
        return sorted(used)


def span_of(window: Window, span_s: tuple[float, float] | None) -> Span:
    """From the window's first moment to its last, or the part of that which was asked for."""
    first_ns, last_ns = int(window.starts_ns[0]), int(window.ends_ns[-1])
    if span_s is None:
        return first_ns, max(last_ns, first_ns + 1)
    start_ns, end_ns = max(1e9 * span_s[0], first_ns), min(1e9 * span_s[1], last_ns)
    if not start_ns + 1 <= end_ns:
        raise InputError(
            f"the span from {span_s[0]:g} to {span_s[1]:g} s holds none of the timeline, which "
            f"runs from {first_ns / 1e9:g} to {last_ns / 1e9:g} s"
        )
    return round(start_ns), round(end_ns)


def build_timeline(logs: RunLogs, window: Window, span_ns: Span, limits: Limits) -> Timeline:
    labels = Labels(Legend(logs, window))
    most_threads = min(max(_MOST_THREAD_LANES // len(logs.ranks), 1), _MOST_THREAD_LANES_PER_RANK)
    sources = [RankSlices(rank, labels, most_threads) for rank in logs.ranks]
    lane_count = sum(len(source.lanes) for source in sources)
    bins = min(max(limits.bins_in_all // lane_count, _FEWEST_BINS), limits.bins)
    choice, census, percents = None, Census(span_ns), []
    if sum(map(row_count, logs.ranks)) > limits.slices:
        percents = [_survey(source, labels, census, span_ns, bins) for source in sources]
        choice = census.choose(limits.slices) if census.count > limits.slices else None
    lanes = [
        lane
        for number, source in enumerate(sources)
        for lane in _lanes(source, span_ns, choice, percents[number] if choice else None)
    ]
    count = census.count if choice else sum(len(lane.slices) for lane in lanes)
    panels = power_panels(logs, span_ns, limits.power_steps)
    return Timeline(span_ns, labels.legend.groups, labels.all, lanes, panels, count, bins, choice)


def _survey(
    source: RankSlices, labels: Labels, census: Census, span_ns: Span, bins: int
) -> NDArray[np.uint8]:
    shares = Shares(labels, len(source.lanes), span_ns, bins)
    for slices in source.batches(span_ns):
        shares.add(slices)
        census.add(slices)
    return shares.percent()


def _lanes(
    source: RankSlices, span_ns: Span, choice: Choice | None, percents: NDArray[np.uint8] | None
) -> list[Lane]:
    batches = [rows[choice.keeps(rows)] if choice else rows for rows in source.batches(span_ns)]
    kept = np.concatenate([np.empty(0, SLICE_FIELDS), *batches])
    rank, lanes = source.rank, []
    for number, names in enumerate(source.lanes):
        slices = kept[kept["lane"] == number]
        percent = None if percents is None else percents[number]
        if names.kind == "rank" or len(slices) or (percent is not None and percent.any()):
            lanes.append(Lane(rank.number, rank.node, *names, _cut_ns(rank), slices, percent))
    return lanes


def _cut_ns(rank: AlignedRank) -> int | None:
    return None if rank.log.attrs().get("complete") else rank.end_ns
