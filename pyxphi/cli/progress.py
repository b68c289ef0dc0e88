"""One line on a terminal's standard error that says how far a long analysis is."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from pyxphi.report.escaping import terminal_text

_STANDARD_ERROR = 2
_QUIET_S = 1.0  # an analysis that is over by then shows nothing
_REFRESH_S = 0.25
_ERASE = "\r\x1b[K"


@contextlib.contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Gives a function that names the work in hand. The line is gone when the block ends."""
    if not os.isatty(_STANDARD_ERROR) or os.environ.get("TERM") == "dumb":
        yield lambda work: None
        return
    works, is_over = ["analysing"], threading.Event()
    thread = threading.Thread(target=_show, args=(works, is_over), daemon=True)
    thread.start()
    try:
        yield works.append
    finally:
        is_over.set()
        thread.join()


def _show(works: list[str], is_over: threading.Event) -> None:
    began_s = time.monotonic()
    if is_over.wait(_QUIET_S):
        return
    with contextlib.suppress(OSError):
        while not is_over.is_set():
            line = f"pyxphi: {time.monotonic() - began_s:.0f} s, {terminal_text(works[-1])}"
            width = os.get_terminal_size(_STANDARD_ERROR).columns or 80
            os.write(_STANDARD_ERROR, f"{_ERASE}{line[: width - 1]}".encode(errors="replace"))
            is_over.wait(_REFRESH_S)
        os.write(_STANDARD_ERROR, _ERASE.encode())
