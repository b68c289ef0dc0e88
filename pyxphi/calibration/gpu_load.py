"""Loads every GPU with multiply-add: through CUDA's driver, or else through OpenCL."""

import ctypes
import importlib
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol

import numpy as np

from pyxphi.devices import opencl
from pyxphi.devices.cuda_driver import Driver
from pyxphi.devices.timing import Device
from pyxphi.errors import UnavailableError

_NVIDIA_VENDOR_ID = 0x10DE

# The driver compiles this for any GPU since Maxwell. x² - 1.9 is chaotic and stays within ±2, so
# the operands' bits keep switching, which is what draws power. The trap is never reached, and keeps
# the compiler from dropping the arithmetic.
_FOUR_STEPS = "".join(f"    fma.rn.f32 {x}, {x}, {x}, 0fBFF33333;\n" for x in "abcd")
SPIN_PTX = f"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry spin(.param .u64 duration_ns) {{
    .reg .u32 thread;
    .reg .u64 now, end;
    .reg .f32 a, b, c, d;
    .reg .pred holds;
    ld.param.u64 end, [duration_ns];
    mov.u64 now, %globaltimer;
    add.u64 end, end, now;
    mov.u32 thread, %tid.x;
    cvt.rn.f32.u32 a, thread;
    mul.f32 a, a, 0.001;
    add.f32 b, a, 0.1;
    add.f32 c, a, 0.2;
    add.f32 d, a, 0.3;
again:
{_FOUR_STEPS * 64}
    mov.u64 now, %globaltimer;
    setp.lt.u64 holds, now, end;
    @holds bra again;
    add.f32 a, a, b;
    add.f32 c, c, d;
    add.f32 a, a, c;
    setp.gt.f32 holds, a, 100.0;
    @holds trap;
    ret;
}}
"""
# Every multiprocessor holds this many threads at once, so all blocks start and end together.
_BLOCKS_PER_MULTIPROCESSOR, _THREADS_PER_BLOCK = 4, 256

_SPIN_OPENCL = """
kernel void spin(global float *sums, uint steps) {
    float4 x = get_local_id(0) % 1024 * 0.001f + (float4)(0.0f, 0.1f, 0.2f, 0.3f);
    for (uint step = 0; step < steps; step++) x = x * x - 1.9f;
    sums[get_global_id(0)] = x.x + x.y + x.z + x.w;
}
"""
_ITEMS_PER_COMPUTE_UNIT = 1024
_FIRST_STEPS_PER_NS, _WARM_UP_KERNELS = 1e-6, 5


class GpuLoad(Protocol):
    device: Device
    longest_ns: int  # of one kernel

    def launch(self, duration_ns: int) -> None: ...
    def wait(self) -> None: ...


def spin_until(gpus: Sequence[GpuLoad], end_ns: int) -> None:
    longest_ns = min(gpu.longest_ns for gpu in gpus)
    while (left_ns := end_ns - time.monotonic_ns()) > 0:
        for gpu in gpus:
            gpu.launch(min(left_ns, longest_ns))
        for gpu in gpus:
            gpu.wait()


def open_gpus(stack: ExitStack) -> tuple[list[GpuLoad], list[str]]:
    """Returns the GPUs that can be loaded until `stack` closes, and why others cannot."""
    gpus: list[GpuLoad] = []
    problems = []
    openers = _cuda_openers(stack)
    for device, open_load in (*openers, *_opencl_openers(has_cuda=bool(openers))):
        try:
            gpus.append(open_load())
        except UnavailableError as error:
            problems.append(f"{device.name} was not loaded: {error}.")
    return gpus, problems


class CudaLoad:
    """A kernel that spins until the GPU's own clock says that its time is up."""

    longest_ns = 250_000_000  # This keeps clear of a display's watchdog, and lets Ctrl-C through.

    def __init__(self, driver: Driver, ordinal: int, stack: ExitStack) -> None:
        self._driver = driver
        self._context = stack.enter_context(driver.own_context(ordinal))
        with driver.inside(self._context):
            self.device = driver.current_device()
            self._blocks = _BLOCKS_PER_MULTIPROCESSOR * driver.multiprocessors()
            self._kernel = driver.load_kernel(SPIN_PTX, "spin")
        self.launch(0)  # The first launch is slow.
        self.wait()

    def launch(self, duration_ns: int) -> None:
        with self._driver.inside(self._context):
            argument = ctypes.c_uint64(duration_ns)
            self._driver.launch(self._kernel, self._blocks, _THREADS_PER_BLOCK, argument)

    def wait(self) -> None:
        with self._driver.inside(self._context):
            self._driver.synchronize()


class OpenClLoad:
    """A kernel whose steps are counted out from the last one's speed, as OpenCL has no clock."""

    longest_ns = 10_000_000  # A change of the GPU's speed then moves a phase's end but little.

    def __init__(self, device: Any) -> None:
        cl = self._cl = importlib.import_module("pyopencl")
        self.device = opencl.describe(device)
        self._items = _ITEMS_PER_COMPUTE_UNIT * device.max_compute_units
        self._steps_per_ns = _FIRST_STEPS_PER_NS
        try:
            context = cl.Context([device])
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            self._queue = cl.CommandQueue(context, properties=profiling)
            self._sums = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 * self._items)
            self._kernel = cl.Program(context, _SPIN_OPENCL).build().spin
        except cl.Error as error:
            raise UnavailableError(f"OpenCL gave {error}") from None
        for _ in range(_WARM_UP_KERNELS):
            self.launch(self.longest_ns)
            self.wait()

    def launch(self, duration_ns: int) -> None:
        self._duration_ns = duration_ns
        self._steps = max(round(duration_ns * self._steps_per_ns), 1)
        try:
            arguments = self._sums, np.uint32(self._steps)
            self._event = self._kernel(self._queue, (self._items,), None, *arguments)
            self._queue.flush()
        except self._cl.Error as error:
            raise UnavailableError(f"OpenCL gave {error}") from None

    def wait(self) -> None:
        try:
            self._event.wait()
            took_ns = self._event.profile.end - self._event.profile.start
        except self._cl.Error as error:
            raise UnavailableError(f"OpenCL gave {error}") from None
        # A shorter kernel would mostly show the cost of its start.
        if self._duration_ns >= self.longest_ns and took_ns > 0:
            self._steps_per_ns = self._steps / took_ns


_Openers = list[tuple[Device, Callable[[], GpuLoad]]]


def _cuda_openers(stack: ExitStack) -> _Openers:
    try:
        driver = Driver()
        devices = driver.devices()
    except UnavailableError:
        return []
    return [(each, partial(CudaLoad, driver, n, stack)) for n, each in enumerate(devices)]


def _opencl_openers(has_cuda: bool) -> _Openers:
    """Lists each vendor's GPUs from one platform only, since two platforms may offer the same."""
    try:
        cl = importlib.import_module("pyopencl")
    except ImportError:
        return []
    try:
        platforms = [platform.get_devices() for platform in cl.get_platforms()]
    except cl.Error:
        return []
    served = {_NVIDIA_VENDOR_ID} if has_cuda else set()
    openers: _Openers = []
    for devices in platforms:
        gpus = [d for d in devices if d.type & cl.device_type.GPU and d.vendor_id not in served]
        served |= {gpu.vendor_id for gpu in gpus}
        openers += [(opencl.describe(gpu), partial(OpenClLoad, gpu)) for gpu in gpus]
    return openers
