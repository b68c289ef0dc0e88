"""One call of an offload: takes in what runtimes report and what the user declares.

In falling order of trust: what a runtime reports (PyOpenCL, OpenMP), what the user declares, and
the rest of the call, on its stream or, where nothing suggests asynchrony, on the host's clock.
"""

import time
from typing import Any, NamedTuple

from pyxphi.devices import opencl, openmp
from pyxphi.devices.opencl_watch import Sizer
from pyxphi.devices.timing import HOST_TIMER, Device, HostTimer, Timer, Times, Track
from pyxphi.log.tables.offload import UNKNOWN_BYTES, Activity, Missing, Timing
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.offload import _opening
from pyxphi.recording.offload.call_rows import CallRows
from pyxphi.recording.offload.evidence import HOST, Evidence, Settings
from pyxphi.recording.offload.remainder import Remainder

_SYNCHRONOUS_TIMER = HostTimer(Device("host", "synchronous"))
_MAX_REMEMBERED_EVENTS = 256


def open_call() -> "Call | None":
    """That of the innermost offload of this thread or task."""
    return _call_of(_opening.innermost())


def _call_of(opening: _opening.Opening | None) -> "Call | None":
    if opening is None:
        return None
    return opening.call or Call(opening, Settings(HOST, synchronous=True))


class Piece(NamedTuple):
    """A declared kernel or copy that is under way."""

    timer: Timer
    start: Any
    launch_ticks: int
    kernels_before: int
    copies_before: int
    unsized_before: int


