"""The instrument that takes device work to the log."""

import _thread
import functools
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import NamedTuple

from pyxphi.devices import _libraries, openmp
from pyxphi.devices.asynchrony import GpuRuntimes
from pyxphi.devices.opencl_watch import Listener, Watch
from pyxphi.devices.timing import HOST_TIMER, Device, Span, Times, Track
from pyxphi.log.tables.mpi import OPENMP_REGIONS
from pyxphi.log.tables.offload import (
    DEVICE_WORK,
    OPENMP_NAMES,
    REASONS_AND_REMEDIES,
    TRACKS,
    Activity,
    Missing,
    Timing,
)
from pyxphi.notices import warn_once
from pyxphi.recording.context import Context
from pyxphi.recording.offload import _opening
from pyxphi.recording.offload.backlog import Backlog
from pyxphi.recording.offload.evidence import HOST
from pyxphi.recording.offload.report import CallReport

# Not having declared copies is ordinary; these lose a figure that the user will have expected.
_QUIET = (Missing.NOTHING, Missing.UNDECLARED, Missing.COPIES_UNTIMED, Missing.OPENCL_OTHER_COPY)


class Work(NamedTuple):
    launch_ticks: int
    path: int
    track: int
    activity: Activity
    timing: Timing
    bytes: int


class OffloadLog:
    def __init__(self, context: Context) -> None:
        self.is_active = True
        self._context, self._journal = context, context.journal
        self._table = context.journal.open_table(DEVICE_WORK)
        self._backlog = Backlog()
        self._lock = _thread.RLock()
        self._tracks: dict[tuple[Track, str | None, str | None], int] = {}
        self._devices: list[Device] = []
        self._opencl: Watch | None = None
        self.cards: dict[int, int] = {}  # by track: its device's number in OFFLOAD_REPORT
        self.runtimes = GpuRuntimes()
        self.report_level = int(context.options.offload_report)
        self.openmp = openmp.Tool()
        self._traces_openmp = context.options.openmp_tracing
        if self._traces_openmp and context.role != "guest":
            context.journal.add_to_number("offload report", self.report_level)
            context.journal.open_table(OPENMP_NAMES, ring_bytes=64 << 10)
            context.journal.open_table(OPENMP_REGIONS, ring_bytes=64 << 10)
        _opening.attach(self, reports=bool(self.report_level))

    def watch_opencl(self, listener: Callable[[], Listener | None]) -> int | None:
        """How many commands have been enqueued outside any offload; None without PyOpenCL."""
        if self._opencl is None and hasattr(sys.modules.get("pyopencl"), "enqueue_copy"):
            with self._lock:
                self._opencl = self._opencl or Watch(listener)
        return self._opencl.strays if self._opencl else None

    def track_number(self, track: Track, name: str | None, identity: str | None) -> int:
        """`name` and `identity` are the user's words for the device, where there are any."""
        key = (track, name, identity)
        if (number := self._tracks.get(key)) is None:
            with self._lock:
                number = self._tracks[key] = self._add_track(track, name, identity)
        return number

    def _add_track(self, track: Track, name: str | None, identity: str | None) -> int:
        found = track.device
        device = Device(found.api, name or found.name, identity or found.identity, found.on_host)
        if device not in self._devices:
            self._devices.append(device)
        number = self._journal.add_to_number("device tracks", 1)
        self.cards[number] = self._devices.index(device)
        note = {"track": number, "name": track.name, "device": asdict(device)}
        self._journal.append_note(TRACKS, note)
        return number

    def host_track(self) -> int:
        return self.track_number(HOST_TIMER.track, HOST, None)

    def submit(
        self, work: Work, track: Track, outcome: Span | Times | Missing, report: CallReport | None
    ) -> None:
        if report:
            report.expect()
            report.card = self.cards[work.track] if work.timing != Timing.NONE else report.card
        if isinstance(outcome, (Times, Missing)):
            self._write(work, report, outcome)
        else:
            self._backlog.add(track, outcome, functools.partial(self._write, work, report))

    def _write(self, work: Work, report: CallReport | None, outcome: Times | Missing) -> None:
        launch_ticks, path, track, activity, timing, size = work
        if isinstance(outcome, Times):
            times, missing = outcome, Missing.NOTHING
        else:
            times, missing, timing = Times(0, 0), outcome, Timing.NONE
        self._table.append(launch_ticks, *times, size, path, 0, track, activity, timing, missing)
        if missing not in _QUIET:
            reason, remedy = REASONS_AND_REMEDIES[missing]
            warn_once(f"offload-{missing}", f"an offload has no device time: {reason}; {remedy}")
        if report:
            report.add(activity, None if missing else times.end_ns - times.start_ns, size)

    def stop(self) -> None:
        self.after_fork()
        self._backlog.close(wait=not self._context.failing)
        if self._traces_openmp:
            self.openmp.flush()
            self._explain_unseen_openmp()

    def after_fork(self) -> None:
        _opening.detach()
        self.is_active = False
        if self._opencl:
            self._opencl.end()

    def _explain_unseen_openmp(self) -> None:
        if not _libraries.is_loaded(b"libomptarget") or self.openmp.device_count():
            return
        remedy = (
            "unset OMP_TOOL_LIBRARIES"
            if os.environ.get("OMP_TOOL_LIBRARIES")
            else "load the code after the recording begins (`pyxphi record` does), "
            "and use a runtime with OMPT target callbacks, such as LLVM 19's"
        )
        message = f"OpenMP reported no device, so its kernels and copies were not seen; {remedy}"
        self._journal.describe("offload", openmp_problem=message)
        warn_once("offload-openmp", message)


def start(context: Context) -> OffloadLog:
    return OffloadLog(context)
