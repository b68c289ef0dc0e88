"""The instrument that records what the rank gets: CPU time, memory, reads and writes."""

from pyxphi.log.tables.resources import FILE_WAITS, THREADS, TOTALS
from pyxphi.recording.context import Context

_RING_BYTES = {TOTALS: 16 << 10, THREADS: 64 << 10, FILE_WAITS: 16 << 10}


class Resources:
    """It starts last and is told first of the end, so that its totals are the program's alone."""

    def __init__(self, context: Context) -> None:
        self._file = context.journal.file
        for table, ring_bytes in _RING_BYTES.items():
            context.journal.open_table(table, ring_bytes)
        self._file.begin_resources(host_is_program=context.role == "program")

    def program_ends(self) -> None:
        self._file.end_resources()

    stop = program_ends


def start(context: Context) -> Resources:
    return Resources(context)
