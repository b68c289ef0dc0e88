"""One rank's times, bytes and counts: the quantities that add up over ranks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S, Bools
from pyxphi.analysis.counters.by_region import RankCounts
from pyxphi.analysis.counters.process import process_count
from pyxphi.analysis.device_work import device_tracks
from pyxphi.analysis.energy.sample_means import Phase, phases_of
from pyxphi.analysis.figure import ZERO, Figure, Unavailable, Value, first_known, ratio
from pyxphi.analysis.offloads import Offload
from pyxphi.analysis.procedure.given import Given, given_for
from pyxphi.analysis.window import RankInWindow, spans_of
from pyxphi.analysis.work import Declared, declared_work
from pyxphi.log.tables.counters import Role, Side

NO_DEVICE_WORK = Unavailable("nothing was offloaded", "mark the device's work with pyxphi.offload")

_HZ_PER_GHZ = 1e9
_GROUP_OF_ROLE: dict[Role, str] = {
    "cycles": "ipc",
    "cpu_time_ns": "task-clock",
    "llc_misses": "memory",
    "flops": "flops",
}


@dataclass(frozen=True)
class Amounts:
    """The amounts that are reported. Times are self times, so nesting counts nothing twice."""

    host_compute_s: Figure
    halo_s: Figure
    reduce_s: Figure
    communication_s: Figure
    device_compute_s: Figure
    transfer_s: Figure
    offload_host_s: Figure
    io_s: Figure
    outside_regions_s: Figure
    bytes_to_device: Figure
    bytes_from_device: Figure
    host_memory_traffic_bytes: Figure  # during communication
    device_memory_traffic_bytes: Figure
    device_work_gflop: Figure


@dataclass(frozen=True)
class Terms:
    """The amounts that only feed the formulas."""

    in_regions_s: Figure
    host_unhalted_s: Figure
    device_unhalted_s: Figure
    intensity_s: Figure  # these two are weighted by the device's time, to give means over ranks
    operations_s: Figure
    flops: Figure  # declared, or else counted
    bytes: Figure


@dataclass(frozen=True)
class RankAmounts:
    amounts: Amounts
    terms: Terms  # with counted flops and bytes
    declared_flops: float | None
    declared_bytes: float | None


def rank_amounts(
    overrides: Mapping[str, float], rank: RankInWindow, offloads: Offload, counts: RankCounts
) -> RankAmounts:
    phases, given, counter = (
        phases_of(rank.log.paths),
        given_for(rank, overrides),
        _Counter(rank, counts),
    )
    own_s = (np.bincount(phases, rank.times.self_ns, len(Phase)) / NS_PER_S).tolist()
    running_s = float(rank.window.overlap_ns(rank.begin_ns, rank.end_ns)) / NS_PER_S
    communication_s = Value(own_s[Phase.HALO] + own_s[Phase.REDUCE])
    communicating = counter.outermost((phases == Phase.HALO) | (phases == Phase.REDUCE))
    intensity, operations = _vectorisation(counter, given)
    throughput = given.device_cores * intensity * operations * given.device_frequency_ghz

    def over_device_time(rate: Figure) -> Figure:
        return ZERO if offloads.device_s.value == 0 else rate * offloads.device_s

    amounts = Amounts(
        host_compute_s=Value(own_s[Phase.COMPUTE]),
        halo_s=Value(own_s[Phase.HALO]),
        reduce_s=Value(own_s[Phase.REDUCE]),
        communication_s=communication_s,
        device_compute_s=offloads.device_s,
        transfer_s=offloads.transfer_s + own_s[Phase.TRANSFER],
        offload_host_s=Value(offloads.host_s),
        io_s=Value(own_s[Phase.IO]),
        outside_regions_s=Value(max(running_s - sum(own_s), 0.0)),
        bytes_to_device=offloads.bytes_to_device,
        bytes_from_device=offloads.bytes_from_device,
        host_memory_traffic_bytes=counter.on_host("llc_misses", communicating)
        * counter.line("host"),
        device_memory_traffic_bytes=counter.on_device("llc_misses") * counter.line("device"),
        device_work_gflop=over_device_time(throughput),
    )
    # A clock that is not given is the mean one: cycles over the time in which they were counted.
    host_unhalted_s = first_known(
        _unhalted_s(counter.on_host("cycles", communicating), given.host_frequency_ghz),
        counter.on_host("cpu_time_ns", communicating) / NS_PER_S,
        communication_s,
    )
    terms = Terms(
        in_regions_s=Value(sum(own_s)),
        host_unhalted_s=host_unhalted_s,
        device_unhalted_s=_unhalted_s(counter.on_device("cycles"), given.device_frequency_ghz),
        intensity_s=over_device_time(intensity),
        operations_s=over_device_time(operations),
        flops=counter.everywhere("flops"),
        bytes=counter.everywhere("llc_misses") * counter.line("host"),
    )
    work = declared_work(rank)
    return RankAmounts(amounts, terms, _declared(rank, work.flops), _declared(rank, work.bytes))


class _Counter:
    """Sums a rank's counts over some of its paths."""

    def __init__(self, rank: RankInWindow, counts: RankCounts) -> None:
        self._rank, self._counts = rank, counts.paths
        self._offloads = self.outermost(rank.log.paths.offload)

    def outermost(self, paths: Bools) -> Bools:
        return self._rank.log.paths.outermost(paths) & (self._rank.times.total_ns > 0)

    def line(self, side: Side) -> int:
        return self._counts[side].counted.cache_line_bytes

    def on_host(self, role: Role, paths: Bools) -> Figure:
        counts, rank = self._counts["host"], self._rank
        count = counts.role_total(role, paths) if paths.any() else ZERO
        if not count and counts.counted.weights(role):
            # As the procedure did: from the samples of the whole process that fall in the paths.
            inside = spans_of(rank, paths) & rank.window
            count = process_count(rank, role, inside) if inside.length_ns else count
        remedy = f"record with --counters {_GROUP_OF_ROLE[role]}"
        return count or Unavailable(f"{_words(role)} were not counted", remedy)

    def on_device(self, role: Role) -> Figure:
        if not self._offloads.any():
            return ZERO
        return self._counts["device"].role_total(role, self._offloads) or Unavailable(
            f"the device did not count {_words(role)}", "see docs/counters.md on device counts"
        )

    def everywhere(self, role: Role) -> Figure:
        """Returns the count on the host in all regions, and on any device that is not the host."""
        if not (ran := self.outermost(self._rank.times.total_ns > 0)).any():
            return Unavailable("the rank has no regions", "mark some with pyxphi.region")
        has_device = not all(track.on_host for track in device_tracks(self._rank).values())
        return self.on_host(role, ran) + (self.on_device(role) if has_device else ZERO)


def _words(role: Role) -> str:
    return role.replace("_", " ").replace("llc", "last-level cache")


def _vectorisation(counter: _Counter, given: Given) -> tuple[Figure, Figure]:
    """Returns the elements per vector instruction, and the operations per cycle and lane."""
    instructions = counter.on_device("vector_instructions")
    elements = ratio(counter.on_device("vector_elements"), instructions, NO_DEVICE_WORK)
    intensity = first_known(given.vectorisation_intensity, elements)
    # Without a count of operations, an instruction is taken as one.
    per_lane = first_known(
        ratio(counter.on_device("flops"), intensity, NO_DEVICE_WORK), instructions
    )
    per_cycle = ratio(per_lane, counter.on_device("cycles"), NO_DEVICE_WORK)
    return intensity, first_known(given.operations_per_cycle, per_cycle)


def _unhalted_s(cycles: Figure, frequency_ghz: Figure) -> Figure:
    return ZERO if cycles.value == 0 else cycles / frequency_ghz / _HZ_PER_GHZ


def _declared(rank: RankInWindow, work: Declared) -> float | None:
    if not work.calls.any():
        return None
    return float(work.amount[rank.log.paths.outermost(work.calls > 0)].sum())
