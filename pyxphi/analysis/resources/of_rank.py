"""One rank's CPU time, waiting and file traffic, from the kernel's running totals."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pyxphi.analysis.arrays import Bools, Floats, Ints
from pyxphi.analysis.spans import Spans
from pyxphi.analysis.window import RankInWindow
from pyxphi.log.reader import Rows
from pyxphi.log.tables.resources import AFFINITY_NOTES, FILE_WAITS, THREADS, TOTALS, UNKNOWN_AMOUNT

_BUSY_THREAD = 0.2  # the part of the time in which it wants a CPU
_USED_MASK = 0.1  # of the time under the most used one
_FEWEST_PROBES = 5
# System time counts as copying for reads and writes only as far as this speed accounts for it.
_SLOWEST_COPY_BYTES_PER_NS = 1.0


@dataclass(frozen=True)
class RankUse:
    """Times are those within the rank's scope, and amounts those of the whole program."""

    observed_ns: int  # the part of the scope between the first reading and the last
    cpu_ns: float
    queued_ns: float | None  # of all threads; None where the kernel does not count it
    stolen_share: float  # of the node's busy time, which a hypervisor gave to others
    mean_cpu_ns: float  # this and the next are means in which a busier thread counts for more
    mean_queued_ns: float
    main_cpu_ns: float
    main_queued_ns: float
    starved_range: tuple[float, float]  # of the busy threads: the queued part of what each wanted
    busy_threads: int
    wanted_ns: Mapping[int, float]  # the threads' CPU and queued time, by their mask of CPUs
    file_wait_ns: float  # of the main thread, like the next
    file_copy_ns: float
    peak_rss_bytes: int | None
    read_bytes: int | None
    written_bytes: int | None
    totals: Rows  # the readings of the rank as a whole, in order


class _Steps:
    """Each thread's increase from one of its readings to the next."""

    def __init__(self, rows: Rows, readings_ns: Ints) -> None:
        self.rows = rows = rows[np.lexsort((rows["time_ns"], rows["thread_id"]))]
        self._is_first = np.diff(rows["thread_id"], prepend=0) != 0
        self._is_first[1:] |= np.diff(rows["cpu_ns"]) < 0  # Its id has been used again.
        # A new thread has begun since the reading before.
        before_ns = readings_ns[(readings_ns.searchsorted(rows["time_ns"]) - 1).clip(0)]
        self._start_ns = np.where(self._is_first, before_ns, np.roll(rows["time_ns"], 1))

    def of(self, column: str) -> Ints:
        values = self.rows[column].clip(0)
        steps = np.where(self._is_first, values, np.diff(values, prepend=0)).clip(0)
        return np.asarray(steps * (self._start_ns < self.rows["time_ns"]))

    def parts_within(self, spans: Spans) -> Floats:
        return _parts_within(spans, self._start_ns, self.rows["time_ns"])


