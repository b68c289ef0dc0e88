"""`pyxphi.offload`: a region whose work runs on a device."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, NoReturn, ParamSpec, TypeVar, cast, overload

from pyxphi.devices import cuda, cuda_streams, opencl
from pyxphi.devices.asynchrony import wait_for_jax
from pyxphi.devices.timing import Timer
from pyxphi.errors import InputError
from pyxphi.log.tables.offload import Missing
from pyxphi.recording._recorder import check_stack
from pyxphi.recording.offload._opening import Block, Opening, active_log
from pyxphi.recording.offload.call import Call
from pyxphi.recording.offload.evidence import HOST, Settings
from pyxphi.recording.offload.log import OffloadLog
from pyxphi.recording.offload.report import CallReport
from pyxphi.recording.regions import default_name, make_region

P = ParamSpec("P")
R = TypeVar("R")

_MAX_RESULTS_SEARCHED = 64


class Offload(Block):
    """A `with` block and a decorator. One object may be used again, from any thread."""

    def __init__(
        self,
        name: str | None,
        region_options: dict[str, Any],
        settings: Settings,
        queue_or_stream: Any,
    ) -> None:
        is_on_host = settings.device == HOST and queue_or_stream is None
        region = make_region(name or "offload", offload=True, **region_options)
        super().__init__(region, is_on_host and settings.device_id is None)
        self._name, self._region_options = name, region_options
        self._settings, self._queue_or_stream = settings, queue_or_stream

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name, self._region_options, self._settings, self._queue_or_stream)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        if isinstance(function, (staticmethod, classmethod)):
            return cast(Callable[P, R], type(function)(self(function.__func__)))
        if isinstance(function, type) or not callable(function):
            raise InputError(f"an offload decorates a function, not {function!r}")
        name = self._name or default_name(function)
        named = type(self)(name, self._region_options, self._settings, self._queue_or_stream)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            return cast(Callable[P, R], named._region(function))
        wrap = named._wrap_coroutine if inspect.iscoroutinefunction(function) else named._wrap
        return functools.wraps(function)(wrap(function, _Source(function)))

    def _wrap(self, function: Callable[..., Any], source: "_Source") -> Callable[..., Any]:
        def offloaded(*arguments: Any, **keywords: Any) -> Any:
            check_stack()
            if active_log() is None:
                return function(*arguments, **keywords)
            inputs, result = self._inputs(arguments, keywords), None
            with self._region:
                opening = self._begin(source, inputs)
                try:
                    return (result := function(*arguments, **keywords))
                finally:
                    self._returned(opening, inputs, result)

        return offloaded

    def _wrap_coroutine(
        self, function: Callable[..., Any], source: "_Source"
    ) -> Callable[..., Any]:
        async def offloaded(*arguments: Any, **keywords: Any) -> Any:
            if active_log() is None:
                return await function(*arguments, **keywords)
            inputs, result = self._inputs(arguments, keywords), None
            with self._region:
                opening = self._begin(source, inputs)
                try:
                    return (result := await function(*arguments, **keywords))
                finally:
                    self._returned(opening, inputs, result)

        return offloaded

    def _inputs(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        return (*arguments, *keywords.values()) if keywords else arguments

    def _begin(self, source: "_Source", inputs: tuple[Any, ...]) -> Opening | None:
        opening = self._open()
        if opening is not None and not opening.is_plain:
            self._begin_call(opening, source, inputs)
        return opening

    def _begin_call(
        self, opening: Opening, source: "_Source | None", inputs: tuple[Any, ...]
    ) -> None:
        """A `with` block has no source. Its native `__enter__` calls this, and has no frame."""
        call, log = Call(opening, self._settings), opening.log
        try:
            if log.report_level:
                frame = sys._getframe(1)
                place = source.place if source else (frame.f_code.co_filename, frame.f_lineno)
                call.rows.report = CallReport(log.report_level, log.openmp.next_tag(), *place)
            call.begin(self._timer(call, source, inputs))
        except Exception as error:
            call.fail(error)

    def _timer(self, call: Call, source: "_Source | None", inputs: Iterable[Any]) -> Timer | None:
        if source and source.makes_buffers_from_host:
            call.evidence.unsized_copies += 1
        if self._queue_or_stream is not None:
            timer = timer_for(call.log, self._queue_or_stream)
            call.evidence.doubt = Missing.NOTHING if timer else Missing.NO_STREAM
            return timer
        if source is None or self._settings.device == HOST:
            return None
        if any(map(opencl.is_queue, inputs)):
            call.evidence.doubt = Missing.OPENCL_UNSEEN
        elif call.log.runtimes.has_cuda():
            streams = set(filter(None, map(cuda_streams.handle_of_object, inputs)))
            if not streams and not source.mentions_streams:
                streams = set(filter(None, [cuda_streams.stream_of_arrays(inputs)]))
            return cuda.stream_timer(streams.pop()) if len(streams) == 1 else None
        return None

    def _returned(self, opening: Opening | None, inputs: tuple[Any, ...], result: Any) -> None:
        if opening is None:
            return
        try:
            if opening.call:
                try:
                    self._take_result(opening.call, inputs, result)
                except Exception as error:
                    opening.call.fail(error)
        finally:
            self._close(opening)

    def _take_result(self, call: Call, inputs: tuple[Any, ...], result: Any) -> None:
        if "pyopencl" in sys.modules:
            results = result if type(result) in (tuple, list) else (result,)
            events = filter(opencl.is_event, results[:_MAX_RESULTS_SEARCHED])
            if new := [event for event in events if not any(event is it for it in inputs)]:
                call.returned(new)


class _BlockingOffload(Offload):
    """With `block=True`: it waits for a decorated function's JAX arrays."""

    def __enter__(self) -> NoReturn:
        raise InputError(
            "block=True waits for a function's result, and a `with` block has none; call "
            "block_until_ready() inside it and pass synchronous=True"
        )

    def _inputs(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        inputs = super()._inputs(arguments, keywords)
        wait_for_jax(inputs)  # the work that makes them is not this call's
        return inputs

    def _begin(self, source: "_Source", inputs: tuple[Any, ...]) -> Opening | None:
        if opening := self._open():
            self._begin_call(opening, source, inputs)
        return opening

    def _take_result(self, call: Call, inputs: tuple[Any, ...], result: Any) -> None:
        call.evidence.doubt = wait_for_jax(result)
        call.evidence.waited |= not call.evidence.doubt
        super()._take_result(call, inputs, result)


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
    make = _BlockingOffload if block else Offload
    made = make(name, region_options, settings, queue or checked_stream(stream))
    return made if function is None else made(function)
