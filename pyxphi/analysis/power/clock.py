"""Puts a remote agent's readings on the aligned clock."""

import numpy as np

from pyxphi.log.contents import Rows

_SPAN_NS = 2_000_000_000  # one measurement in each follows the drift
_GOOD_ROUND_TRIP_NS = 1_000_000


def quickest_pings(pings: Rows) -> Rows:
    """The quickest ping of each connection in each span of time, in order of time."""
    keys = pings["round_trip_ns"], pings["connection"], pings["time_ns"] // _SPAN_NS
    order = np.lexsort(keys)
    is_first = np.any([np.diff(key[order], prepend=-1) for key in keys[1:]], axis=0)
    return np.asarray(pings[order[is_first]])


def on_aligned_clock(rows: Rows, pings: Rows) -> Rows:
    """The rows with the agent's stamps in place of their times of arrival.

    Each connection is aligned by itself, since the other machine may have restarted.
    """
    rows = rows.copy()
    for connection in np.unique(pings["connection"]):
        chosen = (rows["status"] == 0) & (rows["connection"] == connection)
        best = _trusted(pings, connection)
        offsets_ns = best["time_ns"] + best["round_trip_ns"] // 2 - best["agent_ns"]
        # Relative to the first, because two machines' clocks may differ by more than a float holds.
        agent_ns, origin_ns = rows["agent_ns"][chosen], best["agent_ns"][0]
        drift_ns = np.interp(
            agent_ns - origin_ns, best["agent_ns"] - origin_ns, offsets_ns - offsets_ns[0]
        )
        rows["time_ns"][chosen] = agent_ns + offsets_ns[0] + drift_ns.astype(np.int64)
    return rows


def clock_errors_ns(pings: Rows) -> list[int]:
    """The bound on the error of each connection's alignment."""
    connections = np.unique(pings["connection"])
    return [int(_trusted(pings, each)["round_trip_ns"].max()) // 2 for each in connections]


def _trusted(pings: Rows, connection: int) -> Rows:
    """Leaves out a ping so slow that a line between its neighbours is more exact."""
    own = pings[pings["connection"] == connection]
    limit_ns = max(_GOOD_ROUND_TRIP_NS, 2 * own["round_trip_ns"].min())
    return np.asarray(own[own["round_trip_ns"] <= limit_ns])
