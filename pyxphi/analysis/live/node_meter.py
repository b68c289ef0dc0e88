"""One node's watts now and joules so far, by the report's rules.

A sensor's joules are those of its newest rows, which are worked out anew each time, and a sum for
all earlier time. That sum grows as rows are forgotten. It is read from the whole logs only at
first, and again if what it rests on changes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.energy.totals import ROUNDING_NS
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, total
from pyxphi.analysis.live.power_rows import PowerRows
from pyxphi.analysis.power.nodes import (
    Integral,
    Piece,
    gather_pieces,
    integral_of,
    judged,
    mirrors_among,
    observation,
    sensor_series,
)
from pyxphi.analysis.power.series import PowerSeries, Sensor
from pyxphi.analysis.rank import AlignedRank
from pyxphi.analysis.spans import Spans
from pyxphi.log import counted_sensors
from pyxphi.log.reader import open_rank
from pyxphi.log.tables.power import Description

STILL_READING = Unavailable("the earlier readings are still being added up")
_NO_READINGS = Unavailable("no counted sensor has readings", "see `pyxphi doctor` on that node")
_NOW_NS = 2 * 10**9  # the time over which the present power is the mean
_EVER_NS = 2**62


@dataclass(frozen=True)
class Reading:
    power_w: Figure
    energy_j: Figure
    sensors: list[Sensor]  # each with its place in the total


class _Basis(NamedTuple):
    """All that a sensor's earlier joules rest on."""

    until_ns: int
    window_edges_ns: list[int]
    rows: dict[int, int]  # by owner


class NodeMeter:
    """The ranks that it is given are all of one node, and their logs are `PowerRows`."""

    def __init__(self) -> None:
        self._earlier: dict[Description, tuple[_Basis, Integral]] = {}

    def read(self, ranks: Sequence[AlignedRank], window: Spans, now_ns: int) -> Reading:
        """Returns the figures at a moment, and then forgets the rows that are no longer needed."""
        found = {pieces[0].description: pieces for pieces in gather_pieces(ranks)}
        bases = {each: _basis(pieces, window) for each, pieces in found.items()}
        now_ns = max([now_ns, *(basis.until_ns for basis in bases.values())])
        so_far = _between(window, -_EVER_NS, now_ns)
        series, earlier, integrals = {}, {}, {}
        for each, pieces in found.items():
            until_ns = bases[each].until_ns
            start_ns = max(until_ns, int(window.starts_ns[0]))
            end_ns = max(min(now_ns, int(window.ends_ns[-1])), start_ns)
            series[each] = sensor_series(pieces, ranks, (start_ns, end_ns))
            earlier[each] = self._earlier_sum(each, bases[each])
            newest = integral_of(series[each], _between(so_far, until_ns, _EVER_NS))
            integrals[each] = (earlier[each] or Integral()) + newest
        present = Spans.covering([max(now_ns - _NOW_NS, window.starts_ns[0])], [now_ns])
        reading = _reading(found, series, integrals, present)
        if sum(cast(PowerRows, rank.log).trim() for rank in ranks):
            for each, pieces in found.items():
                if (before := earlier[each]) is not None:
                    basis = _basis(pieces, window)
                    part = _between(window, bases[each].until_ns, basis.until_ns)
                    self._earlier[each] = basis, before + integral_of(series[each], part)
        is_whole = None not in earlier.values()
        return reading if is_whole else replace(reading, energy_j=STILL_READING)

    def backlog(self, ranks: Sequence[AlignedRank], window: Spans) -> Iterator[Callable[[], None]]:
        """Yields a task for each sensor whose earlier readings have to be added up."""
        for pieces in gather_pieces(ranks):
            if self._earlier_sum(pieces[0].description, basis := _basis(pieces, window)) is None:
                yield partial(self._add_up, pieces, ranks, window, basis)

    def _add_up(
        self, pieces: list[Piece], ranks: Sequence[AlignedRank], window: Spans, basis: _Basis
    ) -> None:
        whole = [replace(each, rank=with_whole_log(each.rank)) for each in pieces]
        series = sensor_series(whole, ranks, (int(window.starts_ns[0]), int(window.ends_ns[-1])))
        integral = integral_of(series, _between(window, -_EVER_NS, basis.until_ns))
        self._earlier[pieces[0].description] = basis, integral

    def _earlier_sum(self, sensor: Description, basis: _Basis) -> Integral | None:
        if not basis.window_edges_ns:
            return Integral()
        known_basis, integral = self._earlier.get(sensor, (None, None))
        return integral if known_basis == basis else None


def with_whole_log(rank: AlignedRank) -> AlignedRank:
    return replace(rank, log=open_rank(rank.log.path.parent, rank.number))


def _basis(pieces: list[Piece], window: Spans) -> _Basis:
    """The earlier time ends with the last row that is held as context only."""
    tables = [
        (it.rank.number, cast(PowerRows, it.rank.log).held[it.table], it.rank.read(it.table))
        for it in filter(len, pieces)
    ]
    ends_ns = (int(rows["time_ns"][held.context - 1]) for _, held, rows in tables if held.context)
    until_ns = max(ends_ns, default=-_EVER_NS)
    earlier = _between(window, -_EVER_NS, until_ns)
    counts = {n: held.first + int(np.sum(rows["time_ns"] <= until_ns)) for n, held, rows in tables}
    edges_ns = [*earlier.starts_ns.tolist(), *earlier.ends_ns.tolist()]
    return _Basis(until_ns, edges_ns, {rank: count for rank, count in counts.items() if count})


def _between(spans: Spans, start_ns: int, end_ns: int) -> Spans:
    starts_ns, ends_ns = np.maximum(spans.starts_ns, start_ns), np.minimum(spans.ends_ns, end_ns)
    return Spans(starts_ns[starts_ns < ends_ns], ends_ns[starts_ns < ends_ns])


def _reading(
    found: dict[Description, list[Piece]],
    series: dict[Description, PowerSeries],
    integrals: dict[Description, Integral],
    present: Spans,
) -> Reading:
    mirrors = mirrors_among([pieces[0] for pieces in found.values()])
    observed = {
        each: observation(pieces, integrals[each], each in mirrors)
        for each, pieces in found.items()
        if series[each].sensor.ranks
    }
    run_ns = max((each.length_ns for each in integrals.values()), default=0)
    choice = counted_sensors.choose(observed, run_ns / NS_PER_S)
    now = {each: integral_of(series[each], present) for each in choice.summed}
    return Reading(
        _sum(now, lambda it: NS_PER_S * it.energy_j / it.known_ns, lambda it: not it.known_ns),
        _sum(
            {each: integrals[each] for each in choice.summed},
            lambda it: it.energy_j,
            lambda it: it.length_ns - it.known_ns > ROUNDING_NS,
        ),
        [judged(series[each].sensor, each, choice, each in mirrors) for each in found],
    )


def _sum(
    integrals: dict[Description, Integral],
    term_of: Callable[[Integral], float],
    is_partial: Callable[[Integral], bool],
) -> Figure:
    quality = Quality.PARTIAL * any(map(is_partial, integrals.values()))
    terms = (
        Value(term_of(integral), quality | Quality.MODELLED * (sensor.source == "modelled"))
        for sensor, integral in integrals.items()
        if integral.known_ns
    )
    return total(terms, _NO_READINGS)
