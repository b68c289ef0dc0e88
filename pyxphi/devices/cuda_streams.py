"""Finds the driver's handle of a CuPy, PyTorch, Numba or cuda-bindings stream."""

import ctypes
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

CURRENT = "current"


class StreamHandle(NamedTuple):
    handle: int
    device: int | None = None  # tells the default streams of several devices apart


def _library_of(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def handle_of_object(stream: Any) -> StreamHandle | None:
    """None for anything that is not a stream. Only types are probed, as proxies answer to all."""
    kind, library = type(stream), _library_of(stream)
    if library == "torch" and hasattr(kind, "cuda_stream"):
        return StreamHandle(stream.cuda_stream, stream.device.index)
    if hasattr(kind, "__cuda_stream__"):
        return StreamHandle(int(stream.__cuda_stream__()[1]))
    if not kind.__name__.endswith(("Stream", "CUstream", "cudaStream_t")):
        return None
    # These are the releases from before the protocol.
    if library == "cupy":
        return StreamHandle(stream.ptr)
    if library in ("numba", "cuda"):
        return StreamHandle(int(stream))
    return None


def handle_of(stream: Any) -> StreamHandle | None:
    """As `handle_of_object`, but raw handles are taken on trust."""
    if isinstance(stream, ctypes.c_void_p):
        return StreamHandle(stream.value or 0)
    if isinstance(stream, int) and not isinstance(stream, bool):
        return StreamHandle(stream) if 0 <= stream < 1 << 64 else None
    return handle_of_object(stream)


def current_stream() -> StreamHandle | None:
    """That of PyTorch or CuPy; None where neither is in use, or where they disagree."""
    streams = []
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        streams.append(handle_of_object(torch.cuda.current_stream()))
    if cupy := sys.modules.get("cupy"):
        streams.append(handle_of_object(cupy.cuda.get_current_stream()))
    return streams[0] if len({stream and stream.handle for stream in streams}) == 1 else None


def stream_of_arrays(values: Iterable[Any]) -> StreamHandle | None:
    """The stream on which the library of the first GPU array among `values` would work on it."""
    for value in values:
        library = _library_of(value)
        if library == "torch" and getattr(value, "is_cuda", False):
            return handle_of_object(sys.modules["torch"].cuda.current_stream(value.device))
        if library == "cupy" and isinstance(value, sys.modules["cupy"].ndarray):
            return handle_of_object(sys.modules["cupy"].cuda.get_current_stream())
    return None
