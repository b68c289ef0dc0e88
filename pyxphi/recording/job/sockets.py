"""Unix sockets that stay clear of the program's descriptors, and of gevent's patches."""

import _socket
import os
import select
from collections.abc import Iterable
from typing import Any, Self

from pyxphi import _process

_poll = select.poll


class OwnSocket(_socket.socket):
    """It does not block. Once the program has closed it, it acts as a closed socket."""

    def __init__(self, fd: int | None = None) -> None:
        if fd is None:
            fd = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM).detach()
        super().__init__(fileno=_process.adopt(fd))
        self.setblocking(False)

    def __getattribute__(self, name: str) -> Any:
        if _process.checked(_socket.socket.fileno(self)) < 0:
            OwnSocket.close(self)
        return super().__getattribute__(name)

    def close(self) -> None:
        _process.close(_socket.socket.detach(self))

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def accept(self) -> "OwnSocket":
        return OwnSocket(self._accept()[0])

    def peer_process_and_user(self) -> tuple[int, int]:
        credentials = memoryview(self.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12))
        process_id, user_id, _ = credentials.cast("i")
        return process_id, user_id

    def is_same_user(self) -> bool:
        return self.peer_process_and_user()[1] == os.geteuid()


def readable(sockets: Iterable[OwnSocket], wait_s: float) -> list[OwnSocket]:
    """A closed socket counts as readable, like one whose peer has gone."""
    by_fd = {each: each.fileno() for each in sockets}
    watch = _poll()
    for fd in by_fd.values():
        if fd >= 0:
            watch.register(fd, select.POLLIN)
    ready = {-1} if -1 in by_fd.values() else {fd for fd, _ in watch.poll(1000 * wait_s)}
    return [each for each, fd in by_fd.items() if fd in ready]
