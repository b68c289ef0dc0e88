"""Counts per call path and per region, on the host and on devices, within a window."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis.logs import AlignedRank, RunLogs
from pyxphi.analysis.profile import path_times
from pyxphi.analysis.window import Window
from pyxphi.log.tables.counters import COUNT_SHARED, REGION_TABLES, CountedEvent, Role, Side

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Paths = Mask | list[int]

# Below this share, a gap between a counter's enabled and running times is rounding, not sharing.
ESTIMATE_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Count:
    """`estimated`: scaled for multiplexing, cut at the window's edge, or shared between threads."""

    value: float
    estimated: bool = False


def add_counts(counts: list[Count | None]) -> Count | None:
    """A sum with an unknown term is unknown, and so is a sum of nothing."""
    known = [count for count in counts if count is not None]
    if not known or len(known) < len(counts):
        return None
    return Count(sum(count.value for count in known), any(count.estimated for count in known))


@dataclass(frozen=True)
class EventSet:
    """What one rank set out to count on one side."""

    events: tuple[CountedEvent, ...] = ()
    roles: Mapping[str, Mapping[str, float]] | None = None
    cache_line_bytes: int = 64

    def weights(self, role: Role) -> dict[int, float]:
        """{index of an event: its weight in the role}; empty if the role was not counted."""
        index_of = {event.name: index for index, event in enumerate(self.events)}
        terms = (self.roles or {}).get(role, {})
        return {index_of[name]: weight for name, weight in terms.items()}


def event_set(rank: AlignedRank, side: Side = "host") -> EventSet:
    table = REGION_TABLES[side].name
    if not rank.log.has(table):
        return EventSet()
    attrs = rank.log.attrs(table)
    return EventSet(
        tuple(CountedEvent(**event) for event in attrs.get("events", ())),
        attrs.get("roles"),
        int(attrs.get("cache_line_bytes", 64)),
    )


@dataclass(frozen=True)
class PathCounts:
    """Arrays indexed [path, event]. A path's count includes its children; NaN is unknown."""

    counted: EventSet
    values: Floats
    estimated: Mask

    def event_total(self, name: str, paths: Paths) -> Count | None:
        """The sum over `paths`, of which none may lie inside another (see `outermost`)."""
        events = self.counted.events
        return self._total({i: 1.0 for i, event in enumerate(events) if event.name == name}, paths)

    def role_total(self, role: Role, paths: Paths) -> Count | None:
        return self._total(self.counted.weights(role), paths)

    def _total(self, weights: dict[int, float], paths: Paths) -> Count | None:
        columns = list(weights)
        if not columns or any(self.counted.events[column].reason for column in columns):
            return None
        value = float(self.values[paths][:, columns].sum(axis=0) @ list(weights.values()))
        if np.isnan(value):
            return None
        return Count(value, bool(self.estimated[paths][:, columns].any()))


def path_counts(rank: AlignedRank, window: Window, side: Side = "host") -> PathCounts:
    return rank.cached(("path counts", window, side), lambda: _count_paths(rank, window, side))


def outermost(rank: AlignedRank, paths: Mask) -> Mask:
    """Those of `paths` that do not lie inside another of them."""
    parent = rank.log.paths.parent
    inside = np.zeros(len(paths), dtype=bool)
    for path in range(1, len(paths)):  # a parent's id is below its children's
        inside[path] = parent[path] != 0 and (inside[parent[path]] or paths[parent[path]])
    result: Mask = paths & ~inside
    result[:1] = False
    return result


def role_total(
    logs: RunLogs, window: Window, role: Role, side: Side, select: Callable[[AlignedRank], Mask]
) -> Count | None:
    """The sum over all ranks of the paths that `select` marks, counting nested ones once.

    For example `role_total(logs, window, "cycles", "device", lambda r: r.log.paths.offload)`.
    """
    counts = []
    for rank in logs.ranks:
        paths = outermost(rank, select(rank)) & (path_times(rank, window).total_ns > 0)
        if paths.any():
            counts.append(path_counts(rank, window, side).role_total(role, paths))
    return add_counts(counts)


