"""Runs a command in a pseudo-terminal, whose screen an emulator keeps."""

import contextlib
import fcntl
import os
import re
import select
import subprocess
import termios
import time

import pyte


class Terminal:
    def __init__(self, keyboard, device, process, lines, columns):
        self._keyboard, self._device, self.process = keyboard, device, process
        self.screen = pyte.Screen(columns, lines)
        self._stream = pyte.ByteStream(self.screen)
        self.received = b""

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def is_as_it_was(self):
        """Whether keys are echoed, the cursor shows, and the alternate screen has been left."""
        has_left = self.received.count(b"\x1b[?1049h") == self.received.count(b"\x1b[?1049l")
        echoes = termios.tcgetattr(self._device)[3] & termios.ECHO
        return has_left and bool(echoes) and not self.screen.cursor.hidden

    def wait_for(self, pattern, limit_s=60):
        deadline_s = time.monotonic() + limit_s
        while not (found := re.search(pattern, self.text, re.MULTILINE)):
            assert time.monotonic() < deadline_s, f"{pattern} never showed:\n{self.text}"
            self._read()
        return found

    def wait_for_exit(self, limit_s=60):
        deadline_s = time.monotonic() + limit_s
        while self.process.poll() is None:
            assert time.monotonic() < deadline_s, f"it never ended:\n{self.text}"
            self._read()
        self._read()
        return self.process.returncode

    def type(self, keys):
        os.write(self._keyboard, keys)

    def resize(self, lines, columns):
        self.screen.resize(lines, columns)
        self.screen.erase_in_display(2)
        termios.tcsetwinsize(self._keyboard, (lines, columns))

    def _read(self):
        while select.select([self._keyboard], [], [], 0.05)[0]:
            self.received += (chunk := os.read(self._keyboard, 1 << 16))
            # The emulator has one screen only, so the one that the command returns to is blank.
            self._stream.feed(chunk.replace(b"\x1b[?1049l", b"\x1b[2J\x1b[H"))


@contextlib.contextmanager
def in_terminal(*command, lines=24, columns=80, cwd=None):
    keyboard, device = os.openpty()
    termios.tcsetwinsize(keyboard, (lines, columns))
    env = {name: it for name, it in os.environ.items() if name not in ("LINES", "COLUMNS")}
    process = subprocess.Popen(
        [str(word) for word in command],
        stdin=device,
        stdout=device,
        stderr=device,
        cwd=cwd,
        env=env | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        yield Terminal(keyboard, device, process, lines, columns)
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(device)
