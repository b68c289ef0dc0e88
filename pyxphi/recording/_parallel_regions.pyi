from collections.abc import Iterable
from typing import SupportsFloat

from pyxphi.recording.context import Context

MOST_THREADS: int

def append_rows(context: Context, useful_s: Iterable[SupportsFloat], elapsed_s: float) -> None:
    """Raises TypeError or ValueError, and writes nothing, unless all are times in seconds."""
