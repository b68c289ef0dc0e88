"""The instrument behind `--sample`: where each thread is, by function and source line."""

import contextlib
import errno
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.samples import CALLERS, GROUP, HITS, STACKS, TEXTS, decode_text
from pyxphi.notices import warn_once
from pyxphi.profiler import _profiler
from pyxphi.recording.context import Context

if TYPE_CHECKING:
    from pyxphi.counters.perf_names import PerfEvent

_CPU_CLOCK = "cpu-clock"
_USUAL_TICK_HZ = 250


def start(context: Context) -> "Sampling | None":
    if not (context.options.sample or context.options.sample_event):
        return None
    try:
        return Sampling(context)
    except UnavailableError as error:
        context.journal.describe(GROUP, reason=error.reason, remedy=error.remedy)
        _warn(context, f"cannot sample: {error}")
        return None


class Sampling:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._problems: list[str] = []
        self._cpu_start_ns = self._own_cpu_ns()
        context.journal.open_table(HITS)
        context.journal.open_table(STACKS)
        context.journal.open_table(CALLERS, ring_bytes=64 << 10)
        context.journal.open_table(TEXTS).append(0)  # text 0 is empty
        event = self._choose_event()
        if context.role == "program":
            _profiler.start()
            if not _profiler.can_read_python():
                self._note_problem(
                    "Python lines cannot be sampled: that needs CPython 3.11 to 3.15 with its GIL, "
                    "and the system call process_vm_readv"
                )
        context.journal.describe(
            GROUP,
            event=event,
            hz=context.options.sample_hz,
            interpreter=decode_text(os.fsencode(os.path.realpath(sys.executable))),
            own_folder=decode_text(os.fsencode(Path(__file__).parents[2])),
            has_symbols=False,
        )

    def stop(self) -> None:
        journal = self._context.journal
        cpu_ns = self._own_cpu_ns() - self._cpu_start_ns + journal.file.guests_cpu_ns()
        dropped_hits, missed_threads, lost_the_signal = _profiler.stop()
        journal.describe(GROUP, process_cpu_ns=cpu_ns)
        if dropped_hits:
            self._note_problem(f"{dropped_hits} samples were dropped; lower --sample-hz")
        if missed_threads:
            self._note_problem(f"{missed_threads} threads went unsampled; raise ulimit -n")
        if lost_the_signal:
            self._note_problem(
                "one of the rank's processes, which may be a helper that MPI started, handles "
                "SIGURG itself, and was not sampled from then on"
            )

    def _own_cpu_ns(self) -> int:
        is_sampled = self._context.role == "program"
        return time.process_time_ns() - _profiler.side_threads_cpu_ns() if is_sampled else 0

    def _choose_event(self) -> str:
        from pyxphi.counters import catalogue, identity, perf
        from pyxphi.counters.perf_names import GENERIC_EVENTS, plain_name

        name = self._context.options.sample_event
        if name and plain_name(name) not in (_CPU_CLOCK, "task-clock"):
            try:
                if name.lower() in catalogue.GROUPS:
                    raise UnavailableError("it is a group", "name one event")
                event = perf.encode(name, identity.this_cpu(self._context.options.sysfs))
                perf.prove(event)
                self._configure("event", event)
                return name
            except UnavailableError as error:
                self._note_problem(f"sampling on the CPU clock instead of {name!r}: {error}")
        # The kernel's tick interrupts anyway, so sampling on it costs a command far less.
        if self._context.role == "program" or self._context.options.sample_hz > _USUAL_TICK_HZ:
            with contextlib.suppress(UnavailableError):
                self._configure("clock", GENERIC_EVENTS[_CPU_CLOCK])
                return _CPU_CLOCK
        self._configure("ticks", GENERIC_EVENTS[_CPU_CLOCK])
        return _CPU_CLOCK

    def _configure(self, kind: Literal["ticks", "clock", "event"], event: "PerfEvent") -> None:
        from pyxphi.counters import perf

        try:
            _profiler.configure(kind, event, round(self._context.options.sample_hz))
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise UnavailableError(
                    "the program handles SIGURG, which the sampler needs", "leave SIGURG alone"
                ) from None
            raise perf.explain(error.errno or 0, event) from None
        driven_by = "CPU timer" if kind == "ticks" else "perf_event_open"
        self._context.journal.describe(GROUP, driven_by=driven_by)

    def _note_problem(self, problem: str) -> None:
        self._problems.append(problem)
        self._context.journal.describe(GROUP, problems=self._problems)
        _warn(self._context, problem)


def _warn(context: Context, message: str) -> None:
    if context.rank == 0:
        warn_once(message, message)
