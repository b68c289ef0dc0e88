"""What the back ends have in common: tracks, and stretches of work that are read later."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from pyxphi.log.tables.offload import Missing, Timing

_MAX_DRIFT = 5e-4  # the fastest that NTP slews the host's clock


@dataclass(frozen=True)
class Device:
    api: str
    name: str
    identity: str | None = None  # "GPU-" and a UUID as NVML gives it, or a PCI address
    on_host: bool = False  # known to run on the host's own cores


@dataclass(frozen=True, eq=False)
class Track:
    """A queue or stream of a device."""

    device: Device
    name: str
    in_order: bool = True


class Times(NamedTuple):
    """On the host's monotonic clock, which is `clock_offset_ns` ahead of the device's."""

    start_ns: int
    end_ns: int
    clock_offset_ns: int = 0


class Span(Protocol):
    def read(self) -> Times | Missing | None:
        """None while the device is still at work. Never waits."""


class Timer(Protocol):
    """Times whatever a track does between two marks."""

    track: Track
    timing: Timing

    def mark(self) -> Any: ...

    def between(self, start: Any, end: Any) -> Span | Times | Missing: ...


class HostTimer:
    timing = Timing.HOST

    def __init__(self, device: Device) -> None:
        self.track = Track(device, "calls")

    def mark(self) -> int:
        return time.monotonic_ns()

    def between(self, start: int, end: int) -> Times:
        return Times(start, end)


HOST_TIMER = HostTimer(Device("host", "host", on_host=True))


class ClockOffset:
    """How far the host's clock is ahead of a device's, from below.

    A command is stamped by the device no earlier than the host issued it. The largest such bound is
    within microseconds of the truth, and being a bound it keeps every interval between its launch
    and its completion. Old bounds lose weight as fast as the two clocks can drift apart.
    """

    def __init__(self) -> None:
        self._offset_ns: int | None = None
        self._taken_ns = 0

    def given(self, issued_host_ns: int, stamped_device_ns: int) -> int:
        offset_ns = issued_host_ns - stamped_device_ns
        if self._offset_ns is not None:
            aged_ns = self._offset_ns - int(abs(issued_host_ns - self._taken_ns) * _MAX_DRIFT)
            if aged_ns > offset_ns:
                return aged_ns
        self._offset_ns, self._taken_ns = offset_ns, issued_host_ns
        return offset_ns


def nvml_identity(uuid: bytes) -> str:
    digits = uuid.hex()
    return f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
