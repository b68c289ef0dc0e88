"""Sees every kernel and copy that PyOpenCL enqueues, by standing in front of its functions.

Kernel calls, `enqueue_copy` and `pyopencl.array` all end in these few functions of `pyopencl._cl`.
"""

import functools
import math
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

from pyxphi.log.tables.offload import UNKNOWN_BYTES, Activity

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Sizer = Callable[[Arguments, Keywords], int]


class Listener(Protocol):
    def enqueued(self, activity: Activity, size: Sizer, issued_ns: int, *call: Any) -> None:
        """`call` is the arguments, the keywords and the result. Must not raise."""


def _no_bytes(arguments: Arguments, keywords: Keywords) -> int:
    return 0


def _unknown_bytes(arguments: Arguments, keywords: Keywords) -> int:
    return UNKNOWN_BYTES


def _buffer_bytes(arguments: Arguments, keywords: Keywords) -> int:
    buffer = arguments[2] if len(arguments) > 2 else keywords["hostbuf"]
    return int(buffer.nbytes) if hasattr(buffer, "nbytes") else memoryview(buffer).nbytes


def _rectangle_bytes(arguments: Arguments, keywords: Keywords) -> int:
    return int(math.prod(arguments[5] if len(arguments) > 5 else keywords["region"]))


_ON_DEVICE = (
    "enqueue_nd_range_kernel", "enqueue_fill_image", "_enqueue_fill_buffer", "_enqueue_svm_memfill",
    "_enqueue_copy_buffer", "_enqueue_copy_buffer_rect", "_enqueue_copy_image",
    "_enqueue_copy_buffer_to_image", "_enqueue_copy_image_to_buffer",
)  # fmt: skip
_UNSIZED_COPIES = (
    "enqueue_map_buffer", "enqueue_map_image", "enqueue_migrate_mem_objects",
    "_enqueue_read_image", "_enqueue_write_image",
    "_enqueue_svm_map", "_enqueue_svm_unmap", "_enqueue_svm_memcpy", "_enqueue_svm_migrate_mem",
)  # fmt: skip
_WATCHED: dict[str, tuple[Activity, Sizer]] = {
    **dict.fromkeys(_ON_DEVICE, (Activity.KERNEL, _no_bytes)),
    **dict.fromkeys(_UNSIZED_COPIES, (Activity.COPY, _unknown_bytes)),
    "_enqueue_write_buffer": (Activity.TO_DEVICE, _buffer_bytes),
    "_enqueue_read_buffer": (Activity.FROM_DEVICE, _buffer_bytes),
    "_enqueue_write_buffer_rect": (Activity.TO_DEVICE, _rectangle_bytes),
    "_enqueue_read_buffer_rect": (Activity.FROM_DEVICE, _rectangle_bytes),
}


class Watch:
    """`listener` gives the offload that the calling thread is in, or None."""

    def __init__(self, listener: Callable[[], Listener | None]) -> None:
        self.strays = 0  # commands that belonged to no offload
        self._listener = listener
        self._replaced: list[tuple[dict[str, Any], str, Any, Any]] = []
        native = vars(sys.modules["pyopencl._cl"])
        # `from pyopencl import enqueue_nd_range_kernel` leaves a copy in the program's module.
        modules = [module for module in list(sys.modules.values()) if type(module) is type(sys)]
        for name in _WATCHED.keys() & native.keys():
            original = native[name]
            watched = self._watched(original, *_WATCHED[name])
            for namespace in map(vars, modules):
                if namespace.get(name) is original:
                    namespace[name] = watched
                    self._replaced.append((namespace, name, original, watched))

    def end(self) -> None:
        for namespace, name, original, watched in self._replaced:
            if namespace.get(name) is watched:
                namespace[name] = original

    def _watched(
        self, enqueue: Callable[..., Any], activity: Activity, size: Sizer
    ) -> Callable[..., Any]:
        @functools.wraps(enqueue)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            offload = self._listener()
            if offload is None:
                self.strays += 1
                return enqueue(*arguments, **keywords)
            issued_ns = time.monotonic_ns()
            result = enqueue(*arguments, **keywords)
            offload.enqueued(activity, size, issued_ns, arguments, keywords, result)
            return result

        return watched