def _count_paths(rank: AlignedRank, window: Window, side: Side) -> PathCounts:
    counted = event_set(rank, side)
    shape = (len(rank.log.paths.parent), len(counted.events))
    if not counted.events:
        return PathCounts(counted, np.zeros(shape), np.zeros(shape, dtype=bool))
    count, enabled, running, rows, counted_ns, doubtful = _sum_rows(rank, window, side, shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Scaling the sums, not the rows, also serves regions shorter than a multiplexing turn.
        scale = np.where(enabled > running, enabled / running, 1.0)
        values = np.where(rows > 0, np.maximum(count, 0) * scale, np.nan)
    values[np.isinf(scale)] = np.nan
    estimated = (scale > 1 + ESTIMATE_TOLERANCE) | (doubtful > ESTIMATE_TOLERANCE * np.abs(count))
    estimated |= [event.scaled_by_backend for event in counted.events]
    total_ns = path_times(rank, window).total_ns[:, None]
    if side == "host":
        _make_up_for_lost_rows(values, estimated, counted_ns, total_ns)
    else:
        _add_children(rank, values, estimated, rows > 0)
    return PathCounts(counted, values, estimated)


def _sum_rows(rank: AlignedRank, window: Window, side: Side, shape: tuple[int, int]) -> Floats:
    cells = shape[0] * shape[1]
    sums = np.zeros((6, cells))
    for rows in rank.batches(REGION_TABLES[side].name):
        # A killed run may hold rows whose path or event it never described.
        if not (is_described := (rows["path"] < shape[0]) & (rows["event"] < shape[1])).all():
            rows = rows[is_described]
        length_ns = rows["end_ns"] - rows["start_ns"]
        inside_ns = window.overlap_ns(rows["start_ns"], rows["end_ns"])
        share = np.where(
            length_ns > 0, inside_ns / np.maximum(length_ns, 1), window.contains(rows["start_ns"])
        )
        count = rows["count"] * share
        doubtful = (share < 1 - ESTIMATE_TOLERANCE) | (rows["flags"] & COUNT_SHARED > 0)
        cell = rows["path"].astype(np.int64) * shape[1] + rows["event"]
        columns = (
            count,
            rows["enabled_ns"] * share,
            rows["running_ns"] * share,
            share,
            inside_ns,
            np.abs(count) * doubtful,
        )
        for total, column in zip(sums, columns, strict=True):
            total += np.bincount(cell, weights=column, minlength=cells)
    return sums.reshape(6, *shape)


def _make_up_for_lost_rows(
    values: Floats, estimated: Mask, counted_ns: Floats, total_ns: NDArray[Any]
) -> None:
    """Instances without a row, as at the end of a killed run, are taken to be like the rest."""
    lacking = (counted_ns > 0) & (counted_ns < total_ns * (1 - ESTIMATE_TOLERANCE))
    values[lacking] *= (total_ns / np.maximum(counted_ns, 1))[lacking]
    estimated |= lacking


def _add_children(rank: AlignedRank, values: Floats, estimated: Mask, has_rows: Mask) -> None:
    """Device rows belong to one region each. An offload without any leaves its parents unknown."""
    paths = rank.log.paths
    for path in range(len(values) - 1, 0, -1):
        parent = paths.parent[path]
        adds = has_rows[path] | (paths.offload[path] and not paths.offload[parent])
        values[parent] = np.where(
            adds, values[path] + np.where(has_rows[parent], values[parent], 0), values[parent]
        )
        estimated[parent] |= estimated[path]
        has_rows[parent] |= adds


@dataclass(frozen=True)
class RegionCounts:
    """One region's counts on one side, summed over the ranks that were in it."""

    events: dict[str, Count | None]
    roles: dict[str, Count | None]
    cache_line_bytes: int


def region_counts(logs: RunLogs, window: Window, side: Side = "host") -> dict[str, RegionCounts]:
    """Empty if nothing was asked for. Otherwise every region has every event, known or not."""
    return logs.cached(("region counts", window, side), lambda: _sum_regions(logs, window, side))


def _sum_regions(logs: RunLogs, window: Window, side: Side) -> dict[str, RegionCounts]:
    sets = [event_set(rank, side) for rank in logs.ranks]
    names = list(dict.fromkeys(event.name for counted in sets for event in counted.events))
    roles: list[Any] = list(dict.fromkeys(role for each in sets for role in each.roles or ()))
    if not names:
        return {}
    terms: dict[str, list[list[Count | None]]] = {}
    for rank in logs.ranks:
        counts = path_counts(rank, window, side)
        for region, paths in _paths_by_region(rank, window).items():
            terms.setdefault(region, []).append(
                [counts.event_total(name, paths) for name in names]
                + [counts.role_total(role, paths) for role in roles]
            )
    line_bytes = next(counted.cache_line_bytes for counted in sets if counted.events)
    result = {}
    for region, per_rank in terms.items():
        totals = [add_counts(list(column)) for column in zip(*per_rank, strict=True)]
        result[region] = RegionCounts(
            dict(zip(names, totals[: len(names)], strict=True)),
            dict(zip(roles, totals[len(names) :], strict=True)),
            line_bytes,
        )
    return result


def _paths_by_region(rank: AlignedRank, window: Window) -> dict[str, list[int]]:
    paths = rank.log.paths
    times = path_times(rank, window)
    by_name: dict[str, list[int]] = {}
    for path in np.flatnonzero(((times.total_ns > 0) | (times.calls > 0)) & ~paths.recursive):
        if path:
            by_name.setdefault(paths.name[path], []).append(int(path))
    return by_name


def region_counter_fields(logs: RunLogs, window: Window, regions: list[str]) -> dict[str, Any]:
    """What `regions.NAME` gains in the JSON report, for each of `regions`."""
    fields: dict[str, dict[str, Any]] = {region: {"counters": {}} for region in regions}
    sides: tuple[tuple[Side, str], ...] = (("host", "counters"), ("device", "device_counters"))
    for side, key in sides:
        for region, counts in region_counts(logs, window, side).items():
            if region in fields:
                events = counts.events.items()
                fields[region][key] = {name: count and round(count.value) for name, count in events}
                fields[region][f"estimated_{key}"] = [
                    name for name, count in events if count and count.estimated
                ]
    return fields
