from collections.abc import Sequence
from typing import Literal, final

from pyxphi.counters.groups import Group
from pyxphi.counters.perf_names import PerfEvent

MAX_EVENTS: int

def try_perf_group(events: Sequence[PerfEvent]) -> tuple[list[int], int]:
    """The counts and the running time of a moment's work. Raises OSError."""

def load_papi(library: str) -> int:
    """The version; 0 if there is no such library; negative for an error of PAPI's."""

def papi_error_text(status: int) -> str: ...
def find_papi_event(name: str) -> tuple[int, int, int]:
    """PAPI's status, the event's code and its component."""

def try_papi_set(codes: Sequence[int], *, multiplex: bool, attach: bool) -> int: ...

@final
class Counting:
    def __init__(
        self,
        groups: Sequence[Group],
        *,
        slot_count: int,
        counted_in_regions: int,
        region_table: int,
        process_table: int,
        period_ns: int,
    ) -> None: ...
    @property
    def group_statuses(self) -> list[int]: ...
    @property
    def probe_address(self) -> int: ...
    def stop(self) -> None: ...
    def after_fork(self) -> None: ...

def can_read_python() -> bool: ...
def side_threads_cpu_ns() -> int: ...
def line_at(line_table: bytes, first_line: int, offset: int) -> int: ...

@final
class Profiler:
    def __init__(
        self,
        kind: Literal["ticks", "clock", "event"],
        event: PerfEvent,
        *,
        hz: int,
        paused_address: int,
        tables: Sequence[int],
    ) -> None:
        """`tables` has the addresses of the hits, stacks and texts. Raises OSError."""

    def stop(self) -> tuple[dict[str, int], dict[bytes, list[int]], dict[bytes, list[int]]]:
        """What was lost, the offsets sampled in each library, and the lines in each Python file."""

    def after_fork(self) -> None: ...
