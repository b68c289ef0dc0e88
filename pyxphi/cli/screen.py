"""A terminal's whole screen, which shows a document until the user presses q."""

import contextlib
import os
import select
import shutil
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator

from rich.console import Console, ScreenContext
from rich.text import Text

from pyxphi.report.blocks import Document
from pyxphi.report.renderers import terminal

_RESIZE_POLL_S = 0.1


def is_interactive() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


class Screen:
    def __init__(self, context: ScreenContext, keyboard: int | None) -> None:
        self._context, self._keyboard = context, keyboard
        self._document = Document("", "", [], [])
        self._size = shutil.get_terminal_size()
        self._has_quit = False

    def show(self, document: Document) -> None:
        self._document, self._size = document, shutil.get_terminal_size()
        text = terminal.printable(terminal.text_of(document))
        self._context.update(Text.from_ansi(text, no_wrap=True, overflow="crop"))

    def wants_to_quit(self, wait_s: float) -> bool:
        """Waits for the key q, and meanwhile draws again whenever the terminal is resized."""
        end_s = time.monotonic() + wait_s
        while not self._has_quit:
            left_s = max(end_s - time.monotonic(), 0)
            self._read_keys(min(left_s, _RESIZE_POLL_S))
            if shutil.get_terminal_size() != self._size:
                self.show(self._document)
            if not left_s:
                break
        return self._has_quit

    def _read_keys(self, wait_s: float) -> None:
        if self._keyboard is None:
            time.sleep(wait_s)
        elif select.select([self._keyboard], [], [], wait_s)[0]:
            keys = os.read(self._keyboard, 1024)  # nothing, once the terminal has gone
            self._has_quit = not keys or b"q" in keys.lower()


@contextlib.contextmanager
def full_screen() -> Iterator[Screen]:
    """Takes over the terminal, and leaves it as it was."""
    keyboard = sys.stdin.fileno() if sys.stdin and sys.stdin.isatty() else None
    with contextlib.ExitStack() as stack:
        handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, handler)
        if keyboard is not None:
            settings = termios.tcgetattr(keyboard)
            stack.callback(termios.tcsetattr, keyboard, termios.TCSAFLUSH, settings)
            tty.setcbreak(keyboard)
        yield Screen(stack.enter_context(Console(highlight=False).screen()), keyboard)
