"""One call of an offload: gathers what is known of its work, and decides what to believe.

In falling order of trust: what a runtime reports (PyOpenCL, OpenMP), what the user declares, and
the rest of the call, on its stream or, where nothing suggests asynchrony, on the host's clock.
"""

import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyxphi.devices import opencl, openmp
from pyxphi.devices.opencl_watch import Sizer
from pyxphi.devices.timing import Device, HostTimer, Span, Timer, Times, Track
from pyxphi.log.offload_tables import UNKNOWN_BYTES, Activity, Missing, Timing
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.offload.log import OffloadLog, Work
from pyxphi.recording.offload.report import CallReport

HOST = "host"
_HOST_TIMER = HostTimer(Device("host", HOST, on_host=True))
_SYNCHRONOUS_TIMER = HostTimer(Device("host", "synchronous"))
_MAX_GAPS = 4096
_MAX_REMEMBERED_EVENTS = 256

current_call: ContextVar["Call | None"] = ContextVar("pyxphi_offload", default=None)


def open_call() -> "Call | None":
    """The innermost offload of this thread or task. A task may outlive the one it began in."""
    call = current_call.get()
    while call is not None and not call.is_open:
        call = call.outer
    if call is None or not call.log.is_active:
        return None
    if call.is_plain:
        call.prepare()
    return call


@dataclass(slots=True)
class Settings:
    """What the user has said about an offload."""

    device: str | None = None
    device_id: str | None = None
    synchronous: bool = False
    only_copies: bool = False


class Piece(NamedTuple):
    """A declared kernel or copy that is under way."""

    timer: Timer
    start: Any
    launch_ticks: int
    kernels_before: int
    copies_before: int
    unsized_before: int


