"""Ends the whole job when one rank has failed, since the others would wait for it for ever."""

import atexit
import contextlib
import os
import socket
import sys
import time

from pyxphi.recording.job.world import running_mpi

# Lets the launcher pass on the traceback, and ranks that failed too finish their logs.
_GRACE_S = 1.0


def abort_job(exit_status: int) -> None:
    """Returns only if there is no way to reach the other ranks."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    time.sleep(_GRACE_S)
    if mpi := running_mpi():
        mpi.COMM_WORLD.Abort(exit_status)
    elif not ("mpi4py.MPI" in sys.modules and sys.modules["mpi4py.MPI"].Is_finalized()):
        _abort_through_launcher(exit_status)


def _abort_through_launcher(exit_status: int) -> None:
    """Hydra passes over a failing rank that never started MPI, unless told in PMI-1's words."""
    with (
        contextlib.suppress(KeyError, ValueError, OSError),
        socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as launcher,
    ):
        launcher.settimeout(_GRACE_S)
        launcher.sendall(b"cmd=init pmi_version=1 pmi_subversion=1\n")
        launcher.recv(1024)
        launcher.sendall(f"cmd=abort exitcode={exit_status}\n".encode())


def abort_job_if_uncaught() -> None:
    """For an exception that is on its way up, and that the program may yet handle."""
    process_id = os.getpid()

    def abort_if_it_was_printed() -> None:
        if os.getpid() == process_id and getattr(sys, "last_value", None) is not None:
            abort_job(1)

    atexit.register(abort_if_it_was_printed)
