"""What a rank's log says of its clock. The PMPI layer measures the offsets between clocks."""

import contextlib
import socket
import time
from pathlib import Path


def clock_domain() -> str:
    """Equal for processes that read the same CLOCK_MONOTONIC."""
    parts = [socket.gethostname()]
    for path in ("/proc/sys/kernel/random/boot_id", "/proc/self/timens_offsets"):
        with contextlib.suppress(OSError):
            parts += Path(path).read_text().split()
    return " ".join(parts)


def wall_minus_monotonic_ns() -> int:
    brackets = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(10)]
    before_ns, wall_ns, after_ns = min(brackets, key=lambda bracket: bracket[2] - bracket[0])
    return wall_ns - (before_ns + after_ns) // 2
