"""What recording one region costs on this machine, measured on a scratch journal in about 1 ms."""

import sys
import time
from collections.abc import Callable

from pyxphi.log.journal import scratch_journal
from pyxphi.recording import _recorder
from pyxphi.recording.options import Options
from pyxphi.recording.regions import make_region

_CALLS, _REPEATS = 200, 5
_REGION = make_region("cost")


class _OneFunction(dict[int, tuple[object, int, None]]):
    def add(self, frame: object) -> tuple[object, int, None]:
        return (None, 0, None)


def measure_costs(use_cycle_counter: bool, options: Options) -> dict[str, float]:
    """Of a function under --functions, or else of a `with` block; without reading counters."""
    traces_functions = options.records_functions and sys.getprofile() is None
    bare_ns = _best_ns(_call_functions if traces_functions else _do_nothing)
    journal = scratch_journal(use_cycle_counter)
    journal.enter()
    try:
        if traces_functions:
            _recorder.trace_functions(_OneFunction({id(_empty.__code__): (_REGION, 0, None)}))
        recorded_ns = _best_ns(_call_functions if traces_functions else _enter_regions)
    finally:
        if traces_functions:
            sys.setprofile(None)
        _recorder.stop()
        journal.file.unmap()
    return {"region_cost_ns": max(recorded_ns - bare_ns, 0) / _CALLS}


def _best_ns(loop: Callable[[], None]) -> int:
    durations_ns = []
    for _ in range(_REPEATS):
        start_ns = time.perf_counter_ns()
        loop()
        durations_ns.append(time.perf_counter_ns() - start_ns)
    return min(durations_ns)


def _do_nothing() -> None:
    for _ in range(_CALLS):
        pass


def _enter_regions() -> None:
    for _ in range(_CALLS):
        with _REGION:
            pass


def _call_functions() -> None:
    for _ in range(_CALLS):
        _empty()


def _empty() -> None:
    pass
