"""An OpenMP target device: a Xeon Phi, a GPU, or clang's host device."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

import pyxphi
from comd_driver.devices.backend import KERNELS, Buffer, Copy, Launch, Offload, Placement, Stage
from comd_driver.devices.omp_library import Library, built_library
from comd_driver.errors import DeviceAbsentError, SetupError
from comd_driver.work import Work

_XEON_PHI = "Xeon Phi"
_FALLBACK_REMEDY = "check OMP_TARGET_OFFLOAD and the flags in --omp-build, or use --device host"


def open_backend(placement: Placement, build_command: str | None, host_threads: int) -> "OpenMp":
    path = built_library(build_command)
    try:
        library = Library(path)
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
    facts = (ctypes.c_int * 4)()
    library.probe(seat.device, facts)
    fell_back, processors, process_id, is_phi = facts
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
    overlaps_by_default = False  # In OpenMP 4.0 every target construct waits for its work.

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
        handle = self._library.hold(self._device, host.ctypes.data, host.nbytes)
        if handle is None:
            raise MemoryError("no thread could be started to hold an array on the device")
        return Buffer(host, handle)

    def release(self, buffer: Buffer) -> None:
        self._library.release(buffer.handle)

    def prepare(self, name: str, work: Work, stages: Sequence[Stage]) -> Offload:
        offload = pyxphi.offload(name, device=f"omp {self._device}", synchronous=True, **work)
        steps = []
        for stage in stages:
            steps += [self._copy_step(copy, to_device=True) for copy in stage.uploads]
            steps += [self._launch_step(stage.launch)] if stage.launch else []
            steps += [self._copy_step(copy, to_device=False) for copy in stage.downloads]

        def run() -> None:
            with offload:
                for step in steps:
                    step()

        return run

    def _copy_step(self, copy: Copy, to_device: bool) -> Callable[[], None]:
        address, size = copy.buffer.host.ctypes.data + copy.offset_bytes, copy.part.nbytes
        direction = {"to_device" if to_device else "from_device": size}

        def step() -> None:
            with pyxphi.transfer(**direction):
                self._library.copy(self._device, address, size, to_device)

        return step

    def _launch_step(self, launch: Launch) -> Callable[[], None]:
        kernel, atoms = KERNELS.index(launch.kernel), launch.atoms
        addresses = [buffer.host.ctypes.data for buffer in launch.buffers]
        table = (ctypes.c_void_p * len(addresses))(*addresses)
        arguments = self._device, kernel, atoms.start, atoms.stop, table

        def on_linux() -> None:
            counters = self._counters.address, self._counters.words
            seconds = self._library.launch_threads(*arguments, self._threads, *counters)
            pyxphi.kernel(seconds=seconds)
            self._counters.record()

        def on_a_gpu() -> None:
            with pyxphi.kernel():
                self._library.launch_teams(*arguments)

        return on_linux if self._threads else on_a_gpu
