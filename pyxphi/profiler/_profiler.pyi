from typing import Literal

# `event` is a `PerfEvent` of pyxphi.counters, which lies above this package.

def configure(kind: Literal["ticks", "clock", "event"], event: object, hz: int) -> None:
    """Has the rank's processes sampled so, or raises OSError if that cannot be done here."""

def start() -> None:
    """Samples this process. The rank's other processes start by themselves."""

def stop() -> tuple[int, int, bool]:
    """Returns the rank's dropped samples, its unsampled threads, and whether SIGURG was lost."""

def can_read_python() -> bool: ...
def side_threads_cpu_ns() -> int: ...
def line_at(line_table: bytes, first_line: int, offset: int) -> int: ...
