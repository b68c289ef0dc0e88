"""Runs any command under recording, as a child of the process that reads the sensors."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pyxphi.errors import InputError
from pyxphi.log.tables import counters, samples
from pyxphi.log.tables.mpi import MPI_GROUP
from pyxphi.notices import say
from pyxphi.profiler import elf
from pyxphi.recording.host import Host
from pyxphi.recording.signal_relay import SignalRelay

_SET_PARENT_DEATH_SIGNAL = 1
_CANNOT_EXECUTE = 126  # as in a shell


class Command:
    """Creating one checks that there is something to run."""

    def __init__(self, name: str, arguments: Sequence[str]) -> None:
        self._words = [name, *arguments]
        self._path = _find(name)

    def run(self, session: Host) -> int:
        """Returns the command's exit status, or ends this process by the signal that ended it."""
        self._describe_limits(session)
        with SignalRelay() as relay:
            try:
                child = self._start(relay)
            except OSError as error:
                say(f"error: cannot run {self._words[0]!r}: {_explained(error)}")
                session.finish(f"exit with {_CANNOT_EXECUTE}")
                return _CANNOT_EXECUTE
            status = relay.wait_for(child)
            if status < 0:
                session.finish(f"ended by {_signal_name(-status)}", was_killed=True)
            else:
                session.finish(f"exit with {status}" if status else None)
        if status < 0:
            _end_by(-status)
        return status if status >= 0 else 128 - status

    def _start(self, relay: SignalRelay) -> "subprocess.Popen[bytes]":
        prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

        def before_exec() -> None:
            relay.before_exec()
            # SIGKILL is the one signal that ends the parent and cannot be passed on.
            prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
            if os.getppid() != parent:
                signal.raise_signal(signal.SIGKILL)

        # The launcher's descriptors must reach MPI.
        return subprocess.Popen(
            self._words,
            executable=self._path,
            env=_environment(),
            close_fds=False,
            preexec_fn=before_exec,
        )

    def _describe_limits(self, session: Host) -> None:
        """The PMPI layer takes back what is said of MPI as soon as it sees MPI start."""
        reason, remedy = "the command was not seen to start MPI", "if it does, link MPI dynamically"
        if obstacle := self._obstacle(session):
            reason, remedy = obstacle
            session.describe(samples.GROUP, reason=reason, remedy=remedy)
            session.describe(counters.HOST.name, reason=reason, remedy=remedy)
            if session.context:
                session.context.note_problem(f"only time and power are recorded, since {reason}")
        if session.context and session.context.options.mpi_tracing:
            session.describe(MPI_GROUP, unavailable=f"{reason}; {remedy}")
        session.describe(MPI_GROUP, may_be_unseen=True)

    def _obstacle(self, session: Host) -> tuple[str, str] | None:
        """Returns why libxphi will not be loaded into the command, and the remedy."""
        name, status = self._words[0], os.stat(self._path)
        if elf.is_static(self._path):
            return f"{name} is a static executable", "link it dynamically"
        if status.st_mode & 0o4000 and status.st_uid != os.getuid():
            return f"{name} is setuid", "record the program that it starts"
        if session.context and not session.context.options.preload:
            return "libxphi was not preloaded", "record without --no-preload"
        return None


def _find(name: str) -> str:
    """A file here comes before one on PATH, as it does for a script."""
    path = os.path.abspath(name) if os.path.isfile(name) or os.sep in name else shutil.which(name)
    if path is None or not os.path.isfile(path):
        raise InputError(
            f"there is no script or command {name!r}; name a Python file, a module with -m, an "
            "executable, or a command on PATH"
        )
    if not os.access(path, os.X_OK):
        raise InputError(f"{name!r} is not Python source, and is not executable; chmod +x it")
    return path


def _environment() -> dict[bytes, bytes]:
    """Returns this process's, less the locale that Python sets for itself where there is none."""
    started_with = Path("/proc/self/environ").read_bytes().split(b"\0")
    environment = {name: value for name, value in os.environb.items() if name != b"LC_CTYPE"}
    for entry in started_with:
        if entry.startswith(b"LC_CTYPE="):
            environment[b"LC_CTYPE"] = entry.partition(b"=")[2]
    return environment


def _explained(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "its interpreter is missing; check its #! line, also for Windows line ends"
    return str(error.strerror)


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _end_by(number: int) -> None:
    # This process's core would replace the child's.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
