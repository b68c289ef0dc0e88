"""Finds and ends the processes of one execution, and no others."""

import contextlib
import ctypes
import math
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

import pyxphi

# Every process of an execution inherits this variable, whose value is the execution's token.
MARKER = "PYXPHI_SWEEP_EXECUTION"

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 3.0
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def module_command(module: str) -> list[str]:
    """Returns a command that runs a module of this pyxphi, whatever the working folder holds."""
    runs_from_checkout = Path(pyxphi.__file__).resolve().parents[1] == Path.cwd()
    return [sys.executable, *([] if runs_from_checkout else ["-P"]), "-m", module]


def adopt_orphans() -> None:
    """Keeps a process that detaches itself among this one's descendants."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def stop_with_parent(parent_id: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent_id:
        raise KeyboardInterrupt


@contextlib.contextmanager
def interruptible_once() -> Iterator[None]:
    """Turns the first stop signal into KeyboardInterrupt, and ignores those during clean-up."""
    interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [number for number in _STOP_SIGNALS if number != signal.SIGHUP or not under_nohup]
    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def wait_interruptibly(process: subprocess.Popen[bytes], timeout_s: float | None = None) -> int:
    """Returns a child's exit status. A timeout makes the wait poll, so that it misses no signal.

    Any thread may take a signal that came while this process was suspended, as after Ctrl-Z and
    `kill`. That does not wake a blocked main thread, which alone runs Python's handlers.
    """
    return process.wait(timeout_s or math.inf)


def end_descendants() -> None:
    _end(_descendants)
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def end_marked(token: str) -> None:
    """Ends the processes that carry a token, such as a killed sweep's or another node's."""
    entry = f"{MARKER}={token}".encode()
    _end(lambda: {pid for pid, content in _each("environ") if entry in content.split(b"\0")})


def _end(find: Callable[[], set[int]]) -> None:
    """Sends SIGTERM and later SIGKILL, so that a launcher can first end its remote ranks."""
    start = time.monotonic()
    asked: set[int] = set()
    while (alive := find()) and (waited_s := time.monotonic() - start) < 4 * _GRACE_S:
        insist = waited_s > _GRACE_S
        for pid in alive if insist else alive - asked:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL if insist else signal.SIGTERM)
        asked |= alive
        time.sleep(0.02)


def _descendants() -> set[int]:
    children, ended = defaultdict(list), set()
    for pid, content in _each("stat"):
        fields = content.rpartition(b")")[2].split()
        children[int(fields[1])].append(pid)
        if fields[0] == b"Z" and int(fields[17]) <= 1:  # a zombie can lead threads that live
            ended.add(pid)
    found = list(children[os.getpid()])
    for pid in found:
        found += children[pid]
    return set(found) - ended


def _each(file: str) -> Iterator[tuple[int, bytes]]:
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if content := Path("/proc", name, file).read_bytes():
                yield int(name), content


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
