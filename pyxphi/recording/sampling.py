"""The instrument behind `--sample`: where each thread is, by function and source line."""

import errno
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.samples import (
    GROUP,
    HITS,
    SOURCE_NOTES,
    STACKS,
    SYMBOL_NOTES,
    TEXTS,
    decode_text,
    is_interpreter,
)
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.instruments import Context

if TYPE_CHECKING:
    from pyxphi.counters._counting import Profiler
    from pyxphi.counters.perf_names import PerfEvent

_CPU_CLOCK = "cpu-clock"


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
        from pyxphi.counters._counting import can_read_python

        self._context = context
        self._problems: list[str] = []
        self._first_folder = Path.cwd()
        self._cpu_start_ns = _program_cpu_ns()
        self._profiler, event = self._start_profiler()
        if not can_read_python():
            self._note_problem(
                "Python lines cannot be sampled: that needs CPython 3.11 to 3.14 with its GIL, "
                "and the system call process_vm_readv"
            )
        context.journal.describe(
            GROUP,
            event=event,
            hz=context.options.sample_hz,
            interpreter=decode_text(os.fsencode(os.path.realpath(sys.executable))),
            own_folder=decode_text(os.fsencode(Path(__file__).parents[1])),
        )

    def stop(self) -> None:
        cpu_ns = _program_cpu_ns() - self._cpu_start_ns
        losses, native_places, python_lines = self._profiler.stop()
        journal = self._context.journal
        journal.describe(GROUP, process_cpu_ns=cpu_ns)
        if losses["dropped_hits"]:
            self._note_problem(f"{losses['dropped_hits']} samples were dropped; lower --sample-hz")
        if losses["missed_threads"]:
            self._note_problem(
                f"{losses['missed_threads']} threads went unsampled; raise ulimit -n"
            )
        if losses["lost_the_signal"]:
            self._note_problem("sampling ended early, when the program took over SIGURG")
        self._note_symbols(native_places)
        for file, lines in python_lines.items():
            name = file.decode(errors="surrogatepass")
            self._note_source(decode_text(file), name, lines, is_python=True)

    def after_fork(self) -> None:
        self._profiler.after_fork()

    def _start_profiler(self) -> tuple["Profiler", str]:
        from pyxphi.counters import catalogue, perf
        from pyxphi.counters.perf_names import GENERIC_EVENTS, plain_name

        name = self._context.options.sample_event
        if name and plain_name(name) not in (_CPU_CLOCK, "task-clock"):
            try:
                if name.lower() in catalogue.GROUPS:
                    raise UnavailableError("it is a group", "name one event")
                event = perf.encode(name, catalogue.this_cpu())
                perf.prove(event)
                return self._open("event", event), name
            except UnavailableError as error:
                self._note_problem(f"sampling on the CPU clock instead of {name!r}: {error}")
        try:
            return self._open("clock", GENERIC_EVENTS[_CPU_CLOCK]), _CPU_CLOCK
        except UnavailableError:
            return self._open("ticks", GENERIC_EVENTS[_CPU_CLOCK]), _CPU_CLOCK

    def _open(self, kind: Literal["ticks", "clock", "event"], event: "PerfEvent") -> "Profiler":
        from pyxphi.counters import _counting, perf

        journal = self._context.journal
        try:
            profiler = _counting.Profiler(
                kind,
                event,
                hz=round(self._context.options.sample_hz),
                paused_address=_recorder.paused_address(),
                tables=[journal.open_table(table).address for table in (HITS, STACKS, TEXTS)],
            )
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise UnavailableError(
                    "the program handles SIGURG, which the sampler needs", "leave SIGURG alone"
                ) from None
            raise perf.explain(error.errno or 0, event) from None
        journal.describe(GROUP, driven_by="CPU timer" if kind == "ticks" else "perf_event_open")
        return profiler

    def _note_symbols(self, native_places: dict[bytes, list[int]]) -> None:
        from pyxphi.profiler import symbols

        interpreter = os.path.realpath(sys.executable)
        lines_by_file: dict[str, list[int]] = {}
        for library, offsets in native_places.items():
            if not library.startswith(b"/") or is_interpreter(os.fsdecode(library), interpreter):
                continue
            places = symbols.native_places(library, offsets)
            for _, _, file, line in places:
                lines_by_file.setdefault(file, []).append(line)
            shown = [(at, name, _shown(file), line) for at, name, file, line in places]
            note = {"library": decode_text(library), "places": shown}
            self._context.journal.append_note(SYMBOL_NOTES, note)
        if lines_by_file and symbols.line_tool() is None:
            self._note_problem("native lines need addr2line on the PATH (package binutils)")
        for file, lines in lines_by_file.items():
            self._note_source(_shown(file), file, lines, is_python=False)

    def _note_source(self, shown: str, file: str, lines: list[int], is_python: bool) -> None:
        from pyxphi.profiler.symbols import source_lines

        if texts := source_lines(self._first_folder / file, lines, is_python):
            self._context.journal.append_note(SOURCE_NOTES, {"file": shown, "lines": texts})

    def _note_problem(self, problem: str) -> None:
        self._problems.append(problem)
        self._context.journal.describe(GROUP, problems=self._problems)
        _warn(self._context, problem)


def _program_cpu_ns() -> int:
    from pyxphi.counters._counting import side_threads_cpu_ns

    return time.process_time_ns() - side_threads_cpu_ns()


def _shown(file: str) -> str:
    return decode_text(os.fsencode(file))


def _warn(context: Context, message: str) -> None:
    if context.rank == 0:
        warn_once(message, message)
