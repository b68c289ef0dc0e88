"""A recording as one process sees it. `Host` and `Guest` are its two kinds."""

from pathlib import Path

from pyxphi.log.tables.regions import PAUSES
from pyxphi.recording import _recorder
from pyxphi.recording.context import Context
from pyxphi.recording.instruments import Instruments

_current: "Session | None" = None


def current_session() -> "Session | None":
    return _current


def current_context() -> Context | None:
    return _current.context if _current else None


class Session:
    """Creating one makes it the current one. A rank with nowhere to write has no `context`."""

    def __init__(self, context: Context | None, folder: Path | None, *, is_worker: bool) -> None:
        global _current
        self.context = context
        self.folder = folder
        # A worker's pause holds for it alone, and its `record()` begins a run of its own.
        self.is_worker = is_worker
        self._instruments = Instruments(context)
        self._pause_depth = 0
        _current = self

    def change_pause_depth(self, change: int) -> None:
        was_paused = self._pause_depth > 0
        self._pause_depth = max(self._pause_depth + change, 0)
        is_paused = self._pause_depth > 0
        if self.context and is_paused != was_paused:
            _recorder.set_paused(is_paused, not self.is_worker)
            self.context.journal.open_table(PAUSES).append(_recorder.ticks(), is_paused)
            self._instruments.tell("pause" if is_paused else "resume")

    def leave_to_parent(self) -> None:
        """In a forked child, whose copy of the session belongs to the parent."""
        global _current
        _current = None
        self._instruments.tell("after_fork")

    def stop_instruments(self) -> None:
        instruments, self._instruments = self._instruments, Instruments(None)
        instruments.tell("stop")

    def end(self) -> None:
        """Stops the instruments, and then the regions."""
        global _current
        self.stop_instruments()
        _recorder.stop()
        _current = None
