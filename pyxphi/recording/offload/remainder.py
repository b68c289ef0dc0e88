"""Accounts for what is left of an offload's call between its pieces and its inner offloads.

Those gaps are kernel time if nothing else is, and else, on the host's clock, may be copies' time.
"""

from typing import Any

from pyxphi.devices.timing import Timer, Times
from pyxphi.log.tables.offload import UNKNOWN_BYTES, Activity, Missing, Timing
from pyxphi.recording.offload.call_rows import CallRows
from pyxphi.recording.offload.evidence import Evidence

_MAX_GAPS = 4096


class Remainder:
    def __init__(self, timer: Timer, launch_ns: int, evidence: Evidence, rows: CallRows) -> None:
        self.timer = timer
        self._launch_ns, self._evidence, self._rows = launch_ns, evidence, rows
        self._gaps: list[tuple[Any, Any]] = []
        self._gap_start: Any = launch_ns
        self._pauses = 0
        self._difference_ns = 0  # the host's time in gaps that were not taken for kernels

    def restart(self, timer: Timer) -> None:
        """Before any pause."""
        self.timer = timer
        self._gap_start = timer.mark()

    def pause(self, mark: Any = None) -> None:
        self._pauses += 1
        if self._pauses == 1:
            self._gaps.append((self._gap_start, mark or self.timer.mark()))
            if len(self._gaps) > _MAX_GAPS:
                self._spend_gaps(self._doubt())

    def resume(self, mark: Any = None) -> None:
        self._pauses -= 1
        if not self._pauses:
            self._gap_start = mark or self.timer.mark()

    def held_kernel(self, length_ns: int) -> None:
        """A kernel that the device timed lay in the gaps."""
        self._difference_ns -= length_ns

    def settle(self) -> bool:
        """After the last pause. Returns whether the host's clock could time the call."""
        doubt = self._doubt()
        self._spend_gaps(doubt)
        self._settle_copies(doubt)
        return self.timer.timing == Timing.HOST and not doubt

    def _doubt(self) -> Missing:
        return self._evidence.doubt_about(self.timer, self._evidence.waited)

    def _spend_gaps(self, doubt: Missing) -> None:
        timer, known, gaps, self._gaps = self.timer, self._evidence, self._gaps, []
        if known.saw_kernel or known.declared_kernel or known.settings.only_copies:
            if timer.timing == Timing.HOST:
                self._difference_ns += sum(end - start for start, end in gaps)
        elif known.saw_copy:
            if timer.timing != Timing.HOST:  # the copies lie in the gaps, among unseen kernels
                self._rows.note(timer.track, Activity.KERNEL, 0, Missing.OPENCL_UNSEEN)
        elif doubt and not (known.delegated and doubt == Missing.OPENCL_UNSEEN):
            self._rows.note(timer.track, Activity.KERNEL, 0, doubt)
        elif timer.timing != Timing.HOST or not known.delegated:
            for gap in gaps:
                span = timer.between(*gap)
                self._rows.submit(timer.track, Activity.KERNEL, timer.timing, 0, span)

    def _settle_copies(self, doubt: Missing) -> None:
        track, known, rows = self.timer.track, self._evidence, self._rows
        untimed = {way: size for way, size in known.untimed_bytes.items() if size}
        if known.saw_copy:
            untimed = {}  # the runtime has counted them
        for direction, size in untimed.items():
            rows.note(track, direction, size, Missing.NOTHING)
        size = 0 if untimed else UNKNOWN_BYTES
        if known.unsized_copies:
            rows.note(track, Activity.COPY, size, Missing.OPENCL_OTHER_COPY)
        elif untimed or not known.knows_copies:
            if not doubt and self._has_difference():
                times = Times(self._launch_ns, self._launch_ns + self._difference_ns)
                rows.submit(track, Activity.COPY, Timing.DIFFERENCE, size, times)
            else:
                missing = Missing.COPIES_UNTIMED if untimed else Missing.UNDECLARED
                rows.note(track, Activity.COPY, size, missing)
        elif known.settings.only_copies:
            rows.note(track, Activity.COPY, 0, Missing.NOTHING)

    def _has_difference(self) -> bool:
        """The paper's transfer time: a synchronous call's time, less that of its kernels."""
        known = self._evidence
        is_synchronous = self.timer.timing == Timing.HOST and not known.difference_is_void
        kernels_known = known.declared_kernel or known.settings.only_copies
        return is_synchronous and kernels_known and self._difference_ns >= 0
