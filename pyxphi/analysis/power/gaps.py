"""Where in the window a sensor's readings are missing or flawed."""

from typing import Any

import numpy as np

from pyxphi.analysis.power.series import Flaw, PowerSeries
from pyxphi.analysis.window import Window

MOST_LISTED = 20

_CAUSES = {
    Flaw.FAILED_READS: "failed reads",
    Flaw.NO_READINGS: "no readings",
    Flaw.RESET: "the counter dropped, and no wrap explains it",
    Flaw.STOOD_STILL: "the counter stood still",
    Flaw.MAY_HAVE_WRAPPED: "no readings for as long as the counter takes to wrap",
    Flaw.JUMP: "the counter jumped by more than the sensor can draw",
}


def gaps_of(series: PowerSeries, window: Window) -> list[dict[str, Any]]:
    """The largest, unbridged ones first, in order of time.

    A `bridged` gap is in the totals: by the counter's next reading, or by the power beside it.
    """
    if not window.length_ns:
        return []
    starts_ns, ends_ns, flaws, bridged = (
        np.concatenate(parts) for parts in zip(_inner(series), _outer(series, window), strict=True)
    )
    overlaps_ns = window.overlap_ns(starts_ns, ends_ns)
    largest = np.lexsort((-overlaps_ns, bridged))
    listed = largest[overlaps_ns[largest] > 0][:MOST_LISTED]
    return [
        {
            "sensor": series.name,
            "node": series.node,
            "start_s": int(starts_ns[index]) / 1e9,
            "end_s": int(ends_ns[index]) / 1e9,
            "cause": _CAUSES[Flaw(flaws[index])],
            "bridged": bool(bridged[index]),
        }
        for index in sorted(listed, key=starts_ns.__getitem__)
    ]


def _inner(series: PowerSeries) -> tuple[Any, ...]:
    """Runs of intervals with the same flaw."""
    flaws = series.flaws if series.flaws is not None else ~series.known * int(Flaw.NO_READINGS)
    kinds = 2 * flaws.astype(np.int8) + series.known
    edges = np.flatnonzero(np.diff(kinds, prepend=np.int8(-1), append=np.int8(-1)))
    firsts, stops = edges[:-1], edges[1:]
    is_flawed = flaws[firsts] != Flaw.NONE
    firsts, stops = firsts[is_flawed], stops[is_flawed]
    return series.time_ns[firsts], series.time_ns[stops], flaws[firsts], series.known[firsts]


def _outer(series: PowerSeries, window: Window) -> tuple[Any, ...]:
    """Before the first reading and after the last. Less than a reading's interval is no gap."""
    start_ns, end_ns = int(window.starts_ns[0]), int(window.ends_ns[-1])
    spans = [(start_ns, end_ns, 0)]
    if len(series.time_ns):
        first_ns, last_ns = int(series.time_ns[0]), int(series.time_ns[-1])
        spans = [(start_ns, first_ns, series.held_ns[0]), (last_ns, end_ns, series.held_ns[1])]
    spans = [
        span for span in spans if span[1] - span[0] > (1.5 * series.sampling_ns if span[2] else 0)
    ]
    starts_ns, ends_ns, held_ns = np.array(spans, np.int64).reshape(-1, 3).T
    return starts_ns, ends_ns, np.full(len(spans), Flaw.NO_READINGS), held_ns > 0
