"""Puts a remote agent's readings on the aligned clock."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]

_SPAN_NS = 2_000_000_000  # one measurement in each follows the drift
_GOOD_ROUND_TRIP_NS = 1_000_000


def on_aligned_clock(rows: Rows, pings: Rows) -> tuple[Rows, int | None]:
    """The rows with the agent's stamps in place of their times of arrival, and the error bound.

    Each connection is aligned by itself, since the other machine may have restarted.
    """
    rows = rows.copy()
    good = rows["status"] == 0
    errors_ns = []
    for connection in np.unique(rows["connection"][good]):
        chosen = good & (rows["connection"] == connection)
        best = _quickest(pings[pings["connection"] == connection])
        if not len(best):
            continue  # the agent answers before it samples, so only a damaged log lacks them
        offsets_ns = best["time_ns"] + best["round_trip_ns"] // 2 - best["agent_ns"]
        # Relative to the first, because two machines' clocks may differ by more than a float holds.
        agent_ns, origin_ns = rows["agent_ns"][chosen], best["agent_ns"][0]
        drift_ns = np.interp(
            agent_ns - origin_ns, best["agent_ns"] - origin_ns, offsets_ns - offsets_ns[0]
        )
        rows["time_ns"][chosen] = agent_ns + offsets_ns[0] + drift_ns.astype(np.int64)
        errors_ns.append(int(best["round_trip_ns"].max()) // 2)
    return rows, max(errors_ns, default=None)


def _quickest(pings: Rows) -> Rows:
    """The quickest of each span, unless a line between its neighbours would be more exact."""
    if not len(pings):
        return pings
    spans = pings["time_ns"] // _SPAN_NS
    order = np.lexsort((pings["round_trip_ns"], spans))
    best = pings[order[np.unique(spans[order], return_index=True)[1]]]
    limit_ns = max(_GOOD_ROUND_TRIP_NS, 2 * best["round_trip_ns"].min())
    return best[best["round_trip_ns"] <= limit_ns]