class Call:
    def __init__(self, opening: _opening.Opening, settings: Settings) -> None:
        self.log = opening.log
        self.evidence = Evidence(settings, self.log.runtimes, waited=settings.synchronous)
        self.rows = CallRows(opening, settings)
        timer = HOST_TIMER if settings.device == HOST else _SYNCHRONOUS_TIMER
        self._remainder = Remainder(timer, opening.launch_ns, self.evidence, self.rows)
        self._opening, self._path = opening, opening.path
        self._open_kernels: list[Track] = []
        self._strays_before: int | None = None
        self._events: dict[int, Any] = {}
        opening.call = self

    def begin(self, timer: Timer | None) -> None:
        seen, known = self.log.openmp.switch(self._path), self.evidence
        _call_of(self._opening.outer)  # with an offload inside, it is no longer plain
        if outer := self._outer_on_this_thread():
            outer._take_openmp(seen)
            outer._remainder.pause()
            may_inherit = timer is None and not known.waited and known.doubt != Missing.NO_STREAM
            if may_inherit and outer._remainder.timer.timing != Timing.HOST:
                timer = outer._remainder.timer
        self._strays_before = self.log.watch_opencl(open_call)
        self._remainder.restart(timer or self._remainder.timer)

    def end(self) -> None:
        try:
            if self.log.is_active:
                self._settle()
            else:  # or the next recording would find this thread still inside it
                self.log.openmp.switch(0)
        except Exception as error:
            self.fail(error)

    def _settle(self) -> None:
        outer = self._outer_on_this_thread()
        self._take_openmp(self.log.openmp.switch(outer._path if outer else 0))
        self._remainder.pause()
        if self.log.watch_opencl(open_call) != self._strays_before:
            # Other threads have enqueued, or PyOpenCL was imported inside this very call.
            self.evidence.doubt = self.evidence.doubt or Missing.OPENCL_UNSEEN
        is_on_host_clock = self._remainder.settle()
        if self.rows.report:
            self.rows.report.end_call(time.monotonic_ns() - self._opening.launch_ns)
        if outer:
            outer.evidence.enclosed(self.evidence, is_on_host_clock)
            outer._remainder.resume()

    def fail(self, error: Exception) -> None:
        """A fault of ours or of a driver costs this call's figures, never the program."""
        warn_once("offload-fault", f"an offload was not timed: {type(error).__name__}: {error}")
        track = self._remainder.timer.track
        self.rows.note(track, Activity.KERNEL, 0, Missing.FAILED)
        self.rows.note(track, Activity.COPY, UNKNOWN_BYTES, Missing.FAILED)

    def _outer_on_this_thread(self) -> "Call | None":
        """None also once that has ended."""
        outer = self._opening.outer
        return outer.call if outer and outer.thread == self._opening.thread else None

    # What the runtimes report.

    def enqueued(self, activity: Activity, size: Sizer, issued_ns: int, *call: Any) -> None:
        arguments, keywords, event = call
        try:
            if activity == Activity.COPY:
                self.evidence.unsized_copies += 1
                return
            self.evidence.saw(activity == Activity.KERNEL, activity != Activity.KERNEL)
            self._time_event(activity, size(arguments, keywords), event, issued_ns)
        except Exception as error:
            self.fail(error)

    def _take_openmp(self, seen: int) -> None:
        if not seen:
            return
        self.evidence.saw(bool(seen & openmp.SAW_KERNEL), bool(seen & openmp.SAW_COPY))
        if self.rows.report:
            self.rows.report.add_openmp(self.log.openmp.take_totals())

    def _time_event(self, activity: Activity, size: int, event: Any, issued_ns: int | None) -> None:
        # Holding an event keeps its address from being reused for another.
        event = self._events[event.int_ptr] = opencl.keep(event)
        if len(self._events) > _MAX_REMEMBERED_EVENTS:
            del self._events[next(iter(self._events))]
        self.evidence.difference_is_void = True
        queue = opencl.Queue(event.command_queue)
        earliest_ns = issued_ns or self._opening.launch_ns
        span = queue.command(event, earliest_ns, calibrate=issued_ns is None)
        self.rows.submit(queue.track, activity, Timing.DEVICE, size, span, _recorder.ticks())

    # What the user declares.

    def declare_event(self, activity: Activity, size: int, event: Any) -> None:
        if event.int_ptr not in self._events:
            self.evidence.declared(activity)
            self._time_event(activity, size, event, None)

    def returned(self, events: list[Any]) -> None:
        """Returned events time the call only where nothing better does."""
        if not self.evidence.knows_kernels and self._remainder.timer.timing == Timing.HOST:
            for event in filter(opencl.is_kernel_event, events):
                self.declare_event(Activity.KERNEL, 0, event)
            self.evidence.doubt = Missing.OPENCL_UNSEEN

    def declare_kernel_time(self, length_ns: int) -> None:
        self._take_openmp(self.log.openmp.switch(self._path))
        if not self.evidence.saw_kernel:
            self.evidence.declared(Activity.KERNEL)
            self._remainder.held_kernel(length_ns)
            now_ns, track = time.monotonic_ns(), self._remainder.timer.track
            times = Times(now_ns - length_ns, now_ns)
            self.rows.submit(track, Activity.KERNEL, Timing.REPORTED, 0, times, _recorder.ticks())

    def begin_piece(self, activity: Activity, timer: Timer | None) -> Piece:
        self._take_openmp(self.log.openmp.switch(self._path))
        own, known = self._remainder.timer, self.evidence
        timer, ticks = timer or own, _recorder.ticks()
        start = timer.mark()
        if timer.track is own.track or own.timing == Timing.HOST:
            self._remainder.pause(start if timer.track is own.track else None)
        if activity == Activity.KERNEL:
            self._open_kernels.append(timer.track)
        return Piece(timer, start, ticks, known.kernels, known.copies, known.unsized_copies)

    def end_piece(self, piece: Piece, activity: Activity, size: int) -> None:
        timer, own, known = piece.timer, self._remainder.timer, self.evidence
        end = timer.mark()
        if timer.track is own.track or own.timing == Timing.HOST:
            self._remainder.resume(end if timer.track is own.track else None)
        self._take_openmp(self.log.openmp.switch(self._path))
        known.difference_is_void |= timer.timing != Timing.HOST
        if not self._stands_alone(piece, activity, size):
            known.difference_is_void = True  # its time is in neither the gaps nor the kernels
            return
        known.declared(activity)
        doubt = known.doubt_about(timer, is_awaited=known.settings.synchronous)
        outcome = doubt or timer.between(piece.start, end)
        self.rows.submit(timer.track, activity, timer.timing, size, outcome, piece.launch_ticks)

    def _stands_alone(self, piece: Piece, activity: Activity, size: int) -> bool:
        """What was timed inside a piece is better known, and must not be counted again."""
        known = self.evidence
        had_kernels = known.kernels != piece.kernels_before
        had_copies = known.copies != piece.copies_before
        if activity == Activity.KERNEL:
            self._open_kernels.remove(piece.timer.track)
            if had_copies and not had_kernels and known.saw_copy:
                self.rows.note(self._remainder.timer.track, activity, 0, Missing.OPENCL_UNSEEN)
                return False
            return not had_kernels
        is_mixed = had_kernels or piece.timer.track in self._open_kernels
        if not had_copies and (is_mixed or known.unsized_copies != piece.unsized_before):
            known.declared_bytes(activity, size)
            return False
        return not had_copies
