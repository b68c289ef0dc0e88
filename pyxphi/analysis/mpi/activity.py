"""What the ranks did in MPI: calls, traffic, who waited for whom, and the critical path."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.breakdown import Breakdown, Part, RankTime, breakdown_of
from pyxphi.analysis.logs import RunLogs
from pyxphi.analysis.mpi.waits import WAIT_KINDS
from pyxphi.analysis.pop.efficiencies import explanation
from pyxphi.analysis.spans import Times
from pyxphi.analysis.window import Window

OUTSIDE_REGIONS = "(outside all regions)"
MOST_AWAITED_RANKS = 16
TRAFFIC_COLUMNS = ("sender", "receiver", "messages", "bytes")
WAIT_COLUMNS = ("waiter", "awaited", "waiting_s", *(f"{kind}_s" for kind in WAIT_KINDS))


def mpi_activity(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The `mpi` of `report --json`. The two matrices are sparse, as one list for each column."""
    return logs.cached(("mpi activity", window), lambda: _activity(breakdown_of(logs, window)))


def _activity(parts: Breakdown) -> dict[str, Any]:
    sections: dict[str, tuple[Part, Callable[[Breakdown], Any]]] = {
        "functions": ("calls", _functions),
        "traffic": ("calls", _traffic),
        "regions": ("useful", _regions),
        "waits": ("waits", _waits),
        "awaited_s": ("waits", _awaited_s),
        "critical_path": ("waits", _critical_path),
    }
    activity: dict[str, Any] = {"unavailable": {}}
    for name, (part, build) in sections.items():
        error = parts.unavailable.get(part)
        activity[name] = None if error else build(parts)
        if error:
            activity["unavailable"][name] = explanation(error)
    return activity


def _functions(parts: Breakdown) -> dict[str, dict[str, float]]:
    names = parts.catalogue.functions
    sums = zip(names, parts.function_sums[: len(names)].tolist(), strict=False)
    figures = {
        name: {"calls": calls, "total_s": total_ns / 1e9, "bytes": size}
        for name, (calls, total_ns, size) in sums
        if name.startswith("MPI_") and (calls or total_ns)
    }
    return dict(sorted(figures.items(), key=lambda item: -item[1]["total_s"]))


def _traffic(parts: Breakdown) -> dict[str, list[int]]:
    return dict(zip(TRAFFIC_COLUMNS, np.concatenate(parts.traffic).T.tolist(), strict=True))


def wait_columns(by_waiter: Iterable[NDArray[np.float64]]) -> dict[str, NDArray[Any]]:
    """WAIT_COLUMNS, from `Breakdown.waits`."""
    rows = np.concatenate([np.empty((0, 2 + len(WAIT_KINDS))), *by_waiter]).T
    columns = (*rows[:2].astype(np.int64), rows[2:].sum(axis=0), *rows[2:])
    return dict(zip(WAIT_COLUMNS, columns, strict=True))


def _waits(parts: Breakdown) -> dict[str, list[float]]:
    """In time every rank waits for every other in collectives, so not all pairs can be listed."""
    longest = (
        rows[np.sort(np.argsort(-rows[:, 2:].sum(axis=1), kind="stable")[:MOST_AWAITED_RANKS])]
        for rows in parts.waits
    )
    return {name: column.tolist() for name, column in wait_columns(longest).items()}


def _awaited_s(parts: Breakdown) -> list[float]:
    columns = wait_columns(parts.waits)
    seconds = np.bincount(columns["awaited"], columns["waiting_s"], parts.size)
    return list(map(float, seconds))


class _ByName:
    """Turns arrays by path into one matrix of seconds, [rank, region name]."""

    def __init__(self, parts: Breakdown) -> None:
        self._ranks = parts.ranks
        numbers: dict[str, int] = {}
        self._numbers_of_paths = [
            [
                numbers.setdefault(name, len(numbers))
                for name in (OUTSIDE_REGIONS, *time.rank.log.paths.name[1:])
            ]
            for time in parts.ranks
        ]
        self.names = list(numbers)

    def seconds(self, pick: Callable[[RankTime], Times | None]) -> NDArray[np.float64]:
        pairs = zip(self._numbers_of_paths, self._ranks, strict=True)
        return (
            np.array([np.bincount(own, pick(time), len(self.names)) for own, time in pairs]) / 1e9
        )


def _regions(parts: Breakdown) -> dict[str, dict[str, Any]]:
    """Self time, with each rank's MPI calls taken out of its useful time."""
    if parts.size == 1:
        return {}
    by_name = _ByName(parts)
    mpi_s = by_name.seconds(lambda time: time.path_mpi_ns)
    useful_s = np.maximum(by_name.seconds(lambda time: time.path_ns) - mpi_s, 0)
    has_waits = "waits" not in parts.unavailable
    waiting_s = by_name.seconds(lambda time: time.path_waiting_ns) if has_waits else mpi_s
    busiest = int(np.argmax([time.useful_ns for time in parts.ranks]))
    total_s = (useful_s + mpi_s).sum(axis=0)
    return {
        by_name.names[region]: {
            "useful_mean_s": float(useful_s[:, region].mean()),
            "useful_max_s": float(useful_s[:, region].max()),
            "useful_on_busiest_rank_s": float(useful_s[busiest, region]),
            "mpi_mean_s": float(mpi_s[:, region].mean()),
            "waiting_mean_s": float(waiting_s[:, region].mean()) if has_waits else None,
        }
        for region in np.argsort(-total_s, kind="stable")
        if total_s[region]
    }


def _critical_path(parts: Breakdown) -> dict[str, Any]:
    by_name = _ByName(parts)
    path_s = by_name.seconds(lambda time: time.path_critical_ns)
    by_region_s = path_s.sum(axis=0)
    return {
        "length_s": float(path_s.sum()),
        "ranks_s": path_s.sum(axis=1).tolist(),
        "regions_s": {
            by_name.names[region]: float(by_region_s[region])
            for region in np.argsort(-by_region_s, kind="stable")
            if by_region_s[region] and parts.size > 1
        },
    }
