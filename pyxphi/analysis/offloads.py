"""Each offload's host time, device time, transfer time and bytes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pyxphi.analysis._sums import add_device_work
from pyxphi.analysis.arrays import NS_PER_S, Ints
from pyxphi.analysis.device_work import (
    WORK_TABLES,
    device_tracks,
    has_dropped_work,
    record_count,
    site_names,
    work_batches,
)
from pyxphi.analysis.figure import ZERO, Figure, Quality, Unavailable, Value, ratio
from pyxphi.analysis.number_sets import set_bits
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import RankInWindow, RunInWindow
from pyxphi.log.contents import Rows
from pyxphi.log.tables.offload import (
    REASONS_AND_REMEDIES,
    TIMING_WORDS,
    Activity,
    Missing,
    Tie,
    Timing,
)
from pyxphi.log.tables.regions import NO_PATH

_TOO_NEW = ("the log gives a reason that this pyxphi does not know", "install a newer pyxphi")
NO_COPIES = Unavailable("no time was spent on copies", "time the copies with pyxphi.transfer")
_LAST_BIT = 62  # of the masks of `add_device_work`; among reasons it marks a copy of unknown size


@dataclass(frozen=True)
class Offload:
    """The sums over some calls of an offload, and over the offloads inside them."""

    calls: int = 0
    host_s: float = 0.0
    device_s: Figure = ZERO  # partial, if some calls are untimed
    transfer_s: Figure = ZERO
    bytes_to_device: Figure = ZERO
    bytes_from_device: Figure = ZERO
    devices: frozenset[str] = frozenset()
    device_timing: frozenset[Timing] = frozenset()
    transfer_timing: frozenset[Timing] = frozenset()
    untimed_calls: int = 0  # those whose kernels lack a time
    why_untimed: Unavailable | None = None

    @property
    def bus_bytes_per_s(self) -> Figure:
        return ratio(self.bytes_to_device + self.bytes_from_device, self.transfer_s, NO_COPIES)


@dataclass(frozen=True)
class RankOffloads:
    by_name: Mapping[str, Offload]  # each includes the offloads inside it
    total: Offload  # counts everything once


@dataclass(frozen=True)
class Offloads:
    by_name: Mapping[str, Offload]  # summed over ranks, the longest on the host first
    by_rank: list[RankOffloads]
    openmp_problems: list[str]  # why OpenMP's constructs could not be seen


@dataclass(frozen=True)
class _Time:
    """The time of the kernels, or of the copies, of some calls."""

    known_s: float = 0.0
    calls: int = 0
    untimed_calls: int = 0
    reason: int = Missing.NOTHING
    quality: int = Quality.MEASURED

    def __add__(self, other: "_Time") -> "_Time":
        calls = self.calls + other.calls, self.untimed_calls + other.untimed_calls
        reason, quality = max(self.reason, other.reason), self.quality | other.quality
        return _Time(self.known_s + other.known_s, *calls, reason, quality)

    @property
    def figure(self) -> Figure:
        if not self.reason:
            return Value(self.known_s, self.quality)
        has_timed_calls = self.known_s and self.untimed_calls < self.calls
        partial = Value(self.known_s, self.quality | Quality.PARTIAL)
        return partial if has_timed_calls else _why(self.reason)


@dataclass(frozen=True)
class _Sums:
    """The fields of an `Offload` in a form that adds up."""

    calls: int = 0
    host_s: float = 0.0
    kernels: _Time = _Time()
    copies: _Time = _Time()
    bytes_to_device: Figure = ZERO
    bytes_from_device: Figure = ZERO
    devices: frozenset[str] = frozenset()
    device_timing: frozenset[Timing] = frozenset()
    transfer_timing: frozenset[Timing] = frozenset()

    def __add__(self, other: "_Sums") -> "_Sums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Sums(*(a | b if isinstance(a, frozenset) else a + b for a, b in pairs))

    @property
    def offload(self) -> Offload:
        calls, host_s, kernels, copies, *more = vars(self).values()
        # Copies of unknown size may be most of them, however few the calls.
        is_unknown = copies.reason and not self.bytes_to_device
        transfer_s = _why(copies.reason) if is_unknown else copies.figure
        untimed = {"untimed_calls": kernels.untimed_calls, "why_untimed": _why(kernels.reason)}
        offload = Offload(calls, host_s, kernels.figure, transfer_s, *more)
        return replace(offload, **untimed) if kernels.reason else offload


def offloads_of(run: RunInWindow) -> Offloads:
    by_rank, sums = [], defaultdict[str, _Sums](_Sums)
    for by_name, total in run.logs.map_reading(*WORK_TABLES)(_rank_sums, run.ranks):
        by_rank.append(RankOffloads({name: it.offload for name, it in by_name.items()}, total))
        for name, own in by_name.items():
            sums[name] += own
    problems = {rank.log.attrs("offload").get("openmp_problem") for rank in run.ranks}
    longest_first = sorted(sums.items(), key=lambda item: -item[1].host_s)
    offloads = {name: it.offload for name, it in longest_first}
    return Offloads(offloads, by_rank, sorted(filter(None, problems)))


def _rank_sums(rank: RankInWindow) -> tuple[dict[str, _Sums], Offload]:
    """Sums a rank's offloads. Asynchronous work counts in full if it was launched in the window."""
    paths, times, sites = rank.log.paths, rank.times, site_names(rank)
    if not paths.offload.any() and not record_count(rank):
        return {}, Offload()
    work, by_name = _WorkSums(rank, sorted(sites)), defaultdict[str, _Sums](_Sums)
    total = work.sums(NO_PATH, 0)
    enclosing: list[frozenset[str]] = [frozenset()]  # by path: the offloads that it is or lies in
    for path in range(1, len(paths)):
        outer, name = enclosing[paths.parent[path]], paths.name[path]
        enclosing.append(outer | {name} if paths.offload[path] else outer)
        if not paths.offload[path] or not (times.calls[path] or times.total_ns[path]):
            continue
        calls, host_s = int(times.calls[path]), int(times.total_ns[path]) / NS_PER_S
        own = work.sums(path, max(calls, 1))
        for each in sorted(outer - {name}):
            by_name[each] += own
        own = replace(own, calls=own.calls + calls)
        by_name[name] += replace(own, host_s=own.host_s + host_s * (name not in outer))
        total += replace(own, host_s=own.host_s + host_s * (not outer))
    for index, site in enumerate(sorted(sites), start=len(paths)):
        if (own := work.sums(index, 0)).calls:
            by_name[sites[site]] += own
            total += own
    return dict(by_name), total.offload


