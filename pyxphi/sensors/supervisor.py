"""Keeps a sensor's command running, without Python's help, and never beyond this process."""

import contextlib
import os
import select
import signal
import subprocess

from pyxphi import _process

# The first shell ends at once, so the program has no child that it does not know of. The second
# repeats the command. The third waits for the end of a pipe that only the recording process
# holds, which comes also when that process is killed, and then ends the whole process group.
# The words after each run are known to cython/sampler/stream_source.c.
_SCRIPT = """
exec 3<&0 4<"$PYXPHI_SENSOR_INPUT"
while :; do
    /bin/sh -c "$PYXPHI_SENSOR_COMMAND" <&4 3<&- 4<&-
    printf '\\npyxphi-ended %s\\n' $?
    sleep "$PYXPHI_SENSOR_PAUSE_S"
done &
{ trap '' TERM; read -r _ <&3; kill -s TERM 0; sleep 1; kill -s KILL 0; } >/dev/null 2>&1 &
"""
_POLITE_END_S = 0.5


class Supervisor:
    """`output_fd` gives what the command prints, and `input_fd` feeds it. Neither blocks."""

    def __init__(self, command: str, pause_s: float, has_input: bool = False) -> None:
        its_lifeline, self._lifeline_fd = map(_process.adopt, os.pipe())
        its_input, self.input_fd = map(_process.adopt, os.pipe())
        self.output_fd, its_output = map(_process.adopt, os.pipe())
        self._errors_fd, its_errors = map(_process.adopt, os.pipe())
        # Holding the reading end of the input means that writing to it never raises SIGPIPE.
        self._fds = [self._lifeline_fd, its_input, self.input_fd, self.output_fd, self._errors_fd]
        self._last_words = ""
        # Nobody reads the errors while the program runs, and their full pipe must stop nothing.
        for fd in (self.input_fd, self.output_fd, self._errors_fd, its_errors):
            os.set_blocking(fd, False)
        variables = {
            "PYXPHI_SENSOR_COMMAND": command,
            "PYXPHI_SENSOR_PAUSE_S": f"{pause_s:f}",
            "PYXPHI_SENSOR_INPUT": f"/dev/fd/{its_input}" if has_input else os.devnull,
            "PYTHONUNBUFFERED": "1",
            "XPHI_JOURNAL": "",  # the command is no part of the program
        }
        try:
            with subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT],
                stdin=its_lifeline,
                stdout=its_output,
                stderr=its_errors,
                pass_fds=[its_input] if has_input else [],
                env={**os.environ, **variables},
                start_new_session=True,
            ) as first_shell:
                self._group = first_shell.pid
        except OSError:
            self.abandon()
            raise
        finally:
            for fd in (its_lifeline, its_output, its_errors):
                _process.close(fd)

    def last_words(self) -> str:
        """The last line on the command's standard error."""
        with contextlib.suppress(OSError):
            text = (
                os.read(_process.checked(self._errors_fd), 1 << 16).decode(errors="replace").strip()
            )
            self._last_words = text.splitlines()[-1][:200] if text else self._last_words
        return self._last_words

    def stop(self) -> None:
        # The third shell lives until the second signal, so the group's number is still ours.
        # If the program has closed the lifeline, the group has ended by itself.
        if min(map(_process.checked, self._fds), default=-1) < 0:
            self.abandon()
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._group, signal.SIGTERM)
            output_closed = select.poll()
            output_closed.register(self.output_fd, select.POLLHUP)
            output_closed.poll(_POLITE_END_S * 1000)
            os.killpg(self._group, signal.SIGKILL)
        self.abandon()

    def abandon(self) -> None:
        while self._fds:
            _process.close(self._fds.pop())
