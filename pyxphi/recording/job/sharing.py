"""How the ranks on a node agree on one owner for a sensor, without MPI.

The owner is whoever binds an abstract unix socket of an agreed name. Such a name needs no file and
dies with its process. The other ranks are members: each keeps a connection to the owner, and so
either side learns of the other's end, however it came.
"""

import contextlib
import errno
import hashlib
import os
import socket
import struct
import time

from pyxphi.recording.job.sockets import OwnSocket, readable

_BACKLOG = 4096
_REPORT_TRIES = 100
_OWNER_START_LIMIT_S = 15  # it listens once it has its first readings
_INTEGER = struct.Struct("q")


def address_of(*words: str) -> bytes:
    digest = hashlib.sha256(repr((os.geteuid(), words)).encode()).hexdigest()
    return f"\0pyxphi-{digest[:32]}".encode()


class Ownership:
    """Without a listener it has no members: the process is alone, or could not reach the others."""

    def __init__(self, listener: OwnSocket | None = None) -> None:
        self.member_ranks: set[int] = set()
        self._listener = listener
        self._running: list[OwnSocket] = []
        self._finished: list[OwnSocket] = []

    def admit_members(self) -> None:
        """They wait in the kernel's queue until `wait_for_members`, which costs no thread."""
        if self._listener:
            self._listener.listen(_BACKLOG)

    def fileno(self) -> int:
        return self._listener.fileno() if self._listener else -1

    def wait_for_members(self, deadline_s: float) -> bool:
        """Sleeps until all have finished, and says whether they did by the deadline."""
        while True:
            self._accept()
            listeners = [self._listener] if self._listener and self.fileno() >= 0 else []
            wait_s = max(deadline_s - time.monotonic(), 0)
            if self._running:
                for connection in readable([*self._running, *listeners], wait_s):
                    if connection is not self._listener:
                        self._hear(connection)
            if not self._running or not wait_s:
                return not self._running

    def offer_to_members(self) -> None:
        """Frees the name. A member hangs up once it or another has taken over."""
        self._accept()
        self._close_listener()
        for connection in (*self._running, *self._finished):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._close_listener()
        for connection in (*self._running, *self._finished):
            connection.close()

    def _close_listener(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while self._listener:
                connection = self._listener.accept()
                if connection.is_same_user():
                    self._running.append(connection)
                else:
                    connection.close()

    def _hear(self, connection: OwnSocket) -> None:
        message = b""
        with contextlib.suppress(OSError):
            message = connection.recv(_INTEGER.size)
        if len(message) == _INTEGER.size:
            self.member_ranks.add(_INTEGER.unpack(message)[0])
        else:
            self._running.remove(connection)
            self._finished.append(connection)


class Membership:
    """Without a connection, the owner's queue was full, and the claim must be tried again."""

    def __init__(self, connection: OwnSocket | None) -> None:
        self.connection = connection

    def needs_new_claim(self) -> bool:
        return self.connection is None or self.wait_for_owner(0)

    def wait_for_owner(self, deadline_s: float) -> bool:
        """Says whether the owner has left. It never sends anything but its end."""
        wait_s = max(deadline_s - time.monotonic(), 0)
        return self.connection is not None and bool(readable([self.connection], wait_s))

    def say_finished(self) -> None:
        if self.connection:
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        if self.connection:
            self.connection.close()


def claim(address: bytes, rank: int) -> Ownership | Membership:
    """When in doubt the caller owns: a sensor read twice is merged later; one not read is lost."""
    deadline_s = time.monotonic() + _OWNER_START_LIMIT_S
    pause_s = 0.001
    while time.monotonic() < deadline_s:
        try:
            if listener := bind(address):
                return Ownership(listener)
            return Membership(connect(address, _INTEGER.pack(rank)))
        except BlockingIOError:
            return Membership(None)
        except (ConnectionError, FileNotFoundError):
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 0.02)
        except OSError:
            break
    return Ownership()


def bind(address: bytes) -> OwnSocket | None:
    """None if the name is taken. The socket does not block, and does not listen yet."""
    listener = OwnSocket()
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return listener


def connect(address: bytes, greeting: bytes) -> OwnSocket:
    """The socket does not block."""
    connection = OwnSocket()
    try:
        connection.connect(address)
        if not connection.is_same_user():
            raise PermissionError("another user holds the name")
        connection.sendall(greeting, socket.MSG_NOSIGNAL)
    except OSError:
        connection.close()
        raise
    return connection


def report_cpu_time(address: bytes) -> bool:
    """Asks the node's power model, if it has one, to count this process from now on.

    False where the model cannot, as when each rank has a container with process ids of its own.
    """
    for _ in range(_REPORT_TRIES):
        try:
            with connect(address, _INTEGER.pack(time.process_time_ns())) as connection:
                return connection.peer_process_and_user()[0] != 0
        except BlockingIOError:
            time.sleep(0.01)
        except OSError as error:
            return isinstance(error, ConnectionRefusedError)
    return False
