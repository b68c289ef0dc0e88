"""Opens the device that `--device` names. A runtime is imported only if it is wanted."""

import ctypes
from pathlib import Path

from comd_driver.devices.backend import Backend, Placement
from comd_driver.errors import DeviceAbsentError

# Loading OpenCL takes time and memory, so `auto` does it only where a driver has made one of these.
_ACCELERATOR_FILES = ("nvidia[0-9]*", "kfd", "dri/renderD*", "accel/*", "mic[0-9]*", "mic/*", "dxg")


def open_backend(
    kind: str, placement: Placement, omp_build: str | None, host_threads: int
) -> Backend | None:
    """None stands for the host."""
    if kind == "cuda":
        return _cuda(placement)
    if kind == "opencl":
        return _opencl(placement, only_accelerators=False)
    if kind == "omp":
        from comd_driver.devices import omp

        return omp.open_backend(placement, omp_build, host_threads)
    return None


def find_accelerator(placement: Placement) -> tuple[Backend | None, str]:
    """A real accelerator if there is one, and otherwise why not."""
    reasons = []
    for is_plausible, open_first in ((_has_cuda_driver, _cuda), (_has_device_files, _opencl)):
        try:
            if is_plausible():
                return open_first(placement), "chosen by auto"
        except DeviceAbsentError as error:
            reasons.append(str(error))
    return None, "auto found no accelerator" + "".join(f". {reason}" for reason in reasons)


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _has_device_files() -> bool:
    return any(any(Path("/dev").glob(pattern)) for pattern in _ACCELERATOR_FILES)


def _cuda(placement: Placement) -> Backend:
    from comd_driver.devices import cuda

    return cuda.open_backend(placement)


def _opencl(placement: Placement, only_accelerators: bool = True) -> Backend:
    from comd_driver.devices import opencl

    return opencl.open_backend(placement, only_accelerators)