class _WorkSums:
    """One pass over a rank's device work.

    A key is an offload's path, or comes after the paths for a site. Key 0 is all other work.
    """

    def __init__(self, rank: RankInWindow, sites: list[int]) -> None:
        paths = rank.log.paths
        self._has_drops = has_dropped_work(rank)
        tracks = device_tracks(rank)
        self._devices = sorted({track.device for track in tracks.values()})[:_LAST_BIT]
        device_bits = np.zeros(max(tracks, default=0) + 1, np.int64)
        for number, track in tracks.items():
            if track.device in self._devices:
                device_bits[number] = 1 << self._devices.index(track.device)
        sums = np.zeros((len(paths) + len(sites), len(Activity), 6), np.int64)
        untimed, self._qualities = [np.empty((0, 4), np.int64)], np.zeros(len(sums), np.int64)
        for rows in work_batches(rank):
            helped = rows["offload"][(rows["tie"] == Tie.HELPER) & (rows["offload"] < len(paths))]
            self._qualities[helped[helped != NO_PATH]] |= Quality.ESTIMATED
            for tie, quality in (Tie.AMBIGUOUS, Quality.ESTIMATED), (Tie.NONE, Quality.PARTIAL):
                if (rows["tie"] == tie).any():  # That work may be any offload's.
                    self._qualities[1:] |= quality
            add_device_work(rows, rank.window, np.array(sites, np.int64), device_bits, sums)
            untimed.append(_untimed_calls(rows, rank.window))
        distinct = np.unique(np.concatenate(untimed), axis=0)[:, :3]
        key_of_site = {site: key for key, site in enumerate(sites, start=len(paths))}
        self._untimed = Counter[tuple[int, bool]]()
        for (path, site, is_copy), count in zip(
            *(it.tolist() for it in np.unique(distinct, axis=0, return_counts=True)), strict=True
        ):
            self._untimed[key_of_site.get(site, path), bool(is_copy)] += count
        self._sums = sums.transpose(0, 2, 1)
        self._has_work = self._sums[:, 0].sum(axis=1) > 0
        self._has_work[: len(paths)] = paths.around(self._has_work[: len(paths)])

    def sums(self, key: int, calls: int) -> _Sums:
        """Returns the work of a key. Those that are no offload have 0 `calls` of their own."""
        rows, length_ns, size, reasons, timings, devices = self._sums[key].tolist()
        kernels, copies = slice(Activity.KERNEL + 1), slice(Activity.TO_DEVICE, Activity.COPY + 1)
        lost = Missing.UNRECORDED if calls and not self._has_work[key] else Missing.NOTHING
        if self._has_drops:
            lost = Missing.DROPPED
        calls = calls or rows[Activity.CONSTRUCT] or sum(rows)

        def time_of(part: slice) -> _Time:
            if lost:
                return _Time(0.0, calls, calls, lost)
            reason = max((bit for bit in set_bits(reasons[part]) if bit < _LAST_BIT), default=0)
            untimed = min(self._untimed[key, part is copies], calls) if reason else 0
            known_s = sum(length_ns[part]) / NS_PER_S
            return _Time(known_s, calls, untimed, reason, int(self._qualities[key]))

        def bytes_of(way: Activity) -> Figure:
            return _why(lost) if lost else _bytes(size[way], set_bits(reasons[copies]))

        return _Sums(
            calls=rows[Activity.CONSTRUCT],
            host_s=length_ns[Activity.CONSTRUCT] / NS_PER_S,
            kernels=time_of(kernels),
            copies=time_of(copies),
            bytes_to_device=bytes_of(Activity.TO_DEVICE),
            bytes_from_device=bytes_of(Activity.FROM_DEVICE),
            devices=frozenset(self._devices[bit] for bit in set_bits(devices)),
            device_timing=_timings(timings[kernels]),
            transfer_timing=_timings(timings[copies]),
        )


def _untimed_calls(rows: Rows, window: Spans) -> Ints:
    """Returns offload, site, whether it is a copy, and call, for the rows that lack their time."""
    rows = rows[(rows["missing"] != Missing.NOTHING) & (rows["missing"] != Missing.UNDECLARED)]
    rows = rows[window.contains(rows["launch_ns"])]
    # Without a scope, as in the first release's logs, a launch stands for its call.
    call = np.where(rows["scope"] > 0, rows["scope"], ~rows["launch_ns"])
    return np.column_stack(
        [rows["offload"], rows["site"], rows["activity"] != Activity.KERNEL, call]
    )


def _why(code: int) -> Unavailable:
    return Unavailable(*REASONS_AND_REMEDIES.get(code, _TOO_NEW))


def _bytes(size: int, reason_bits: list[int]) -> Figure:
    causes = {Missing.OPENCL_OTHER_COPY, Missing.FAILED}.intersection(reason_bits)
    is_known = _LAST_BIT not in reason_bits
    return Value(size) if is_known else _why(max(causes, default=Missing.UNDECLARED))


def _timings(masks: Iterable[int]) -> frozenset[Timing]:
    return frozenset(Timing(bit) for bit in set_bits(masks) if bit in TIMING_WORDS)
