"""An OpenMP target device: a Xeon Phi, a GPU, or clang's host device."""

import functools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

import pyxphi
from comd_driver.devices._omp_target import Library
from comd_driver.devices.backend import KERNELS, Buffer, Placement
from comd_driver.devices.omp_library import built_library
from comd_driver.errors import DeviceAbsentError, SetupError
from comd_driver.work import Work

_XEON_PHI = "Xeon Phi"
_FALLBACK_REMEDY = "check OMP_TARGET_OFFLOAD and the flags in --omp-build, or use --device host"


def open_backend(placement: Placement, build_command: str | None, host_threads: int) -> "OpenMp":
    path = built_library(build_command)
    try:
        library = Library(os.fsencode(path))
    except OSError as error:
        raise DeviceAbsentError(
            f"the OpenMP library cannot be loaded: {error}; put the compiler's libraries in "
            f"LD_LIBRARY_PATH, check --omp-build, or delete {str(path)!r} to have it built again"
        ) from None
    if library.device_count() < 1:
        raise DeviceAbsentError(
            f"OpenMP has no device, so all would fall back to the host; {_FALLBACK_REMEDY}"
        )
    seat = placement.choose(library.device_count(), "OpenMP")
    fell_back, processors, process_id, is_phi = library.probe(seat.device)
    if fell_back:
        raise DeviceAbsentError(f"a target region fell back to the host; {_FALLBACK_REMEDY}")
    if placement.cores is not None and placement.cores > processors:
        raise SetupError(
            f"--device-cores is {placement.cores}, but OpenMP device {seat.device} has {processors}"
            if processors
            else "OpenMP cannot limit the cores of a GPU; drop --device-cores"
        )
    is_host = process_id == os.getpid()
    share = host_threads if is_host else -(-processors // seat.sharers)
    name = "the compiler's host device" if is_host else _XEON_PHI if is_phi else "Linux"
    return OpenMp(library, seat.device, placement.cores or share, name)


class OpenMp:
    def __init__(self, library: Library, device: int, threads: int, name: str) -> None:
        """A device with no threads does not run Linux."""
        self._library = library
        self._device = device
        self._threads = threads
        self._cpu = "knc" if name == _XEON_PHI else None
        self.description = f"omp {device}, " + (
            f"{name}, {threads} thread(s)" if threads else "GPU"
        )

    @functools.cached_property
    def _counters(self) -> pyxphi.DeviceCounters:
        """Made at the first launch, by when the recording has said which events it wants."""
        return pyxphi.DeviceCounters(cpu=self._cpu)

    def allocate(self, host: NDArray[Any], is_copied: bool) -> Buffer:
        return Buffer(host, self._library.hold(self._device, host.ctypes.data, host.nbytes))

    def release(self, buffer: Buffer) -> None:
        self._library.release(buffer.handle)

    def offload(self, name: str, work: Work) -> AbstractContextManager[object]:
        return pyxphi.offload(name, device=f"omp {self._device}", synchronous=True, **work)

    def upload(self, buffer: Buffer, part: NDArray[Any]) -> None:
        with pyxphi.transfer(to_device=part):
            self._copy(buffer, part, to_device=True)

    def download(self, buffer: Buffer, part: NDArray[Any]) -> None:
        with pyxphi.transfer(from_device=part):
            self._copy(buffer, part, to_device=False)

    def _copy(self, buffer: Buffer, part: NDArray[Any], to_device: bool) -> None:
        address = buffer.host.ctypes.data + buffer.offset_of(part)
        self._library.copy(self._device, address, part.nbytes, to_device)

    def launch(self, kernel: str, atoms: int, buffers: Sequence[Buffer]) -> None:
        launch = self._device, KERNELS.index(kernel), atoms, [b.host.ctypes.data for b in buffers]
        if self._threads:
            seconds = self._library.launch_threads(*launch, self._threads, self._counters)
            pyxphi.kernel(seconds=seconds)
            self._counters.record()
        else:
            with pyxphi.kernel():
                self._library.launch_teams(*launch)
