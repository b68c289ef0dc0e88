"""Events that are counted together, as the native code takes them (sources.h)."""

from dataclasses import dataclass
from enum import IntEnum

from pyxphi.counters.perf_names import PerfEvent


class Scope(IntEnum):
    EACH_THREAD = 0
    ONCE = 1
    ONCE_NEGATED = 2
    ONCE_UNSAMPLED = 3


@dataclass(frozen=True)
class Group:
    """Has `perf_events` or `papi_names`. Event i adds to the total numbered `slots[i]`."""

    slots: tuple[int, ...]
    perf_events: tuple[PerfEvent, ...] = ()
    papi_names: tuple[str, ...] = ()
    scope: Scope = Scope.EACH_THREAD
    papi_multiplexes: bool = False
    repeats_enabled_time: bool = False
