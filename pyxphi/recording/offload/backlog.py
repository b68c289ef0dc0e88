"""Device work that has been launched and not yet read."""

import _thread
import threading
import time
from collections import deque
from collections.abc import Callable

from pyxphi.devices.timing import Span, Times, Track
from pyxphi.log import _journal
from pyxphi.log.tables.offload import Missing
from pyxphi.notices import warn_once

MAX_OUTSTANDING = 65_536
POLL_PERIOD_S = 0.01
FINAL_WAIT_S = 10.0
_ADDS_PER_POLL = 64  # the polling thread gets little time from a program that launches in a loop
_OUT_OF_ORDER_LOOKAHEAD = 64

Finish = Callable[[Times | Missing], None]


class Backlog:
    """Hands each span's outcome to its `finish`, exactly once, without waiting for the device."""

    def __init__(self) -> None:
        self._lanes: dict[Track, deque[tuple[Span, Finish]]] = {}
        self._lock = threading.RLock()  # a signal handler may end the recording during a poll
        self._outstanding = self._added = 0
        self._wanted = threading.Event()
        self._closed = False

    def add(self, track: Track, span: Span, finish: Finish) -> None:
        with self._lock:
            self._added += 1
            if self._added % _ADDS_PER_POLL == 0:
                self.poll()
            if self._closed or self._outstanding >= MAX_OUTSTANDING:
                finish(Missing.UNFINISHED if self._closed else Missing.BACKLOG)
                return
            self._lanes.setdefault(track, deque()).append((span, finish))
            self._outstanding += 1
            if not self._wanted.is_set():
                self._wanted.set()
            if self._added == 1:
                # Not a threading.Thread, which a program that joins all threads would wait for.
                _thread.start_new_thread(self._keep_polling, ())

    def poll(self) -> None:
        with self._lock:
            for track, lane in list(self._lanes.items()):
                self._poll_lane(lane, 1 if track.in_order else _OUT_OF_ORDER_LOOKAHEAD)
            if not self._outstanding and not self._closed:
                self._lanes.clear()
                self._wanted.clear()

    def close(self, wait: bool) -> None:
        """The program has ended, so waiting for its last kernels disturbs nothing."""
        deadline = time.monotonic() + (FINAL_WAIT_S if wait else 0)
        try:
            self.poll()
            while self._outstanding and time.monotonic() < deadline:
                time.sleep(POLL_PERIOD_S)
                self.poll()
        finally:
            with self._lock:
                self._closed = True
                self._wanted.set()
                for lane in self._lanes.values():
                    while lane:
                        lane.popleft()[1](Missing.UNFINISHED)

    def _poll_lane(self, lane: deque[tuple[Span, Finish]], lookahead: int) -> None:
        running: list[tuple[Span, Finish]] = []
        while lane and len(running) < lookahead:
            span, finish = entry = lane.popleft()
            if (outcome := _read(span)) is None:
                running.append(entry)
            else:
                self._outstanding -= 1
                finish(outcome)
        lane.extendleft(reversed(running))

    def _keep_polling(self) -> None:
        _journal.become_side_thread("pyxphi-devices")
        while self._wanted.wait() and not self._closed:
            time.sleep(POLL_PERIOD_S)
            self.poll()


def _read(span: Span) -> Times | Missing | None:
    try:
        return span.read()
    except Exception as error:
        warn_once("offload-read", f"a device's times could not be read: {error}")
        return Missing.FAILED
