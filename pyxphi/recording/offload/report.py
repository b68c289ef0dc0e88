"""OFFLOAD_REPORT: a few lines for each offload, in the form of Intel's Xeon Phi runtime."""

import contextlib
import os
import threading

from pyxphi.devices.openmp import Totals
from pyxphi.log.tables.offload import UNKNOWN_BYTES, Activity


class CallReport:
    """Prints when the call and all its work have ended, which is when its device is known."""

    def __init__(self, level: int, tag: int, file: str, line: int) -> None:
        self._level, self._tag = level, tag
        self._lock = threading.Lock()
        self._awaited = 1  # the call itself
        self._host_ns = 0
        self._kernel_ns: int | None = 0
        self._bytes: dict[Activity, int | None] = {Activity.TO_DEVICE: 0, Activity.FROM_DEVICE: 0}
        self.card = 0
        self._heading = (
            ("File", " ".join(file.splitlines())),
            ("Line", line),
            ("Tag", f"Tag {tag}"),
        )

    def expect(self) -> None:
        with self._lock:
            self._awaited += 1

    def add(self, activity: Activity, length_ns: int | None, size: int) -> None:
        """The outcome of one expected piece of work."""
        with self._lock:
            if activity == Activity.KERNEL:
                self._kernel_ns = _plus(self._kernel_ns, length_ns)
            for direction, total in self._bytes.items():
                if activity in (direction, Activity.COPY):
                    self._bytes[direction] = _plus(total, None if size == UNKNOWN_BYTES else size)
            self._arrive()

    def add_openmp(self, totals: Totals) -> None:
        self.card = totals.device
        for activity, size in (
            (Activity.KERNEL, 0),
            (Activity.TO_DEVICE, totals.bytes_to_device),
            (Activity.FROM_DEVICE, totals.bytes_from_device),
        ):
            self.expect()
            if totals.deferred:  # `nowait` work may end at any later time
                self.add(activity, None, UNKNOWN_BYTES)
            else:
                self.add(activity, totals.kernel_ns, size)

    def end_call(self, host_ns: int) -> None:
        with self._lock:
            self._host_ns = host_ns
            self._arrive()

    def _arrive(self) -> None:
        self._awaited -= 1
        if not self._awaited:
            # One write, so that neither a launcher's label nor another thread can split a line.
            with contextlib.suppress(OSError):
                os.write(1, "\n".join([*self._lines(), "", ""]).encode(errors="backslashreplace"))

    def _lines(self) -> list[str]:
        card, tag = f"[Offload] [MIC {self.card}]", f"[Tag {self._tag}]"
        figures = [("MIC Time", _seconds(self._kernel_ns))]
        if self._level > 1:
            sent, received = (_size(total) for total in self._bytes.values())
            figures = [("CPU->MIC Data", sent), *figures, ("MIC->CPU Data", received)]
        return [
            *(f"{card} {f'[{label}]':<26}{value}" for label, value in self._heading),
            f"[Offload] [HOST]  {tag} {'[CPU Time]':<18}{_seconds(self._host_ns)}",
            *(f"{card} {tag} {f'[{label}]':<18}{value}" for label, value in figures),
        ]


def _plus(total: int | None, part: int | None) -> int | None:
    return None if total is None or part is None else total + part


def _seconds(length_ns: int | None) -> str:
    return "unavailable" if length_ns is None else f"{length_ns / 1e9:.6f}(seconds)"


def _size(size: int | None) -> str:
    return "unavailable" if size is None else f"{size} (bytes)"
