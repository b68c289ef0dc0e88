"""Any vendor's device through PyOpenCL. pyxphi sees its kernels and copies by itself."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

import pyxphi
from comd_driver.devices.backend import KERNELS, Buffer, Placement, Seat, source_text
from comd_driver.errors import DeviceAbsentError, DeviceError, SetupError
from comd_driver.work import Work

try:
    import pyopencl as cl
except ImportError as error:
    raise DeviceAbsentError(
        f"PyOpenCL cannot be imported ({error}); install the `opencl` extra"
    ) from None

_GROUP_SIZE = 64


def open_backend(placement: Placement, only_accelerators: bool) -> "OpenCl":
    devices = _usable_devices(only_accelerators)
    seat = placement.choose(len(devices), "OpenCL")
    try:
        return OpenCl(_limited(devices[seat.device], placement.cores, seat), seat.device)
    except cl.Error as error:
        raise DeviceAbsentError(f"OpenCL device {seat.device} cannot be used: {error}") from None


def _usable_devices(only_accelerators: bool) -> list[Any]:
    """Those of one platform, since two may show the same device. A CPU is the last resort."""
    try:
        if os.environ.get("PYOPENCL_CTX"):
            by_platform = [cl.choose_devices(interactive=False)]
        else:
            by_platform = [platform.get_devices() for platform in cl.get_platforms()]
    except (cl.Error, RuntimeError) as error:
        raise DeviceAbsentError(
            f"OpenCL finds no device ({error}); install the vendor's OpenCL driver, or PoCL"
        ) from None
    accelerators = cl.device_type.GPU | cl.device_type.ACCELERATOR
    for kinds in [accelerators] if only_accelerators else [accelerators, cl.device_type.CPU]:
        for devices in by_platform:
            if found := [d for d in devices if d.type & kinds and "cl_khr_fp64" in d.extensions]:
                return found
    raise DeviceAbsentError(
        "no OpenCL accelerator here has double precision; install its driver, or use --device host"
    )


def _limited(device: Any, cores: int | None, seat: Seat) -> Any:
    """Ranks that share a device take different parts of it while there are enough."""
    if cores is None or cores == device.max_compute_units:
        return device
    if cores > device.max_compute_units:
        raise SetupError(
            f"--device-cores is {cores}, but {device.name!r} has {device.max_compute_units}"
        )
    if cl.device_partition_property.EQUALLY not in device.partition_properties:
        raise SetupError(f"OpenCL cannot limit the cores of {device.name!r}; drop --device-cores")
    parts = device.create_sub_devices([cl.device_partition_property.EQUALLY, cores])
    return parts[seat.number % len(parts)]


class OpenCl:
    def __init__(self, device: Any, number: int) -> None:
        self.description = (
            f"opencl {number}, {device.name.strip()}, {device.max_compute_units} compute unit(s)"
        )
        self._device = device
        self._context = cl.Context([device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(self._context, properties=profiling)
        program = cl.Program(self._context, source_text("kernels.cl")).build(
            ["-cl-std=CL1.2", "-w"]
        )
        self._kernels = {name: cl.Kernel(program, name) for name in KERNELS}
        limit = cl.kernel_work_group_info.WORK_GROUP_SIZE
        self._group_size = min(
            _GROUP_SIZE, *(k.get_work_group_info(limit, device) for k in self._kernels.values())
        )
        # Dropping the event of a copy would wait for it.
        self._copies: list[Any] = []

    def allocate(self, host: NDArray[Any], is_copied: bool) -> Buffer:
        if host.nbytes > self._device.max_mem_alloc_size:
            raise MemoryError(f"the OpenCL device allows no array of {host.nbytes:,} bytes")
        with _translated():
            return Buffer(host, cl.Buffer(self._context, cl.mem_flags.READ_WRITE, host.nbytes))

    def release(self, buffer: Buffer) -> None:
        buffer.handle.release()

    @contextlib.contextmanager
    def offload(self, name: str, work: Work) -> Iterator[None]:
        with _translated(), pyxphi.offload(name, **work):
            yield
            self.queue.finish()
            self._copies.clear()

    def upload(self, buffer: Buffer, part: NDArray[Any]) -> None:
        self._copy(buffer.handle, part, dst_offset=buffer.offset_of(part))

    def download(self, buffer: Buffer, part: NDArray[Any]) -> None:
        self._copy(part, buffer.handle, src_offset=buffer.offset_of(part))

    def _copy(self, target: Any, source: Any, **offset: int) -> None:
        self._copies.append(
            cl.enqueue_copy(self.queue, target, source, is_blocking=False, **offset)
        )

    def launch(self, kernel: str, atoms: int, buffers: Sequence[Buffer]) -> None:
        group = self._group_size
        threads = -(-atoms // group) * group
        self._kernels[kernel](self.queue, (threads,), (group,), *(b.handle for b in buffers))


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except cl.MemoryError as error:
        raise MemoryError(f"on the OpenCL device: {error}") from None
    except cl.Error as error:
        raise DeviceError(f"the OpenCL device failed: {error}") from None
