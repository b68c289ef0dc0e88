"""An NVIDIA GPU through the driver API, with kernels that NVRTC compiles at run time."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pyxphi
from comd_driver.devices.backend import KERNELS, Buffer, Placement, source_text
from comd_driver.errors import DeviceAbsentError, DeviceError, SetupError
from comd_driver.work import Work

try:
    from cuda.bindings import driver, nvrtc
except ImportError as error:
    raise DeviceAbsentError(
        f"cuda-bindings cannot be imported ({error}); install the `cuda` extra"
    ) from None

_BLOCK_SIZE = 128


class _Memory(NamedTuple):
    address: int
    is_pinned: bool


def open_backend(placement: Placement) -> "Cuda":
    try:
        _call(driver.cuInit, 0)
        count = _call(driver.cuDeviceGetCount)
    except (DeviceError, RuntimeError) as error:
        count, reason = 0, str(error).splitlines()[0].rstrip(".")
    else:
        reason = "the driver shows none"
    if not count:
        raise DeviceAbsentError(
            f"CUDA finds no GPU ({reason}); run on a node with an NVIDIA GPU and driver, and "
            "check CUDA_VISIBLE_DEVICES"
        )
    if placement.cores is not None:
        raise SetupError(
            "CUDA cannot limit a GPU's cores here; drop --device-cores, and use MPS with "
            "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE instead"
        )
    number = placement.choose(count, "CUDA").device
    try:
        return Cuda(number)
    except (DeviceError, RuntimeError) as error:  # the second, if the driver lacks a function
        raise DeviceAbsentError(
            f"GPU {number} cannot be used: {error}; the CUDA version of cuda-bindings and of "
            "NVRTC must be one that the driver and the GPU support"
        ) from None


@functools.cache
def compile_kernels(architecture: str) -> bytes:
    """A cubin and not PTX, which a driver that is older than NVRTC would refuse."""
    source = source_text("kernels.cl").encode()
    try:
        program = _call(nvrtc.nvrtcCreateProgram, source, b"kernels.cu", 0, [], [])
    except RuntimeError as error:
        raise DeviceError(f"NVRTC cannot be loaded ({str(error).splitlines()[0]})") from None
    try:
        options = [f"--gpu-architecture={architecture}".encode()]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytearray(_call(nvrtc.nvrtcGetProgramLogSize, program))
            _call(nvrtc.nvrtcGetProgramLog, program, log)
            raise DeviceError(f"NVRTC cannot compile for {architecture}: {_text(log)}")
        cubin = bytearray(_call(nvrtc.nvrtcGetCUBINSize, program))
        _call(nvrtc.nvrtcGetCUBIN, program, cubin)
        return bytes(cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


class Cuda:
    def __init__(self, number: int) -> None:
        device = _call(driver.cuDeviceGet, number)
        attribute = driver.CUdevice_attribute
        major, minor = (
            _call(driver.cuDeviceGetAttribute, part, device)
            for part in (
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        name = _text(_call(driver.cuDeviceGetName, 256, device))
        self.description = f"cuda {number}, {name}, sm_{major}{minor}"
        _call(driver.cuCtxSetCurrent, _call(driver.cuDevicePrimaryCtxRetain, device))
        cubin = np.frombuffer(compile_kernels(f"sm_{major}{minor}"), np.uint8)
        module = _call(driver.cuModuleLoadData, cubin.ctypes.data)
        self._kernels = {
            name: _call(driver.cuModuleGetFunction, module, name.encode()) for name in KERNELS
        }
        self.stream = _call(
            driver.cuStreamCreate, int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        )

    def allocate(self, host: NDArray[Any], is_copied: bool) -> Buffer:
        address = int(_call(driver.cuMemAlloc, host.nbytes))
        # Pinned memory crosses the bus at full speed. Where pinning fails, copies still work.
        is_pinned = is_copied and not driver.cuMemHostRegister(host.ctypes.data, host.nbytes, 0)[0]
        return Buffer(host, _Memory(address, is_pinned))

    def release(self, buffer: Buffer) -> None:
        # Errors are ignored: after a fault they repeat, and would hide the first.
        driver.cuStreamSynchronize(self.stream)
        if buffer.handle.is_pinned:
            driver.cuMemHostUnregister(buffer.host.ctypes.data)
        driver.cuMemFree(buffer.handle.address)

    @contextlib.contextmanager
    def offload(self, name: str, work: Work) -> Iterator[None]:
        with pyxphi.offload(name, stream=int(self.stream), **work):
            yield
            _call(driver.cuStreamSynchronize, self.stream)

    def upload(self, buffer: Buffer, part: NDArray[Any]) -> None:
        target, source = buffer.handle.address + buffer.offset_of(part), part.ctypes.data
        with pyxphi.transfer(to_device=part):
            _call(driver.cuMemcpyHtoDAsync, target, source, part.nbytes, self.stream)

    def download(self, buffer: Buffer, part: NDArray[Any]) -> None:
        target, source = part.ctypes.data, buffer.handle.address + buffer.offset_of(part)
        with pyxphi.transfer(from_device=part):
            _call(driver.cuMemcpyDtoHAsync, target, source, part.nbytes, self.stream)

    def launch(self, kernel: str, atoms: int, buffers: Sequence[Buffer]) -> None:
        # The driver takes an array of pointers to the arguments, and copies them before it returns.
        arguments = np.array([buffer.handle.address for buffer in buffers], np.uint64)
        pointers = np.uint64(arguments.ctypes.data) + 8 * np.arange(len(buffers), dtype=np.uint64)
        shape = (-(-atoms // _BLOCK_SIZE), 1, 1, _BLOCK_SIZE, 1, 1)
        function = self._kernels[kernel]
        with pyxphi.kernel():
            _call(driver.cuLaunchKernel, function, *shape, 0, self.stream, pointers.ctypes.data, 0)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Every binding returns its status first, and 0 is success."""
    status, *results = function(*arguments)
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        raise MemoryError("on the GPU")
    if status:
        raise DeviceError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


def _text(terminated: bytes | bytearray) -> str:
    return " ".join(terminated.partition(b"\0")[0].decode(errors="replace").split())
