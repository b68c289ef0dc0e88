"""Device work that has been launched and not yet read."""

import _thread
import time
from collections import deque
from collections.abc import Callable

from pyxphi._process import SideThread
from pyxphi.devices.timing import Span, Times, Track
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
        self._lock = _thread.RLock()  # a signal handler may end the recording during a poll
        self._outstanding = self._added = 0
        self._poller: SideThread | None = None
        self._is_poller_idle = False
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
            if self._poller is None:
                self._poller = SideThread("pyxphi-devices", self._take_turn)
            elif self._is_poller_idle:
                self._is_poller_idle = False
                self._poller.wake()

    def poll(self) -> None:
        with self._lock:
            for track, lane in list(self._lanes.items()):
                self._poll_lane(lane, 1 if track.in_order else _OUT_OF_ORDER_LOOKAHEAD)
            if not self._outstanding and not self._closed:
                self._lanes.clear()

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
                if self._poller:
                    self._poller.wake()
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

    def _take_turn(self) -> tuple[tuple[int, ...], float | None] | None:
        """Polls, and says when to do so again: with nothing to wait for, only when woken."""
        with self._lock:
            if self._closed:
                return None
            self._is_poller_idle = not self._outstanding
            self.poll()
            return (), None if self._is_poller_idle else POLL_PERIOD_S


def _read(span: Span) -> Times | Missing | None:
    try:
        return span.read()
    except Exception as error:
        warn_once("offload-read", f"a device's times could not be read: {error}")
        return Missing.FAILED
