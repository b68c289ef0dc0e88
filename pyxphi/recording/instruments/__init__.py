"""What records beside the regions. Each is a module with `start(context) -> Instrument | None`."""

from collections.abc import Callable
from typing import Protocol

from pyxphi.recording.context import Context, surviving


class Instrument(Protocol):
    """It may also have `pause()` and `resume()`, which follow the program's pauses;
    `program_ends()`, before any wait for other ranks; and `after_fork()`, in which a forked child
    lets go of descriptors and writes nothing.
    """

    def stop(self) -> None: ...


class Instruments:
    """They are told of each event in the reverse order of their start."""

    def __init__(self, context: Context | None) -> None:
        self._context = context
        self._running: dict[str, Instrument] = {}

    def start(self, **starts: Callable[[Context], Instrument | None]) -> None:
        for name, start in starts.items():
            with surviving(title := name.replace("_", " ")):
                if self._context and (instrument := start(self._context)):
                    self._running[title] = instrument

    def tell(self, method: str) -> None:
        for title, instrument in reversed(self._running.items()):
            if hasattr(instrument, method):
                with surviving(title):
                    getattr(instrument, method)()
