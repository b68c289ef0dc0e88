"""Puts the ranks' clocks on one time axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pyxphi.analysis import _loops
from pyxphi.log.reader import RankLog, Rows
from pyxphi.log.tables.clock import CLOCK_OFFSETS

AlignmentMethod = Literal["one clock", "exchange", "first exchange", "wall clock"]


@dataclass(frozen=True)
class Clock:
    """Maps a rank's times to aligned ones: own + offset_ns + drift × (own − anchor_ns)."""

    offset_ns: int = 0
    drift: float = 0.0
    anchor_ns: int = 0

    def align(self, time_ns: int) -> int:
        return time_ns + self.offset_ns + math.floor((time_ns - self.anchor_ns) * self.drift)

    def align_in_place(self, times_ns: NDArray[np.int64]) -> None:
        _loops.align(times_ns, self.offset_ns, self.drift, self.anchor_ns)


@dataclass(frozen=True)
class Alignment:
    method: AlignmentMethod
    error_ns: int | None  # None where nothing bounds it
    clocks: list[Clock]


def clock_offsets(log: RankLog) -> Rows:
    """Reads what a rank's clock exchanges measured, if there were any."""
    name = CLOCK_OFFSETS.name
    return log.read(name) if log.has(name) else np.empty(0, CLOCK_OFFSETS.fields)


def align_clocks(logs: Sequence[tuple[RankLog, Rows]]) -> Alignment:
    """Returns a clock for each log and its offsets, such that the first rank begins at 0."""
    alignment = _relative_clocks(logs)
    origin_ns = min(
        clock.align(int(log.attrs()["begin_ns"]))
        for clock, (log, _) in zip(alignment.clocks, logs, strict=True)
    )
    clocks = [replace(clock, offset_ns=clock.offset_ns - origin_ns) for clock in alignment.clocks]
    return replace(alignment, clocks=clocks)


def _relative_clocks(logs: Sequence[tuple[RankLog, Rows]]) -> Alignment:
    # Ranks that read the same clock get the same correction, so their order stays exact.
    domains = [log.attrs("clock").get("domain", "") for log, _ in logs]
    offsets: dict[str, Rows] = {}
    first_logs: dict[str, RankLog] = {}
    for domain, (log, own) in zip(domains, logs, strict=True):
        first_logs.setdefault(domain, log)
        if len(own) > len(offsets.get(domain, ())):
            offsets[domain] = own
    if len(offsets) < len(first_logs):
        clocks = [_wall_clock(first_logs[domain]) for domain in domains]
        return Alignment("wall clock", 0 if len(first_logs) == 1 else None, clocks)
    if len(first_logs) == 1:
        return Alignment("one clock", 0, [Clock()] * len(logs))
    has_drift = all(len(rows) > 1 for rows in offsets.values())
    return Alignment(
        "exchange" if has_drift else "first exchange",
        max(int(rows["error_ns"].max()) for rows in offsets.values()),
        [_measured_clock(offsets[domain]) for domain in domains],
    )


def _wall_clock(log: RankLog) -> Clock:
    return Clock(int(log.attrs("clock").get("wall_minus_monotonic_ns", 0)))


def _measured_clock(offsets: Rows) -> Clock:
    (first_ns, first_offset_ns, _), (last_ns, last_offset_ns, _) = offsets[[0, -1]].tolist()
    drift = (last_offset_ns - first_offset_ns) / (last_ns - first_ns) if last_ns > first_ns else 0
    return Clock(first_offset_ns, drift, first_ns)
