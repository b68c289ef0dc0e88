"""Passes each signal on to a command once.

A terminal and most launchers signal a whole process group or job step, so the command gets the
signal by itself. A second Ctrl-C or SIGTERM would cut its orderly end short. The kernel does not
say to whom a signal was sent, so an idle process with all signals blocked stands by as a witness:
if it has the signal too, then so has the command.
"""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path
from types import FrameType
from typing import Self

_NOT_RELAYED = {
    *(signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD),
    signal.SIGURG,  # the sampler's, which does nothing unless it is handled
    *(signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU),  # they stop this process with its group
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE),  # a handler would loop on one
}
_SENDERS_LOOP_S = 0.02  # Slurm signals a step's processes one after the other


class SignalRelay:
    """Within the `with` block, no signal that can be caught ends this process."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._waiting: list[int] = []
        self._is_relaying = False

    def __enter__(self) -> Self:
        # What is ignored here stays ignored in the command, as under `nohup`.
        wanted = signal.valid_signals() - _NOT_RELAYED
        self._earlier = {
            number: signal.signal(number, self._take)
            for number in wanted
            if signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        # If this one were ignored, the command's exit status would be lost.
        self._earlier[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._witness = _Witness()
        return self

    def __exit__(self, *exception: object) -> None:
        self._witness.dismiss()
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def before_exec(self) -> None:
        """Gives the forked child the signals that its group got before it was there to get them."""
        for number in self._earlier:
            signal.signal(number, signal.SIG_DFL)
        for pending in self._witness.pending_signals() & self._earlier.keys():
            signal.raise_signal(pending)

    def wait_for(self, child: "subprocess.Popen[bytes]") -> int:
        self._child = child
        self._relay()
        try:
            return child.wait()
        finally:
            self._child = None

    def _take(self, number: int, frame: FrameType | None) -> None:
        self._waiting.append(number)
        self._relay()

    def _relay(self) -> None:
        """A handler can interrupt this, and then leaves its signal to the loop."""
        while self._waiting and self._child and not self._is_relaying:
            self._is_relaying = True
            time.sleep(_SENDERS_LOOP_S)
            numbers, self._waiting = self._waiting, []
            witnessed = self._witness.pending_signals()
            if witnessed:
                self._witness.dismiss()
                self._witness = _Witness()
            with contextlib.suppress(ProcessLookupError):
                is_in_group = os.getpgid(self._child.pid) == os.getpgrp()
                for number in numbers:
                    if number not in witnessed or not is_in_group:
                        os.kill(self._child.pid, number)
            self._is_relaying = False


class _Witness:
    """`cat` on a pipe of this process, which it never outlives. Without it, all is relayed."""

    def __init__(self) -> None:
        its_input, self._lifeline = os.pipe()
        streams = [(os.POSIX_SPAWN_DUP2, its_input, stream) for stream in range(3)]
        try:
            self._pid = os.posix_spawnp(
                "cat", ["cat"], {}, file_actions=streams, setsigmask=signal.valid_signals()
            )
        except OSError:
            self._pid = 0
        os.close(its_input)

    def pending_signals(self) -> set[int]:
        status = Path(f"/proc/{self._pid}/status").read_text() if self._pid else ""
        mask = sum(int(digits, 16) for digits in re.findall(r"ShdPnd:\s+(\w+)", status))
        return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}

    def dismiss(self) -> None:
        os.close(self._lifeline)
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