class Call:
    """It starts plain, and may end so if it runs on the host and nothing inside speaks to it."""

    def __init__(self, log: OffloadLog, owner: object, settings: Settings, path: int) -> None:
        self.log, self.owner = log, owner
        self.outer = open_call()
        self.is_open = self.is_plain = True
        self._settings, self._path = settings, path
        self._thread = threading.get_ident()
        self._launch_ticks, self._launch_ns = _recorder.ticks(), time.monotonic_ns()

    def prepare(self) -> None:
        settings, self.is_plain = self._settings, False
        self.report: CallReport | None = None
        self.doubt = Missing.NOTHING  # a reason to distrust the host's clock
        self.waited = settings.synchronous  # the device is known to be done when the call ends
        self._timer: Timer = _HOST_TIMER if settings.device == HOST else _SYNCHRONOUS_TIMER
        # The gaps are what is left of the call between its pieces and its inner offloads.
        self._gaps: list[tuple[Any, Any]] = []
        self._gap_start: Any = self._launch_ns
        self._open_pieces = 0
        self._difference_ns = 0  # the host's time in gaps that were not taken for kernels
        self._untimed_bytes: dict[Activity, int] = {}
        self._kernels = self._copies = self._unsized_copies = 0  # tell what a piece enclosed
        self._open_kernels: list[Track] = []
        self._saw_kernel = self._saw_copy = False
        self._strays_before: int | None = None
        self._declared_kernel = self._declared_copy = False
        self._delegated = False  # inner offloads have accounted for a device's work
        self._difference_is_void = False
        self._events: dict[int, Any] = {}

    def begin(self, timer: Timer | None) -> None:
        seen = self.log.openmp.switch(self._path)
        if outer := self._outer_on_this_thread():
            outer._take_openmp(seen)
            outer._pause()
            may_inherit = timer is None and not self.waited and self.doubt != Missing.NO_STREAM
            if may_inherit and outer._timer.timing != Timing.HOST:
                timer = outer._timer
        self._timer = timer or self._timer
        self._strays_before = self.log.watch_opencl(open_call)
        self._gap_start = self._timer.mark()

    def end(self) -> None:
        if self.is_plain:
            track = self.log.track_number(_HOST_TIMER.track, HOST, self._settings.device_id)
            self.log.write_host_kernel(self._launch_ticks, self._launch_ns, self._path, track)
            return
        outer = self._outer_on_this_thread()
        self._take_openmp(self.log.openmp.switch(outer._path if outer else 0))
        self._pause()
        if self.log.watch_opencl(open_call) != self._strays_before:
            # Other threads have enqueued, or PyOpenCL was imported inside this very call.
            self.doubt = self.doubt or Missing.OPENCL_UNSEEN
        doubt = Missing.NOTHING if self.waited else self._doubt(self._timer)
        self._spend_gaps(doubt)
        self._settle_copies(doubt)
        if self.report:
            self.report.end_call(time.monotonic_ns() - self._launch_ns)
        if outer:
            on_host_clock = self._timer.timing == Timing.HOST and not doubt
            outer._delegated |= self._has_other_work() or not on_host_clock
            outer._declared_copy |= self._knows_copies()
            outer._kernels += 1
            outer._copies += self._knows_copies()
            outer._resume()

    def fail(self, error: Exception) -> None:
        """A fault of ours or of a driver costs this call's figures, never the program."""
        if self.is_plain:
            self.prepare()
        warn_once("offload-fault", f"an offload was not timed: {type(error).__name__}: {error}")
        self._note(Activity.KERNEL, 0, Missing.FAILED)
        self._note(Activity.COPY, UNKNOWN_BYTES, Missing.FAILED)

    # What the runtimes report.

    def enqueued(self, activity: Activity, size: Sizer, issued_ns: int, *call: Any) -> None:
        arguments, keywords, event = call
        try:
            if activity == Activity.COPY:
                self._unsized_copies += 1
                return
            self._saw(activity == Activity.KERNEL, activity != Activity.KERNEL)
            self._time_event(activity, size(arguments, keywords), event, issued_ns)
        except Exception as error:
            self.fail(error)

    def copies_unseen(self) -> None:
        self._unsized_copies += 1

    def _take_openmp(self, seen: int) -> None:
        if not seen:
            return
        self._saw(bool(seen & openmp.SAW_KERNEL), bool(seen & openmp.SAW_COPY))
        if self.report:
            self.report.add_openmp(self.log.openmp.take_totals())

    def _saw(self, kernel: bool, copy: bool) -> None:
        self._kernels += kernel
        self._copies += copy
        self._saw_kernel |= kernel
        self._saw_copy |= copy
        self._difference_is_void = True

    def _time_event(self, activity: Activity, size: int, event: Any, issued_ns: int | None) -> None:
        # Holding an event keeps its address from being reused for another.
        event = self._events[event.int_ptr] = opencl.keep(event)
        if len(self._events) > _MAX_REMEMBERED_EVENTS:
            del self._events[next(iter(self._events))]
        self._difference_is_void = True
        queue = opencl.Queue(event.command_queue)
        span = queue.command(event, issued_ns or self._launch_ns, calibrate=issued_ns is None)
        self._submit(queue.track, activity, Timing.DEVICE, size, span, _recorder.ticks())

    # What the user declares.

    def declare_event(self, activity: Activity, size: int, event: Any) -> None:
        if event.int_ptr not in self._events:
            self._declared(activity)
            self._time_event(activity, size, event, None)

    def returned(self, events: list[Any]) -> None:
        """Returned events time the call only where nothing better does."""
        is_timed = self._saw_kernel or self._declared_kernel or self._delegated
        if not is_timed and self._timer.timing == Timing.HOST:
            for event in filter(opencl.is_kernel_event, events):
                self.declare_event(Activity.KERNEL, 0, event)
            self.doubt = Missing.OPENCL_UNSEEN

    def declare_bytes(self, direction: Activity, size: int) -> None:
        self._declared_copy = True
        self._untimed_bytes[direction] = self._untimed_bytes.get(direction, 0) + size

    def declare_kernel_time(self, length_ns: int) -> None:
        self._take_openmp(self.log.openmp.switch(self._path))
        if not self._saw_kernel:
            self._declared(Activity.KERNEL)
            self._difference_ns -= length_ns
            now_ns = time.monotonic_ns()
            times = Times(now_ns - length_ns, now_ns)
            ticks = _recorder.ticks()
            self._submit(self._timer.track, Activity.KERNEL, Timing.REPORTED, 0, times, ticks)

    def begin_piece(self, activity: Activity, timer: Timer | None) -> Piece:
        self._take_openmp(self.log.openmp.switch(self._path))
        timer, ticks = timer or self._timer, _recorder.ticks()
        start = timer.mark()
        if timer.track is self._timer.track or self._timer.timing == Timing.HOST:
            self._pause(start if timer.track is self._timer.track else None)
        if activity == Activity.KERNEL:
            self._open_kernels.append(timer.track)
        return Piece(timer, start, ticks, self._kernels, self._copies, self._unsized_copies)

    def end_piece(self, piece: Piece, activity: Activity, size: int) -> None:
        timer = piece.timer
        end = timer.mark()
        if timer.track is self._timer.track or self._timer.timing == Timing.HOST:
            self._resume(end if timer.track is self._timer.track else None)
        self._take_openmp(self.log.openmp.switch(self._path))
        self._difference_is_void |= timer.timing != Timing.HOST
        if not self._stands_alone(piece, activity, size):
            self._difference_is_void = True  # its time is in neither the gaps nor the kernels
            return
        self._declared(activity)
        doubt = Missing.NOTHING if self._settings.synchronous else self._doubt(timer)
        outcome = doubt or timer.between(piece.start, end)
        self._submit(timer.track, activity, timer.timing, size, outcome, piece.launch_ticks)

    def _stands_alone(self, piece: Piece, activity: Activity, size: int) -> bool:
        """What was timed inside a piece is better known, and must not be counted again."""
        had_kernels = self._kernels != piece.kernels_before
        had_copies = self._copies != piece.copies_before
        if activity == Activity.KERNEL:
            self._open_kernels.remove(piece.timer.track)
            if had_copies and not had_kernels and self._saw_copy:
                self._note(Activity.KERNEL, 0, Missing.OPENCL_UNSEEN)
                return False
            return not had_kernels
        is_mixed = had_kernels or piece.timer.track in self._open_kernels
        if not had_copies and (is_mixed or self._unsized_copies != piece.unsized_before):
            self.declare_bytes(activity, size)
            return False
        return not had_copies

    def _declared(self, activity: Activity) -> None:
        self._kernels += activity == Activity.KERNEL
        self._copies += activity != Activity.KERNEL
        self._declared_kernel |= activity == Activity.KERNEL
        self._declared_copy |= activity != Activity.KERNEL

    # The rest of the call.

    def _pause(self, mark: Any = None) -> None:
        self._open_pieces += 1
        if self._open_pieces == 1:
            self._gaps.append((self._gap_start, mark or self._timer.mark()))
            if len(self._gaps) > _MAX_GAPS:
                self._spend_gaps(Missing.NOTHING if self.waited else self._doubt(self._timer))

    def _resume(self, mark: Any = None) -> None:
        self._open_pieces -= 1
        if not self._open_pieces:
            self._gap_start = mark or self._timer.mark()

    def _spend_gaps(self, doubt: Missing) -> None:
        timer, gaps, self._gaps = self._timer, self._gaps, []
        if self._saw_kernel or self._declared_kernel or self._settings.only_copies:
            if timer.timing == Timing.HOST:
                self._difference_ns += sum(end - start for start, end in gaps)
        elif self._saw_copy:
            if timer.timing != Timing.HOST:  # the copies lie in the gaps, among unseen kernels
                self._note(Activity.KERNEL, 0, Missing.OPENCL_UNSEEN)
        elif doubt and not (self._delegated and doubt == Missing.OPENCL_UNSEEN):
            self._note(Activity.KERNEL, 0, doubt)
        elif timer.timing != Timing.HOST or not self._delegated:
            for gap in gaps:
                self._submit(timer.track, Activity.KERNEL, timer.timing, 0, timer.between(*gap))

    def _settle_copies(self, doubt: Missing) -> None:
        untimed = {way: size for way, size in self._untimed_bytes.items() if size}
        if self._saw_copy:
            untimed = {}  # the runtime has counted them
        for direction, size in untimed.items():
            self._note(direction, size, Missing.NOTHING)
        if self._unsized_copies:
            self._note(Activity.COPY, 0 if untimed else UNKNOWN_BYTES, Missing.OPENCL_OTHER_COPY)
        elif untimed or not self._knows_copies():
            size = 0 if untimed else UNKNOWN_BYTES
            if not doubt and self._has_difference():
                times = Times(self._launch_ns, self._launch_ns + self._difference_ns)
                self._submit(self._timer.track, Activity.COPY, Timing.DIFFERENCE, size, times)
            else:
                missing = Missing.COPIES_UNTIMED if untimed else Missing.UNDECLARED
                self._note(Activity.COPY, size, missing)
        elif self._settings.only_copies:
            self._note(Activity.COPY, 0, Missing.NOTHING)

    def _has_difference(self) -> bool:
        """The paper's transfer time: a synchronous call's time, less that of its kernels."""
        is_synchronous = self._timer.timing == Timing.HOST and not self._difference_is_void
        kernels_known = self._declared_kernel or self._settings.only_copies
        return is_synchronous and kernels_known and self._difference_ns >= 0

    def _has_other_work(self) -> bool:
        return self._saw_kernel or self._saw_copy or self._declared_kernel or self._delegated

    def _knows_copies(self) -> bool:
        watched = self._saw_kernel or self._saw_copy
        return watched or self._declared_copy or self._settings.device == HOST

    def _doubt(self, timer: Timer) -> Missing:
        if timer.timing != Timing.HOST:
            return Missing.NOTHING
        return self.doubt or self.log.runtimes.doubt()

    def _outer_on_this_thread(self) -> "Call | None":
        outer = self.outer
        return outer if outer and outer.is_open and outer._thread == self._thread else None

    def _note(self, activity: Activity, size: int, missing: Missing) -> None:
        """A row that carries bytes or a reason, and no times."""
        self._submit(self._timer.track, activity, Timing.NONE, size, missing)

    def _submit(
        self,
        track: Track,
        activity: Activity,
        timing: Timing,
        size: int,
        outcome: Span | Times | Missing,
        launch_ticks: int | None = None,
    ) -> None:
        number = self.log.track_number(track, self._settings.device, self._settings.device_id)
        work = Work(launch_ticks or self._launch_ticks, self._path, number, activity, timing, size)
        self.log.submit(work, track, outcome, self.report)
