"""What the ranks did in MPI: calls, traffic, who waited for whom, and the critical path."""

from collections.abc import Callable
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
TRAFFIC_COLUMNS = ("sender", "receiver", "messages", "bytes")
WAIT_COLUMNS = ("waiter", "awaited", "waiting_s", *(f"{kind}_s" for kind in WAIT_KINDS))


def mpi_activity(logs: RunLogs, window: Window) -> dict[str, Any]:
    """The `mpi` of `report --json`. The two matrices are sparse, as one list for each column."""
    activity: dict[str, Any] = logs.cached(
        ("mpi activity", window), lambda: _activity(breakdown_of(logs, window))
    )
    return activity


def _activity(parts: Breakdown) -> dict[str, Any]:
    sections: dict[str, tuple[Part, Callable[[Breakdown], Any]]] = {
        "functions": ("calls", _functions),
        "traffic": ("calls", _traffic),
        "regions": ("useful", _regions),
        "waits": ("waits", _waits),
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


def _waits(parts: Breakdown) -> dict[str, list[float]]:
    waits, kinds = parts.waits, len(WAIT_KINDS)
    assert waits is not None
    columns: dict[str, list[float]] = {name: [] for name in WAIT_COLUMNS}
    for time in parts.ranks:
        own = waits.span_of(time.rank.number)
        length_s = time.scope.overlap_ns(waits.starts_ns[own], waits.ends_ns[own]) / 1e9
        cells = waits.awaited_ranks[own].astype(np.intp) * kinds + waits.kinds[own]
        by_kind_s = np.bincount(cells, length_s, parts.size * kinds).reshape(-1, kinds)
        awaited = np.flatnonzero(by_kind_s.any(axis=1))
        by_kind_s = by_kind_s[awaited]
        values = (awaited * 0 + time.rank.number, awaited, by_kind_s.sum(axis=1), *by_kind_s.T)
        for name, column in zip(WAIT_COLUMNS, values, strict=True):
            columns[name] += column.tolist()
    return columns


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
