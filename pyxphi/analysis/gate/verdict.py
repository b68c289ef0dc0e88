"""What changed between two groups of repeats, and whether that fails a limit.

docs/gate.md gives the rules, and how often they err.
"""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pyxphi.analysis.figure import Figure, Unavailable, total
from pyxphi.analysis.gate.repeats import TOTAL, Amounts, Part, Repeat, read_repeats, refuse_unlike
from pyxphi.analysis.intervals import ENOUGH_REPEATS, Estimate, LogRatio, estimates, log_ratio
from pyxphi.analysis.logs import Map, map_here
from pyxphi.errors import InputError

Measure = Literal["time_s", "energy_j"]
Verdict = Literal["fail", "pass", "undecided"]

MAIN_SHARE = 0.05  # of the total: a smaller part cannot fail the gate
MOST_REPEATS = 1000
_FALSE_ALARMS = 0.05  # for all the figures together
_SMALLEST_CHANGE = 0.001  # so that rounding errors are no change
_FINEST_RESOLUTION = 0.01  # no number of repeats would rule out twice a limit of 0


@dataclass(frozen=True)
class Change:
    """One part's time or joules in the two groups."""

    part: Part
    measure: Measure
    baseline: Estimate
    candidate: Estimate
    quality: int
    ratio: LogRatio | None  # None without repeats, or where one group lacks the part
    is_main: bool
    is_changed: bool = False
    fails: bool = False
    is_undecided: bool = False

    @property
    def fraction(self) -> Estimate | None:
        """The candidate's rise over the baseline. It is None where one group lacks the part."""
        if not (self.baseline.mean and self.candidate.mean):
            return None
        if self.ratio is None:
            return Estimate(self.candidate.mean / self.baseline.mean - 1)
        steps = (0, -self.ratio.half_width, self.ratio.half_width)
        return Estimate(*(math.expm1(self.ratio.value + step) for step in steps))


@dataclass(frozen=True)
class Gate:
    baseline: Sequence[Repeat]
    candidate: Sequence[Repeat]
    region: str | None
    limit_percent: float | None
    changes: Sequence[Change]  # the totals, and then the parts by the size of their change in time
    unavailable: dict[tuple[Part, Measure], Unavailable]
    repeats_needed: int | None = None  # in each group, if undecided; up to `MOST_REPEATS`

    @property
    def has_intervals(self) -> bool:
        return max(len(self.baseline), len(self.candidate)) > 1

    @property
    def verdict(self) -> Verdict | None:
        if self.limit_percent is None:
            return None
        if any(each.fails for each in self.changes):
            return "fail"
        return "undecided" if any(each.is_undecided for each in self.changes) else "pass"


def compare_groups(
    baseline: Sequence[str | os.PathLike[str]],
    candidate: Sequence[str | os.PathLike[str]],
    limit_percent: float | None = None,
    region: str | None = None,
    time_only: bool = False,
    totals_only: bool = False,
    map_: Map = map_here,
) -> Gate:
    if not (baseline and candidate):
        raise InputError(f"the {'candidate' if baseline else 'baseline'} has no runs; name some")
    before, after = (read_repeats(it, region, time_only, map_) for it in (baseline, candidate))
    refuse_unlike(before, after)
    return judge(before, after, limit_percent, region, totals_only)


def parse_percent(given: object) -> float:
    """Reads a limit such as 5 or "5%"."""
    try:
        if 0 <= (percent := float(str(given).strip().removesuffix("%"))) < math.inf:
            return percent
    except ValueError:
        pass
    raise InputError(f"the limit cannot be {given!r}; give a percentage from 0 up, such as 2.5")


def judge(
    baseline: Sequence[Repeat],
    candidate: Sequence[Repeat],
    limit_percent: float | None,
    region: str | None = None,
    totals_only: bool = False,
) -> Gate:
    found = dict(_changes(baseline, candidate))
    unavailable = {key: it for key, it in found.items() if isinstance(it, Unavailable)}
    changes = [each for each in found.values() if isinstance(each, Change)]
    main_count = sum(each.is_main for each in changes)
    changes = [
        replace(it, is_changed=_stands_out(it, main_count if it.is_main else len(changes)))
        for it in changes
    ]
    gate = Gate(baseline, candidate, region, limit_percent, changes, unavailable)
    return gate if limit_percent is None else _with_verdict(gate, limit_percent / 100, totals_only)


