"""The kernels' arrays by name, each with its copy on the host."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from comd_driver.arrays import aligned_zeros
from comd_driver.devices.backend import ARRAYS, Backend, Buffer

Array = NDArray[Any]


class Mirrors:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Every kernel takes every array, so those that it does not use must exist too.
        self._buffers = {name: backend.allocate(np.empty(1, "V256"), False) for name in ARRAYS}
        # A runtime must forget a host array before its addresses are used for another.
        weakref.finalize(self, _release_all, backend, self._buffers)

    def mirror(self, name: str, host: Array, is_copied: bool = True) -> None:
        """What the device held under this name is lost, unless `host` is mirrored already."""
        if host.size and self._buffers[name].host is not host:
            self._backend.release(self._buffers.pop(name))
            self._buffers[name] = self._backend.allocate(host, is_copied)

    def room(self, name: str, size: int, dtype: DTypeLike, is_copied: bool = True) -> Array:
        """The first `size` elements of a host array, which is replaced if it is too small."""
        host = self._buffers[name].host
        if size > host.size or host.dtype != dtype:
            self.mirror(name, aligned_zeros(size + size // 8 + 1, dtype=dtype), is_copied)
        return self._buffers[name].host[:size]

    def send(self, name: str, values: Array) -> None:
        staged = self.room(name, values.size, values.dtype)
        staged[:] = values.ravel()
        self.upload(name, staged)

    def upload(self, name: str, part: Array) -> None:
        if part.size:
            self._backend.upload(self._buffers[name], part)

    def download(self, name: str, part: Array) -> None:
        if part.size:
            self._backend.download(self._buffers[name], part)

    def launch(self, kernel: str, atoms: int) -> None:
        if atoms:
            self._backend.launch(kernel, atoms, [self._buffers[name] for name in ARRAYS])


def _release_all(backend: Backend, buffers: dict[str, Buffer]) -> None:
    for buffer in buffers.values():
        backend.release(buffer)
