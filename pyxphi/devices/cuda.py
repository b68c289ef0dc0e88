"""Times a CUDA stream with events, through the driver, whichever library owns the stream."""

import functools
import time
from dataclasses import dataclass

from pyxphi.devices.cuda_driver import Driver
from pyxphi.devices.cuda_streams import StreamHandle
from pyxphi.devices.timing import Span, Times, Track
from pyxphi.log.tables.offload import Missing, Timing

# Differences between events are 32-bit floats, and the two clocks drift.
_ANCHOR_LIFE_NS = 250_000_000
_LAST_DEFAULT_STREAM = 2  # NULL, legacy and per-thread: each context has its own
_MAX_TRACKS_PER_CONTEXT = 256

driver = functools.cache(Driver)


class _Event:
    """Recorded when made, and kept for reuse when dropped. Its context must be current."""

    __slots__ = ("_spare", "earliest_ns", "handle")

    def __init__(self, spare: list[int], stream: int) -> None:
        self.handle = 0
        self._spare = spare
        try:
            self.handle = spare.pop()
        except IndexError:
            self.handle = driver().create_event()
        self.earliest_ns = time.monotonic_ns()  # the device cannot reach it sooner
        driver().record(self.handle, stream)

    def __del__(self) -> None:
        if self.handle:
            self._spare.append(self.handle)


class _Context:
    """Events give only differences, so an anchor on an idle stream ties them to the host."""

    def __init__(self, handle: int, number: int) -> None:
        self.handle, self.number = handle, number
        self.spare_events: list[int] = []
        self._tracks: dict[int, Track] = {}
        self._anchor: _Event | None = None
        self._idle_stream = 0
        with driver().inside(handle):
            self._device = driver().current_device()

    def track(self, stream: int) -> Track:
        if stream not in self._tracks and len(self._tracks) >= _MAX_TRACKS_PER_CONTEXT:
            stream = -1
        if stream not in self._tracks:
            name = f"stream {len(self._tracks)}"
            self._tracks[stream] = Track(self._device, name, in_order=stream != -1)
        return self._tracks[stream]

    def anchor(self) -> _Event:
        if not self._anchor or time.monotonic_ns() - self._anchor.earliest_ns > _ANCHOR_LIFE_NS:
            self._idle_stream = self._idle_stream or driver().create_stream()
            self._anchor = _Event(self.spare_events, self._idle_stream)
        return self._anchor


_context = functools.lru_cache(maxsize=256)(_Context)


@dataclass(slots=True)
class _Mark:
    anchor: _Event
    event: _Event


@dataclass(slots=True)
class _EventSpan:
    context: _Context
    anchor: _Event
    start: _Event
    end: _Event

    def read(self) -> Times | Missing | None:
        cuda = driver()
        if cuda.context_id(self.context.handle) != self.context.number:
            return Missing.FAILED
        with cuda.inside(self.context.handle):
            if not (cuda.has_happened(self.end.handle) and cuda.has_happened(self.anchor.handle)):
                return None
            after_anchor_ns = cuda.elapsed_ns(self.anchor.handle, self.start.handle)
            length_ns = cuda.elapsed_ns(self.start.handle, self.end.handle)
        # Each of the three events bounds the anchor's time from below.
        anchor_ns = self.anchor.earliest_ns = max(
            self.anchor.earliest_ns,
            self.start.earliest_ns - after_anchor_ns,
            self.end.earliest_ns - after_anchor_ns - length_ns,
        )
        start_ns = anchor_ns + after_anchor_ns
        return Times(start_ns, start_ns + length_ns, anchor_ns)


class StreamTimer:
    timing = Timing.STREAM

    def __init__(self, stream: int, context: int) -> None:
        self._stream = stream
        self._context = _context(context, driver().context_id(context))
        self.track = self._context.track(stream)

    def mark(self) -> _Mark | None:
        with driver().inside(self._context.handle):
            if driver().is_capturing(self._stream):
                return None
            return _Mark(self._context.anchor(), _Event(self._context.spare_events, self._stream))

    def between(self, start: _Mark | None, end: _Mark | None) -> Span | Missing:
        if start is None or end is None:
            return Missing.CAPTURE
        return _EventSpan(self._context, start.anchor, start.event, end.event)


def stream_timer(stream: StreamHandle) -> StreamTimer | None:
    """None for a default stream whose context does not exist yet."""
    if stream.handle > _LAST_DEFAULT_STREAM:
        context = driver().context_of(stream.handle)
    elif stream.device is not None:
        context = driver().primary_context(stream.device)
    else:
        context = driver().current_context()
    return StreamTimer(stream.handle, context) if context else None