def rank_use(rank: RankInWindow) -> RankUse | None:
    """Returns None for a rank with fewer than two readings."""
    if rank.log.length(TOTALS.name) < 2 or not rank.log.length(THREADS.name):
        return None
    totals = np.sort(rank.read(TOTALS.name), order="time_ns")
    times_ns, threads = totals["time_ns"], rank.read(THREADS.name)
    steps = _Steps(threads[threads["time_ns"] <= times_ns[-1]], times_ns)
    rows, part = steps.rows, steps.parts_within(rank.scope)
    is_own = rows["is_own"] > 0
    # While a child is being waited for, it is missing from one reading.
    cpu_steps_ns = np.diff(np.maximum.accumulate(totals["cpu_ns"]))
    all_cpu_ns = cpu_steps_ns @ _parts_within(rank.scope, times_ns[:-1], times_ns[1:])
    cpu_ns, queued_ns = (steps.of(name) * part * ~is_own for name in ("cpu_ns", "queued_ns"))

    thread = np.unique(rows["thread_id"], return_inverse=True)[1]
    wanted_ns, by_thread_ns = (np.bincount(thread, it) for it in (cpu_ns + queued_ns, queued_ns))
    observed_ns = int(rank.scope.overlap_ns(times_ns[0], times_ns[-1]))
    is_busy = wanted_ns > _BUSY_THREAD * observed_ns
    starved = (by_thread_ns[is_busy] / wanted_ns[is_busy]).tolist() or [0.0]
    weights = wanted_ns[thread] / max(wanted_ns.sum(), 1)
    leads = ~is_own & (rows["thread_id"] == rows["process_id"])
    is_main = thread == thread[np.argmax(np.where(leads, wanted_ns[thread], -1))]
    busy_ns, stolen_ns = (int(np.ptp(totals[it])) for it in ("node_busy_ns", "node_stolen_ns"))
    # All the sleep between two readings may lie within the scope.
    awake_ns = (steps.of("cpu_ns") + steps.of("queued_ns")) @ (is_main & (part > 0))
    touched_ns = np.diff(times_ns) @ (_parts_within(rank.scope, times_ns[:-1], times_ns[1:]) > 0)
    asleep_ns = np.clip(touched_ns - awake_ns, 0, observed_ns)
    return RankUse(
        observed_ns=observed_ns,
        cpu_ns=max(float(all_cpu_ns - steps.of("cpu_ns") @ (part * is_own)), 0.0),
        queued_ns=float(queued_ns.sum()) if np.any(rows["queued_ns"] != UNKNOWN_AMOUNT) else None,
        stolen_share=stolen_ns / max(busy_ns + stolen_ns, 1),
        mean_cpu_ns=float(cpu_ns @ weights),
        mean_queued_ns=float(queued_ns @ weights),
        main_cpu_ns=float(cpu_ns @ is_main),
        main_queued_ns=float(queued_ns @ is_main),
        starved_range=(min(starved), max(starved)),
        busy_threads=int(is_busy.sum()),
        wanted_ns=_by_mask(rank, rows, cpu_ns + queued_ns, ~is_own),
        file_wait_ns=min(_file_wait_ns(rank), float(asleep_ns)),
        file_copy_ns=_file_copy_ns(steps, part * is_main),
        peak_rss_bytes=int(totals["peak_rss_bytes"].max()) or None,
        read_bytes=_programs_bytes(totals, steps, "read_bytes"),
        written_bytes=_programs_bytes(totals, steps, "written_bytes"),
        totals=totals,
    )


def _parts_within(spans: Spans, starts_ns: Ints, ends_ns: Ints) -> Floats:
    return np.asarray(spans.overlap_ns(starts_ns, ends_ns) / np.maximum(ends_ns - starts_ns, 1))


def _by_mask(rank: RankInWindow, rows: Rows, time_ns: Floats, is_chosen: Bools) -> dict[int, float]:
    """A thread may be bound at any time, so its time goes by the mask at the end of each step."""
    masks = {each["key"]: int(each["mask"], 16) for each in rank.log.notes(AFFINITY_NOTES)}
    keys, index = np.unique(rows["affinity"][is_chosen], return_inverse=True)
    sums_ns = np.bincount(index, time_ns[is_chosen])
    is_used = sums_ns >= _USED_MASK * sums_ns.max(initial=0)
    pairs = zip(keys[is_used].tolist(), sums_ns[is_used].tolist(), strict=True)
    return {masks[key]: sum_ns for key, sum_ns in pairs if key in masks}


def _programs_bytes(totals: Rows, steps: _Steps, column: str) -> int | None:
    if totals[column][0] == UNKNOWN_AMOUNT:
        return None
    own_bytes = steps.of(column)[steps.rows["is_own"] > 0].sum()
    return max(int(totals[column][-1] - totals[column][0] - own_bytes), 0)


def _file_wait_ns(rank: RankInWindow) -> float:
    """A probe stands for the time since the one before. A few of them could be chance."""
    probes = time_ns = 0
    for rows in rank.batches(FILE_WAITS.name):
        rows = rows[rank.scope.contains(rows["end_ns"])]
        probes += len(rows)
        time_ns += int((rows["end_ns"] - rows["start_ns"]).sum())
    return float(time_ns) if probes >= _FEWEST_PROBES else 0.0


def _file_copy_ns(steps: _Steps, part: Floats) -> float:
    """A step that lies mostly outside the scope may have done all its reading and writing there."""
    moved_bytes = steps.of("read_bytes") + steps.of("written_bytes")
    copy_ns = np.minimum(steps.of("system_ns"), moved_bytes / _SLOWEST_COPY_BYTES_PER_NS)
    return float(copy_ns @ (part * (part > 0.5)))
