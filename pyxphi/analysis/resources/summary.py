"""The run's resources by rank and by node. docs/findings.md gives their limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from pyxphi.analysis.arrays import NS_PER_S
from pyxphi.analysis.figure import Figure, Quality, Unavailable, Value, ratio
from pyxphi.analysis.number_sets import ranges_text, set_bits
from pyxphi.analysis.rank import AlignedRank
from pyxphi.analysis.resources.of_rank import RankUse, rank_use
from pyxphi.analysis.window import RunInWindow
from pyxphi.log.tables.processes import PROCESSES
from pyxphi.log.tables.resources import GPU_PROCESS_NOTES, THREADS, TOTALS, UNKNOWN_AMOUNT

NOT_RECORDED = Unavailable(
    "the log has no readings of resources", "record again with this version of pyxphi"
)
_NOT_COUNTED = Unavailable("this kernel or sandbox does not count it")
_TOO_SHORT = Unavailable("the node's ranks ran side by side for too short a time")
_MISSING_RANKS = Unavailable("a rank whose log is missing may have run on this node")
_SHORTEST_LOAD_S = 0.25  # the kernel counts a node's busy time in ticks of 10 ms
# Less than both of these is what a node's own services use.
_OTHER_JOBS_CORES, _OTHER_JOBS_SHARE = 0.5, 0.05


@dataclass(frozen=True)
class RankResources:
    rank: int
    node: str
    cpus: str | None = None  # such as "0-3,8"
    threads: int | None = None
    cpu_share: Figure = NOT_RECORDED
    cpu_s: Figure = NOT_RECORDED
    cpu_wait_s: Figure = NOT_RECORDED
    peak_rss_bytes: Figure = NOT_RECORDED
    read_bytes: Figure = NOT_RECORDED
    written_bytes: Figure = NOT_RECORDED


@dataclass(frozen=True)
class GpuLoad:
    device: str
    other_processes: int
    other_memory_bytes: int | None


@dataclass(frozen=True)
class NodeLoad:
    node: str
    cpu_count: int | None
    own_cores: Figure
    other_cores: Figure
    is_shared: bool
    gpus: list[GpuLoad]  # those on which other jobs' processes were seen


@dataclass(frozen=True)
class Resources:
    ranks: list[RankResources]
    nodes: list[NodeLoad]


def use_by_rank(run: RunInWindow) -> dict[int, RankUse]:
    """Returns the use of each rank that has readings."""
    found = run.logs.map_reading(TOTALS)(rank_use, run.ranks)
    return {rank.number: use for rank, use in zip(run.ranks, found, strict=True) if use}


def resources_of(run: RunInWindow, uses: Mapping[int, RankUse]) -> Resources:
    is_whole = len(run.ranks) == run.logs.size
    return Resources(
        [_of_rank(rank, uses.get(rank.number)) for rank in run.ranks],
        [_of_node(ranks, uses, is_whole) for _, ranks in sorted(run.logs.nodes.items())],
    )


def cpu_list(mask: int) -> str:
    """Writes a set of CPUs as `taskset -c` takes it."""
    return ranges_text(set_bits([mask]))


def _of_rank(rank: AlignedRank, use: RankUse | None) -> RankResources:
    if use is None:
        return RankResources(rank.number, rank.node)

    def amount(value: float | None, unit: float | None = None) -> Figure:
        # A killed rank's last reading lies some time before its end.
        quality = Quality.PARTIAL * (not rank.is_complete)
        return _NOT_COUNTED if value is None else Value(value / unit if unit else value, quality)

    return RankResources(
        rank=rank.number,
        node=rank.node,
        cpus=cpu_list(reduce(or_, use.wanted_ns, 0)) or None,
        threads=max(use.busy_threads, 1),
        cpu_share=ratio(use.cpu_ns, use.observed_ns, NOT_RECORDED),
        cpu_s=amount(use.cpu_ns, NS_PER_S),
        cpu_wait_s=amount(use.queued_ns, NS_PER_S),
        peak_rss_bytes=amount(use.peak_rss_bytes),
        read_bytes=amount(use.read_bytes),
        written_bytes=amount(use.written_bytes),
    )


def _of_node(ranks: Sequence[AlignedRank], uses: Mapping[int, RankUse], is_whole: bool) -> NodeLoad:
    own, others = _busy_cores([uses.get(rank.number) for rank in ranks])
    others = others and (others if is_whole else _MISSING_RANKS)
    least = max(_OTHER_JOBS_CORES, _OTHER_JOBS_SHARE * (own.value or 0))
    cpu_count = ranks[0].log.attrs().get("cpu_count") or None
    gpus = list(_other_gpu_users(ranks)) if is_whole else []
    return NodeLoad(ranks[0].node, cpu_count, own, others, (others.value or 0) >= least, gpus)


def _busy_cores(uses: Sequence[RankUse | None]) -> tuple[Figure, Figure]:
    """Returns the cores that the job and that others kept busy, while all its ranks recorded."""
    readings = [use.totals for use in uses if use]
    if len(readings) < len(uses):
        return NOT_RECORDED, NOT_RECORDED
    span_ns = max(it["time_ns"][0] for it in readings), min(it["time_ns"][-1] for it in readings)
    if (length_ns := float(span_ns[1] - span_ns[0])) < _SHORTEST_LOAD_S * NS_PER_S:
        return _TOO_SHORT, _TOO_SHORT
    own, busy = (
        [np.diff(np.interp(span_ns, it["time_ns"], it[column]))[0] / length_ns for it in readings]
        for column in ("cpu_ns", "node_busy_ns")
    )
    is_counted = readings[0]["node_busy_ns"][0] != UNKNOWN_AMOUNT
    others = Value(max(float(np.median(busy) - sum(own)), 0.0)) if is_counted else _NOT_COUNTED
    return Value(float(sum(own))), others


def _other_gpu_users(ranks: Sequence[AlignedRank]) -> Iterator[GpuLoad]:
    listed = [each for rank in ranks for each in rank.log.notes(GPU_PROCESS_NOTES)]
    own: set[int] = set()
    for rank in ranks if listed else ():
        own.add(rank.log.attrs().get("process_id", 0))
        for table in (THREADS.name, PROCESSES.name):
            own.update(*(np.unique(it["process_id"]).tolist() for it in rank.log.batches(table)))
    for device in sorted({each["device"] for each in listed}):
        seen = [each for each in listed if each["device"] == device]
        memory = {
            it["process_id"]: it["memory_bytes"] for it in seen if it["process_id"] not in own
        }
        if all(each["is_comparable"] for each in seen):
            count, sizes = len(memory), list(memory.values())
        else:  # In a container, the driver knows the job's own processes by other ids.
            count, sizes = len(memory) - len(own), [None]
        if count > 0:
            yield GpuLoad(device, count, None if None in sizes else sum(sizes))
