"""A run's power sensors: as series, as totals and as a table."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.power.nodes import node_series
from pyxphi.analysis.power.series import PowerSeries
from pyxphi.analysis.power.totals import totals
from pyxphi.analysis.window import Window, window_of

if TYPE_CHECKING:
    import pandas as pd

_MOST_KEPT_READINGS = 4_000_000
_FRAME_COLUMNS = ["node", "sensor", "scope", "source", "counted", "time_s", "power_w", "energy_j"]


def series_by_node(logs: RunLogs) -> Iterator[list[PowerSeries]]:
    """Every sensor of every node, once. The counted ones add up to the run's energy.

    A sensor that never gave a reading is there too, with empty arrays. Of a large run only the
    first nodes are kept, and the others are read anew each time.
    """
    by_node: dict[str, list[AlignedRank]] = {}
    for rank in logs.ranks:
        by_node.setdefault(rank.node, []).append(rank)
    program = window_of(logs)
    span_ns = int(program.starts_ns[0]), int(program.ends_ns[-1])
    kept: dict[str, list[PowerSeries]] = logs.cached("power series", dict)
    readings = 0
    for node, ranks in by_node.items():
        of_node = kept[node] if node in kept else node_series(ranks, span_ns)
        if readings < _MOST_KEPT_READINGS:
            kept[node] = of_node
        readings += sum(len(series.time_ns) for series in of_node)
        yield of_node


def power_series(logs: RunLogs) -> list[PowerSeries]:
    """All nodes' readings at once."""
    return list(chain.from_iterable(series_by_node(logs)))


def energy_totals(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The `energy` object of `report --json`, without its regions. docs/sensors.md has the keys."""
    all_series = chain.from_iterable(series_by_node(logs))
    return logs.cached(("energy totals", window), lambda: totals(logs, all_series, window))


def power_frame(logs: RunLogs) -> "pd.DataFrame":
    """A row per good reading. `energy_j` counts from the program's start, and leaves out gaps.

    A counter's `power_w` is its mean since the reading before. It is NaN across a gap.
    """
    import pandas as pd

    frames = [
        pd.DataFrame(
            {
                "node": series.node,
                "sensor": series.name,
                "scope": series.scope,
                "source": series.source,
                "counted": series.counted,
                "time_s": series.time_ns / 1e9,
                "power_w": watts_of(series),
                "energy_j": series.energy_between(0, series.time_ns),
            }
        )
        for series in power_series(logs)
        if len(series.time_ns)
    ]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=_FRAME_COLUMNS)


def watts_of(series: PowerSeries) -> np.ndarray[Any, np.dtype[np.float64]]:
    """One value for each reading, as `power_frame` has them."""
    if series.reading == "power":
        return series.values
    starts_ns, ends_ns = series.time_ns[:-1], series.time_ns[1:]
    watts = 1e9 * series.energy_between(starts_ns, ends_ns) / (ends_ns - starts_ns)
    return np.append(np.nan, np.where(series.known, watts, np.nan))[: len(series.time_ns)]
