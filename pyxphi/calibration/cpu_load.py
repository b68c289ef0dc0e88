"""Loads the CPUs: all of them with multiply-add, or every other one with a memory triad."""

import mmap
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pyxphi.calibration.schedule import CPU, MEMORY, Phase
from pyxphi.counters import _ceilings
from pyxphi.counters.ceilings import triad_bytes_per_cpu

_UNUSED_BYTES = 1 << 20  # the least that the native loop accepts
_PIECE_NS = 50_000_000  # The calling thread sees Ctrl-C between two pieces.
_LEAD_NS, _LEAD_PER_CPU_NS = 20_000_000, 500_000


class CpuLoad:
    """A pinned thread for each CPU. All follow the clock, so none has to wake another.

    The calling thread is the first CPU's, since it could not mark a region on time if it had to
    compete for a CPU. The others end with the `with` block.
    """

    def __init__(self, phases: Sequence[Phase], sysfs: Path) -> None:
        self.start_ns = 0  # of the schedule, on the monotonic clock
        self._phases = phases
        self._cpus = sorted(os.sched_getaffinity(0))
        self._triad_cpus = self._cpus[::2]
        self._triad_bytes = triad_bytes_per_cpu(self._triad_cpus, sysfs)
        self._ready = threading.Barrier(len(self._cpus), self._choose_start)
        self._workers: list[Future[float]] = []
        self._own_cpu_s = 0.0

    def __enter__(self) -> Self:
        """Returns when the schedule starts."""
        with ExitStack() as stack:
            self._stop_fd = os.eventfd(0)
            stack.callback(os.close, self._stop_fd)
            pool = stack.enter_context(ThreadPoolExecutor(len(self._cpus), "pyxphi-load"))
            stack.callback(os.eventfd_write, self._stop_fd, 1)
            stack.callback(self._ready.abort)
            stack.callback(os.sched_setaffinity, 0, self._cpus)
            self._workers = [pool.submit(self._follow_schedule, cpu) for cpu in self._cpus[1:]]
            self._memory = stack.enter_context(self._move_to(self._cpus[0]))
            try:
                self._ready.wait()
            except threading.BrokenBarrierError:
                for worker in self._workers:
                    worker.result()  # raises the error that broke it
            time.sleep(max(self.start_ns - time.monotonic_ns(), 0) / 1e9)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def take_part(self, phase: Phase) -> None:
        """Does the calling thread's share of a phase of the CPU or the memory load."""
        end_ns, start_cpu_s = self.start_ns + phase.end_ns, time.thread_time()
        while (now_ns := time.monotonic_ns()) < end_ns:
            piece = now_ns, min(now_ns + _PIECE_NS, end_ns), phase.load == MEMORY
            _ceilings.work_during(np.array([piece], np.int64), self._memory, self._stop_fd)
        self._own_cpu_s += time.thread_time() - start_cpu_s

    def cpu_share(self) -> float:
        """Returns the share of their planned CPU time that the loads got, once they have ended."""
        threads = {CPU: len(self._cpus), MEMORY: len(self._triad_cpus)}
        planned_ns = sum(threads.get(p.load, 0) * (p.end_ns - p.start_ns) for p in self._phases)
        return 1e9 * (self._own_cpu_s + sum(each.result() for each in self._workers)) / planned_ns

    def _choose_start(self) -> None:
        """Leaves each thread the time to take the GIL once more."""
        self.start_ns = time.monotonic_ns() + _LEAD_NS + _LEAD_PER_CPU_NS * len(self._cpus)

    def _follow_schedule(self, cpu: int) -> float:
        """Returns the CPU seconds that the loads took on this thread."""
        try:
            spans = self._spans_of(cpu)
            with self._move_to(cpu) as memory:
                self._ready.wait()
                spans[:, :2] += self.start_ns
                start_cpu_s = time.thread_time()
                _ceilings.work_during(spans, memory, self._stop_fd)
                return time.thread_time() - start_cpu_s
        except threading.BrokenBarrierError:
            return 0.0  # Another thread has failed, and tells why.
        except BaseException:
            self._ready.abort()
            raise

    def _spans_of(self, cpu: int) -> NDArray[np.int64]:
        loads = (CPU, MEMORY) if cpu in self._triad_cpus else (CPU,)
        rows = [(p.start_ns, p.end_ns, p.load == MEMORY) for p in self._phases if p.load in loads]
        return np.array(rows, np.int64)

    def _move_to(self, cpu: int) -> mmap.mmap:
        """Pins this thread, and returns memory in its CPU's NUMA domain."""
        os.sched_setaffinity(0, [cpu])
        size_bytes = self._triad_bytes if cpu in self._triad_cpus else _UNUSED_BYTES
        memory = mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE)
        _ceilings.touch(memory)
        return memory
