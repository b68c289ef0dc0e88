"""`pyxphi.offload`: a region whose work runs on a device."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any, ParamSpec, TypeVar, cast, overload

from pyxphi.devices import cuda, cuda_streams, opencl
from pyxphi.devices.asynchrony import wait_for_jax
from pyxphi.devices.timing import Timer
from pyxphi.errors import InputError
from pyxphi.log.offload_tables import Missing
from pyxphi.recording import _recorder
from pyxphi.recording.offload import log as offload_log
from pyxphi.recording.offload.call import HOST, Call, Settings, current_call
from pyxphi.recording.offload.log import OffloadLog
from pyxphi.recording.offload.report import CallReport
from pyxphi.recording.regions import default_name, make_region

P = ParamSpec("P")
R = TypeVar("R")

_MAX_RESULTS_SEARCHED = 64


class Offload:
    """A `with` block and a decorator. One object may be used again, from any thread."""

    def __init__(
        self,
        name: str | None,
        region_options: dict[str, Any],
        settings: Settings,
        queue_or_stream: Any,
        block: bool,
    ) -> None:
        self._name, self._region_options = name, region_options
        self._region = make_region(name or "offload", offload=True, **region_options)
        self._settings, self._queue_or_stream, self._block = settings, queue_or_stream, block
        self._may_be_plain = settings.device == HOST and queue_or_stream is None and not block

    def __enter__(self) -> "Offload":
        if self._block:
            raise InputError(
                "block=True waits for a function's result, and a `with` block has none; call "
                "block_until_ready() inside it and pass synchronous=True"
            )
        self._region.__enter__()
        if offload_log.active is not None:
            self._begin(offload_log.active, sys._getframe(1), ())
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            call = current_call.get()
            while call is not None and not (call.owner is self and call.is_open):
                call = call.outer
            if call is not None:
                _end(call)
        finally:
            self._region.__exit__(None, None, None)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        if isinstance(function, (staticmethod, classmethod)):
            return cast(Callable[P, R], type(function)(self(function.__func__)))
        if isinstance(function, type) or not callable(function):
            raise InputError(f"an offload decorates a function, not {function!r}")
        name = self._name or default_name(function)
        named = Offload(
            name, self._region_options, self._settings, self._queue_or_stream, self._block
        )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            return cast(Callable[P, R], named._region(function))
        wrap = named._wrap_coroutine if inspect.iscoroutinefunction(function) else named._wrap
        return functools.wraps(function)(wrap(function, _Source(function)))

    def _wrap(self, function: Callable[..., Any], source: "_Source") -> Callable[..., Any]:
        def offloaded(*arguments: Any, **keywords: Any) -> Any:
            if offload_log.active is None:
                return function(*arguments, **keywords)
            inputs, result = self._inputs(arguments, keywords), None
            with self._region:
                call = self._begin(offload_log.active, source, inputs)
                try:
                    return (result := function(*arguments, **keywords))
                finally:
                    self._returned(call, inputs, result)

        return offloaded

    def _wrap_coroutine(
        self, function: Callable[..., Any], source: "_Source"
    ) -> Callable[..., Any]:
        async def offloaded(*arguments: Any, **keywords: Any) -> Any:
            if offload_log.active is None:
                return await function(*arguments, **keywords)
            inputs, result = self._inputs(arguments, keywords), None
            with self._region:
                call = self._begin(offload_log.active, source, inputs)
                try:
                    return (result := await function(*arguments, **keywords))
                finally:
                    self._returned(call, inputs, result)

        return offloaded

    def _inputs(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        inputs = (*arguments, *keywords.values()) if keywords else arguments
        if self._block:  # the work that makes the inputs is not this call's
            wait_for_jax(inputs)
        return inputs

    def _begin(
        self, log: OffloadLog | None, source: "_Source | FrameType", inputs: tuple[Any, ...]
    ) -> Call | None:
        innermost = _recorder.innermost()
        if log is None or innermost is None:  # the recording is paused
            return None
        call = Call(log, self, self._settings, path=innermost[0])
        current_call.set(call)
        if self._may_be_plain and call.outer is None and not log.report_level:
            return call
        call.prepare()
        try:
            if log.report_level:
                call.report = CallReport(log.report_level, log.openmp.next_tag(), *_place(source))
            call.begin(self._timer(call, source, inputs))
        except Exception as error:
            call.fail(error)
        return call

    def _timer(
        self, call: Call, source: "_Source | FrameType", inputs: Iterable[Any]
    ) -> Timer | None:
        if isinstance(source, _Source) and source.makes_buffers_from_host:
            call.copies_unseen()
        if self._queue_or_stream is not None:
            timer = timer_for(call.log, self._queue_or_stream)
            call.doubt = Missing.NOTHING if timer else Missing.NO_STREAM
            return timer
        if not isinstance(source, _Source) or self._settings.device == HOST:
            return None
        if any(map(opencl.is_queue, inputs)):
            call.doubt = Missing.OPENCL_UNSEEN
        elif call.log.runtimes.has_cuda():
            streams = set(filter(None, map(cuda_streams.handle_of_object, inputs)))
            if not streams and not source.mentions_streams:
                streams = set(filter(None, [cuda_streams.stream_of_arrays(inputs)]))
            return cuda.stream_timer(streams.pop()) if len(streams) == 1 else None
        return None

    def _returned(self, call: Call | None, inputs: tuple[Any, ...], result: Any) -> None:
        if call is None:
            return
        try:
            if self._block:
                call.doubt = wait_for_jax(result)
                call.waited |= not call.doubt
            if not call.is_plain and "pyopencl" in sys.modules:
                results = result if type(result) in (tuple, list) else (result,)
                events = filter(opencl.is_event, results[:_MAX_RESULTS_SEARCHED])
                if new := [event for event in events if not any(event is it for it in inputs)]:
                    call.returned(new)
        except Exception as error:
            call.fail(error)
        finally:
            _end(call)


class _Source:
    """What a decorated function's code gives away."""

    def __init__(self, function: Callable[..., Any]) -> None:
        code: CodeType | None = getattr(inspect.unwrap(function), "__code__", None)
        names = (*code.co_names, *code.co_freevars) if code else ()
        self.place = (code.co_filename, code.co_firstlineno) if code else ("unknown", 0)
        # It may then work on another stream than its library's current one.
        self.mentions_streams = any("stream" in name.lower() for name in names)
        # Such a copy has no command and no event, and Buffer's constructor cannot be watched.
        self.makes_buffers_from_host = "COPY_HOST_PTR" in names or "USE_HOST_PTR" in names


