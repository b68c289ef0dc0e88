"""Measures the memory bandwidth and the peak FLOP rate of a set of CPUs."""

import contextlib
import mmap
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from pyxphi.counters import _ceilings
from pyxphi.errors import UnavailableError

_ROUNDS = 3
_ROUND_NS = 30_000_000
_SIZE_UNITS = {"K": 1 << 10, "M": 1 << 20}
_CACHE_MULTIPLE = 6  # the in-place loop uses two of the three arrays: STREAM's four times the cache
_LEAST_BYTES, _MOST_BYTES_PER_CPU = 96 << 20, 512 << 20

_KERNELS: dict[str, Callable[[mmap.mmap, int], float]] = {
    "flops_per_s": lambda _, deadline_ns: _ceilings.multiply_add(deadline_ns),
    "triad_bytes_per_s": lambda memory, deadline_ns: _ceilings.triad(memory, False, deadline_ns),
    "update_bytes_per_s": lambda memory, deadline_ns: _ceilings.triad(memory, True, deadline_ns),
}


class _Run(NamedTuple):
    """One thread's part of one turn."""

    work: float
    end_ns: int
    cpu_ns: int


def measure_ceilings(cpus: Sequence[int], sysfs: Path) -> dict[str, Any]:
    """The best rates of all of `cpus` together, and of one of them alone."""
    together = _measure(cpus, sysfs)
    return {
        "cpus": list(cpus),
        "instruction_set": _ceilings.instruction_set(),
        "all_cpus": together,
        "one_cpu": _measure(cpus[:1], sysfs) if len(cpus) > 1 else together,
    }


def triad_bytes_per_cpu(cpus: Sequence[int], sysfs: Path) -> int:
    """The memory that each of `cpus` must sweep so that together they miss the caches."""
    wanted_bytes = max(_LEAST_BYTES, _CACHE_MULTIPLE * last_level_cache_bytes(cpus, sysfs))
    return min(max(wanted_bytes // len(cpus), 3 << 20), _MOST_BYTES_PER_CPU)


def _measure(cpus: Sequence[int], sysfs: Path) -> dict[str, float]:
    bytes_per_cpu = triad_bytes_per_cpu(cpus, sysfs)
    starts_ns: list[int] = []
    barrier = threading.Barrier(len(cpus), lambda: starts_ns.append(time.monotonic_ns()))
    with ThreadPoolExecutor(len(cpus)) as pool:
        try:
            runs = [pool.submit(_run_on, cpu, bytes_per_cpu, barrier, starts_ns) for cpu in cpus]
            results = [run.result() for run in runs]
        finally:
            barrier.abort()
    turns = [
        _rate_and_cpu_share(start_ns, turn)
        for start_ns, turn in zip(starts_ns, zip(*results, strict=True), strict=True)
    ]
    best = {name: max(turns[i :: len(_KERNELS)]) for i, name in enumerate(_KERNELS)}
    return {
        **{name: rate for name, (rate, _) in best.items()},
        "memory_bytes": bytes_per_cpu * len(cpus),
        "cpu_share": min(share for _, share in best.values()),
    }


def _rate_and_cpu_share(start_ns: int, turn: Sequence[_Run]) -> tuple[float, float]:
    """The share is below 1 where other processes took CPU time, and so lowered the rate."""
    rate = sum(run.work for run in turn) / (max(run.end_ns for run in turn) - start_ns) * 1e9
    return rate, sum(run.cpu_ns for run in turn) / sum(run.end_ns - start_ns for run in turn)


def _run_on(
    cpu: int, memory_bytes: int, barrier: threading.Barrier, starts_ns: list[int]
) -> list[_Run]:
    results = []
    try:
        os.sched_setaffinity(0, [cpu])
        with mmap.mmap(-1, memory_bytes, mmap.MAP_PRIVATE) as memory:
            # NumPy asks for huge pages too, and its arrays would otherwise pass the ceiling.
            with contextlib.suppress(OSError):
                memory.madvise(mmap.MADV_HUGEPAGE)
            _ceilings.touch(memory)  # by this thread, so that it lies in this CPU's NUMA domain
            for kernel in [*_KERNELS.values()] * _ROUNDS:
                barrier.wait()
                cpu_start_ns = time.thread_time_ns()
                work = kernel(memory, starts_ns[-1] + _ROUND_NS)
                cpu_ns = time.thread_time_ns() - cpu_start_ns
                results.append(_Run(work, time.monotonic_ns(), cpu_ns))
    except OSError as error:
        barrier.abort()
        raise UnavailableError(
            f"CPU {cpu} could not be measured: {error.strerror}",
            "let each rank use the whole node's allocation, and leave some memory free",
        ) from None
    except threading.BrokenBarrierError:
        pass  # another thread has failed, and tells why
    return results


def last_level_cache_bytes(cpus: Sequence[int], sysfs: Path) -> int:
    """The total of the largest caches that these CPUs reach; 0 if the kernel does not say."""
    largest = set()
    for cpu in cpus:
        caches = []
        for folder in (sysfs / f"devices/system/cpu/cpu{cpu}/cache").glob("index*"):
            try:
                size = (folder / "size").read_text().strip()
                sharers = (folder / "shared_cpu_list").read_text()
                caches.append((int(size[:-1]) * _SIZE_UNITS[size[-1:]], sharers))
            except (KeyError, OSError, ValueError):
                continue
        largest.add(max(caches, default=(0, "")))
    return sum(size for size, _ in largest)