def _with_verdict(gate: Gate, limit: float, totals_only: bool) -> Gate:
    # More threads or ranks, or work that has moved, can raise a part of a program that got cheaper.
    has_fallen = {
        each.measure: each.is_changed and each.candidate.mean < (1 - limit) * each.baseline.mean
        for each in gate.changes
        if each.part == TOTAL
    }

    def is_judged(change: Change) -> bool:
        is_excused = totals_only or has_fallen[change.measure]
        return change.part == TOTAL or (change.is_main and not is_excused)

    rule = _Rule(limit, _FALSE_ALARMS / sum(map(is_judged, gate.changes)))
    changes = [rule.applied(each) if is_judged(each) else each for each in gate.changes]
    gate = replace(gate, changes=changes)
    if gate.verdict != "undecided":
        return gate
    ratios = [each.ratio for each in changes if each.is_undecided and each.ratio]
    least = max(min(len(gate.baseline), len(gate.candidate)) + 1, ENOUGH_REPEATS)
    counts = (count for count in range(least, MOST_REPEATS + 1) if rule.is_settled(ratios, count))
    return replace(gate, repeats_needed=next(counts, None))


def _changes(
    baseline: Sequence[Repeat], candidate: Sequence[Repeat]
) -> Iterator[tuple[tuple[Part, Measure], Change | Unavailable]]:
    def samples(part: Part, measure: Measure) -> list[list[Figure]]:
        return [
            [getattr(run.amounts.get(part, Amounts()), measure) for run in group]
            for group in (baseline, candidate)
        ]

    def means(part: Part, measure: Measure) -> list[float]:
        return [(total(it) / len(it)).value or 0 for it in samples(part, measure)]

    runs = [*baseline, *candidate]
    # A run that was not sampled, say, has not lost its functions.
    kinds = set.intersection(*({part.kind for part in run.amounts} for run in runs))
    parts = dict.fromkeys(part for run in runs for part in run.amounts if part.kind in kinds)
    sizes_s = {
        part: abs(after - before) for part in parts for before, after in [means(part, "time_s")]
    }
    measures: list[Measure] = ["time_s", "energy_j"] if baseline[0].sensors else ["time_s"]
    totals = {measure: means(TOTAL, measure) for measure in measures}
    for part in sorted(parts, key=lambda it: (it != TOTAL, -sizes_s[it])):
        for measure in measures:
            yield (part, measure), _change(part, measure, samples(part, measure), totals[measure])


def _change(
    part: Part, measure: Measure, samples: list[list[Figure]], totals: list[float]
) -> Change | Unavailable:
    if not (summed := total(each for sample in samples for each in sample)):
        return summed
    before, after = ([each.value or 0.0 for each in sample] for sample in samples)
    baseline, candidate = filter(None, estimates([before, after]))
    ratio = log_ratio(after, before) if baseline.mean and candidate.mean else None
    share = max(baseline.mean / totals[0], candidate.mean / totals[1])
    return Change(part, measure, baseline, candidate, summed.quality, ratio, share >= MAIN_SHARE)


def _stands_out(change: Change, figure_count: int) -> bool:
    """Tells whether a change is real, by a t-test with Bonferroni's correction."""
    if change.ratio is None:
        # A brief part may have 0 J in one group, so its time tells whether it is there.
        is_new_or_gone = change.measure == "time_s" and change.fraction is None
        return is_new_or_gone and bool(change.baseline.low or change.candidate.low)
    margin = change.ratio.margin(_FALSE_ALARMS / 2 / figure_count)
    return abs(change.ratio.value) > max(margin, _SMALLEST_CHANGE)


@dataclass(frozen=True)
class _Rule:
    limit: float  # as a fraction
    tail: float  # each figure's chance of a false alarm

    def applied(self, change: Change) -> Change:
        if (ratio := change.ratio) is None:
            return replace(change, is_undecided=change.part == TOTAL)
        if self._fails(ratio):
            return replace(change, is_changed=True, fails=True)
        rise, high = (math.expm1(ratio.value + step) for step in (0, ratio.half_width))
        is_past_limit = rise > max(self.limit, _SMALLEST_CHANGE)
        if change.part == TOTAL:
            is_open = is_past_limit or high > self.limit + self._resolution
        else:  # A part as noisy as the waiting in MPI would otherwise leave every verdict open.
            is_open = is_past_limit and ratio.value > ratio.half_width
        return replace(change, is_undecided=is_open)

    def is_settled(self, ratios: Sequence[LogRatio], count: int) -> bool:
        """Tells whether `count` repeats would make a rise fail, or all wide intervals narrow."""
        # A rise with a wide interval may prove smaller, so one standard error is taken off it.
        rises = (
            it if self._is_narrow(it) else it._replace(value=it.value - it.standard_error)
            for it in ratios
        )
        return any(self._fails(it.with_repeats(count)) for it in rises) or all(
            self._is_narrow(it.with_repeats(count)) and not self._is_narrow(it) for it in ratios
        )

    @property
    def _resolution(self) -> float:
        return max(self.limit, _FINEST_RESOLUTION)

    def _is_narrow(self, ratio: LogRatio) -> bool:
        return ratio.half_width <= math.log1p(self._resolution / (1 + self.limit))

    def _fails(self, ratio: LogRatio) -> bool:
        past_limit = math.log1p(self.limit) + ratio.standard_error
        return ratio.value > max(past_limit, ratio.margin(self.tail), _SMALLEST_CHANGE)
