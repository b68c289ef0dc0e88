"""A Python thread that sleeps until a socket has news."""

import _thread
import contextlib
import socket
from collections.abc import Callable

from pyxphi.log import _journal
from pyxphi.notices import warn_once
from pyxphi.recording import sharing


class Watcher:
    """Runs a review whenever a socket that the last review named has news.

    It is no `threading.Thread`, because a program may join every thread that it lists.
    """

    def __init__(self, review: Callable[[], tuple[list[socket.socket], float | None]]) -> None:
        self._review = review
        self._waker, self._woken = socket.socketpair()
        self._is_stopping = False
        self._running = _thread.allocate_lock()
        self._running.acquire()
        _thread.start_new_thread(self._watch, ())

    def wake(self) -> None:
        with contextlib.suppress(OSError):
            self._waker.send(b"\0", socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def stop(self) -> None:
        self._is_stopping = True
        self.wake()
        with self._running:
            self.abandon()

    def abandon(self) -> None:
        self._waker.close()
        self._woken.close()

    def _watch(self) -> None:
        try:
            _journal.become_side_thread("pyxphi-owners")
            while not self._is_stopping:
                sockets, wait_s = self._review()
                if self._woken in sharing.readable([*sockets, self._woken], wait_s):
                    self._woken.recv(64)
        except Exception as error:
            warn_once("power watcher", f"power: no longer following changes of owner: {error!r}")
        finally:
            self._running.release()
