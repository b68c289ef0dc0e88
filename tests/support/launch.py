"""Starts programs as a user would: alone, or under the MPI that the suite runs with."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

PYTHON = sys.executable
PYXPHI = (PYTHON, "-m", "pyxphi")
LAUNCHER = os.environ.get("PYXPHI_MPIRUN") or str(Path(PYTHON).with_name("mpirun"))
ROUTINE_LINE = re.compile(
    r"(\[\d+\] )?pyxphi: (the run is in |\d+ s into ending the recording).*\n"
)


@functools.cache
def is_open_mpi():
    version = subprocess.run([LAUNCHER, "--version"], capture_output=True, text=True).stdout
    return "Open MPI" in version or "OpenRTE" in version


def mpirun(ranks):
    """The words that go before a command. A test that uses them is marked `multirank`."""
    flags = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none") if is_open_mpi() else ()
    return (LAUNCHER, *flags, "-n", str(ranks))


@contextlib.contextmanager
def started(*command, env=None, cwd=None):
    """A running process that is ended, with its process group, on the way out."""
    process = subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="backslashreplace",
        start_new_session=True,
    )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                process.terminate()  # lets a launcher take its ranks down
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(5)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def run(*command, env=None, cwd=None, status=0, timeout_s=120):
    """Run to the end and check the exit status, unless `status` is None.

    The result's `stderr` lacks the lines that any recording may end with; `whole_stderr` has them.
    """
    with started(*command, env=env, cwd=cwd) as process:
        stdout, stderr = process.communicate(timeout=timeout_s)
    if status is not None:
        assert process.returncode == status, f"exit {process.returncode}\n{stdout}\n{stderr}"
    result = subprocess.CompletedProcess(
        command, process.returncode, stdout, ROUTINE_LINE.sub("", stderr)
    )
    result.whole_stderr = stderr
    return result


def write_script(folder, source, name="program.py"):
    path = Path(folder, name)
    path.write_text(textwrap.dedent(source))
    return path


def report_json(folder, *flags):
    return json.loads(run(*PYXPHI, "report", folder, "--json", *flags).stdout)
