"""Times commands on PyOpenCL queues. Nothing here imports PyOpenCL: the program does."""

import ctypes
import functools
import struct
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from pyxphi.devices.timing import ClockOffset, Device, Span, Times, Track, nvml_identity
from pyxphi.log.tables.offload import Missing, Timing

# The numbers of CL/cl.h and CL/cl_ext.h.
_QUEUED, _START, _END = 0x1280, 0x1282, 0x1283
_KERNEL_COMMANDS = (0x11F0, 0x11F1, 0x11F2)
_OUT_OF_ORDER, _PROFILING = 1, 2
_TYPE_CPU = 2
_DEVICE_UUID, _PCI_BUS_INFO = 0x106A, 0x410F
_NVIDIA = 0x10DE

_MAX_TRACKS_PER_DEVICE = 256  # a program may make a queue for every call
_CALIBRATION_MARKERS = 5
_CALIBRATION_LIFE_NS = 100_000_000


def is_queue(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pyopencl"), "CommandQueue", ()))


def is_event(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pyopencl"), "Event", ()))


def is_kernel_event(event: Any) -> bool:
    return event.command_type in _KERNEL_COMMANDS


def keep(event: Any) -> Any:
    """A reference of our own. Dropping a copy's event waits for it, which programs rely on."""
    return sys.modules["pyopencl"].Event.from_int_ptr(event.int_ptr, True)


def describe(device: Any) -> Device:
    name = device.name.strip()
    return Device("opencl", name, _identity(device), on_host=bool(device.type & _TYPE_CPU))


def _identity(device: Any) -> str | None:
    extensions = device.extensions.split()
    is_nvidia = device.vendor_id == _NVIDIA
    if is_nvidia and "cl_khr_device_uuid" in extensions and (uuid := _info(device, _DEVICE_UUID)):
        return nvml_identity(uuid)
    if "cl_khr_pci_bus_info" in extensions and (address := _info(device, _PCI_BUS_INFO)):
        return "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack("4I", address))
    return None


def _info(device: Any, parameter: int) -> bytes | None:
    """A 16-byte property that PyOpenCL has no name for, from the loader that it is linked to."""
    library = ctypes.CDLL(sys.modules["pyopencl._cl"].__file__)
    value = ctypes.create_string_buffer(16)
    handle, size = ctypes.c_void_p(device.int_ptr), ctypes.c_size_t(len(value))
    return None if library.clGetDeviceInfo(handle, parameter, size, value, None) else value.raw


@dataclass
class _DeviceState:
    device: Device
    clock: ClockOffset = field(default_factory=ClockOffset)
    tracks: dict[tuple[int, bool], Track] = field(default_factory=dict)
    calibrated_ns: int = -_CALIBRATION_LIFE_NS


@functools.lru_cache(maxsize=1024)
def _state_of(device: Any) -> _DeviceState:
    return _DeviceState(describe(device))


@dataclass(slots=True)
class _Stamp:
    event: Any
    issued_ns: int


@dataclass(slots=True)
class _EventSpan:
    """From the `first_stamp` of one event to the end of another, which may be the same."""

    first: _Stamp
    first_stamp: int
    last: Any
    clock: ClockOffset
    calibration: tuple[_Stamp, ...] = ()

    def read(self) -> Times | Missing | None:
        status = self.last.command_execution_status
        if status:
            return None if status > 0 else Missing.FAILED
        start_ns = self.first.event.get_profiling_info(self.first_stamp)
        end_ns = self.last.get_profiling_info(_END)
        queued_ns = self.first.event.get_profiling_info(_QUEUED)
        if not 0 < start_ns <= end_ns:
            return Missing.FAILED
        for marker in self.calibration:
            done = marker.event.command_execution_status == 0
            if done and (stamp_ns := marker.event.get_profiling_info(_QUEUED)):
                self.clock.given(marker.issued_ns, stamp_ns)
        offset_ns = self.clock.given(self.first.issued_ns, queued_ns or start_ns)
        return Times(start_ns + offset_ns, end_ns + offset_ns, offset_ns)


class Queue:
    """A timer, by markers, for what native code enqueues; it also times single commands."""

    timing = Timing.STREAM

    def __init__(self, queue: Any) -> None:
        self._queue = queue
        self._state = state = _state_of(queue.device)
        properties = queue.properties
        self._keeps_profile = bool(properties & _PROFILING)
        in_order = not properties & _OUT_OF_ORDER
        key = (queue.int_ptr, in_order)
        if key not in state.tracks and len(state.tracks) >= _MAX_TRACKS_PER_DEVICE:
            key = (0, False)
        if key not in state.tracks:
            state.tracks[key] = Track(state.device, f"queue {len(state.tracks)}", key[1])
        self.track = state.tracks[key]

    def command(self, event: Any, issued_ns: int, calibrate: bool = False) -> Span | Missing:
        """`calibrate` is for an event that may have been issued long after `issued_ns`."""
        if not self._keeps_profile:
            return Missing.NO_PROFILING
        markers = self._calibration() if calibrate else ()
        return _EventSpan(_Stamp(event, issued_ns), _START, event, self._state.clock, markers)

    def mark(self) -> _Stamp | None:
        return _marker(self._queue) if self._keeps_profile else None

    def between(self, start: _Stamp | None, end: _Stamp | None) -> Span | Missing:
        if start is None or end is None:
            return Missing.NO_PROFILING
        self._queue.flush()  # the program may never wait for this last marker
        return _EventSpan(start, _END, end.event, self._state.clock)

    def _calibration(self) -> tuple[_Stamp, ...]:
        """Markers on a queue of our own, where they wait for none of the program's work."""
        if time.monotonic_ns() - self._state.calibrated_ns < _CALIBRATION_LIFE_NS:
            return ()
        self._state.calibrated_ns = time.monotonic_ns()
        create = sys.modules["pyopencl"].CommandQueue
        own_queue = create(self._queue.context, self._queue.device, _PROFILING)
        markers = tuple(_marker(own_queue) for _ in range(_CALIBRATION_MARKERS))
        own_queue.flush()
        return markers


def _marker(queue: Any) -> _Stamp:
    issued_ns = time.monotonic_ns()
    return _Stamp(sys.modules["pyopencl"].enqueue_marker(queue), issued_ns)