def _place(source: _Source | FrameType) -> tuple[str, int]:
    if isinstance(source, _Source):
        return source.place
    return source.f_code.co_filename, source.f_lineno


def _end(call: Call) -> None:
    try:
        if call.log.is_active:
            call.end()
        else:  # or the next recording would find this thread still inside it
            call.log.openmp.switch(0)
    except Exception as error:
        call.fail(error)
    finally:
        call.is_open = False
        if current_call.get() is call:
            current_call.set(call.outer)


def checked_stream(stream: Any) -> Any:
    is_current = isinstance(stream, str) and stream == cuda_streams.CURRENT
    if stream is None or is_current or cuda_streams.handle_of(stream):
        return stream
    raise InputError(
        f"stream cannot be {stream!r}: pass a stream of CuPy, PyTorch, Numba or cuda-bindings, "
        'its handle as an integer, or "current"'
    )


def timer_for(log: OffloadLog, queue_or_stream: Any) -> Timer | None:
    """None where there is no such stream, as when the program has not begun to use CUDA."""
    if opencl.is_queue(queue_or_stream):
        return opencl.Queue(queue_or_stream)
    if not log.runtimes.has_cuda():
        return None
    is_current = isinstance(queue_or_stream, str)
    stream = (
        cuda_streams.current_stream() if is_current else cuda_streams.handle_of(queue_or_stream)
    )
    return cuda.stream_timer(stream) if stream else None


@overload
def offload(name: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def offload(
    name: str | None = None,
    *,
    device: str | None = None,
    device_id: str | None = None,
    queue: Any = None,
    stream: Any = None,
    synchronous: bool = False,
    block: bool = False,
    kind: str | None = None,
    flops: float | None = None,
    bytes: float | None = None,
) -> Offload: ...
def offload(
    name: Any = None,
    *,
    device: str | None = None,
    device_id: str | None = None,
    queue: Any = None,
    stream: Any = None,
    synchronous: bool = False,
    block: bool = False,
    kind: str | None = None,
    flops: float | None = None,
    bytes: float | None = None,
) -> Any:
    """Time a `with` block or a decorated function whose work runs on a device.

    It gives host time, device time, transfer time and bytes each way. Commands of PyOpenCL and
    OpenMP target constructs are seen by themselves. With no recording active it does nothing.

    `stream` is the CUDA stream that does the work, or "current". `queue` is a PyOpenCL queue on
    which native code enqueues. `synchronous=True` vouches that the call waits for its work, and
    `block=True` waits for a function's JAX results. `device` labels the device; "host" means the
    host's own cores, with nothing to copy. `device_id` is its UUID as NVML gives it, or its PCI
    address. `kind`, `flops` and `bytes` are those of `region`.
    """
    function = None
    if callable(name) or isinstance(name, classmethod):
        function, name = name, None
    for option, text in (("name", name), ("device", device), ("device_id", device_id)):
        if text is not None and not (isinstance(text, str) and text):
            raise InputError(f"an offload's {option} cannot be {text!r}: use a non-empty string")
    if queue is not None and not opencl.is_queue(queue):
        raise InputError(f"queue cannot be {queue!r}: pass a pyopencl.CommandQueue")
    if queue is not None and stream is not None:
        raise InputError("an offload takes a queue or a stream, not both")
    settings = Settings(device, device_id, synchronous or device == HOST, kind == "transfer")
    region_options = {"kind": kind, "flops": flops, "bytes": bytes}
    made = Offload(name, region_options, settings, queue or checked_stream(stream), block)
    return made if function is None else made(function)
