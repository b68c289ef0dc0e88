"""What records beside the regions. Each is a module with `start(context) -> Instrument | None`."""

import contextlib
import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from pyxphi.log.journal import Journal
from pyxphi.notices import warn_once
from pyxphi.recording import _recorder
from pyxphi.recording.options import Options

# They start in this order and stop in reverse. The first group needs a node's ranks all at once.
MODULES_IN_STEP = ("ceilings",)
MODULES = ("power", "sampling", "counting", "mpi_tracing", "offload.log", "functions")


@dataclass
class Context:
    journal: Journal
    options: Options
    rank: int
    size: int
    node: str
    job_token: str  # shared by the ranks of this one recording
    failing: bool = False  # `stop` must not wait for other ranks: they may be waiting for this one

    def set_probe(self, address: int) -> None:
        """Run an `xphi_probe` at the edges of regions; 0 removes it."""
        _recorder.set_probe(address)


class Instrument(Protocol):
    """It may also have `pause()` and `resume()`, which follow the program's pauses."""

    def stop(self) -> None: ...

    def after_fork(self) -> None:
        """In a forked child: let go of descriptors and threads, and write nothing."""


class Instruments:
    def __init__(self) -> None:
        self._running: dict[str, Instrument] = {}

    def start(self, modules: tuple[str, ...], context: Context) -> None:
        for name in modules:
            with surviving(name):
                if instrument := importlib.import_module(f"pyxphi.recording.{name}").start(context):
                    self._running[name] = instrument

    def tell(self, method: str) -> None:
        for name, instrument in reversed(self._running.items()):
            if hasattr(instrument, method):
                with surviving(name):
                    getattr(instrument, method)()


@contextlib.contextmanager
def surviving(part: str) -> Iterator[None]:
    """A fault in pyxphi costs data and one warning, never the user's run."""
    try:
        yield
    except Exception as error:
        subject = part.partition(".")[0].replace("_", " ")
        warn_once(part, f"{subject} failed, and the program goes on: {error!r}")
