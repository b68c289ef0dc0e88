"""The files of a journal, which holds a rank's data until its HDF5 log is written.

notes     JSON lines: attributes, tables, call paths, threads
chunks    whole chunks of the tables, shuffled and deflated as HDF5 stores them
rings     the heartbeat, each lane's slot, and the newest rows and notes; memory-mapped
spill-N   rows of table N that left its ring before they could be packed into a chunk
"""

import struct
from typing import NamedTuple

NOTES_FILE = "notes"
CHUNKS_FILE = "chunks"
RINGS_FILE = "rings"

CHUNK_HEADER = struct.Struct("<II")  # table number, bytes that follow

# The rings file starts with these two; see cython/core/journal.h.
HEARTBEAT = struct.Struct("<q")
NEWEST_SLOT = struct.Struct("<8xI")

# A slot is a header, its open regions and its rows; see cython/core/slots.h.
SLOT_HEADER = struct.Struct("<III4xQI36x")  # older slot, head, tail, moved head, moved tail
OPEN_REGION = struct.Struct("<qIHH")  # start in ticks, path, thread, flags
SLOT_BYTES, SLOT_ROWS_OFFSET, SLOT_ROWS = 4096, 1024, 128

# The first release had no slots, but an array of open regions after the heartbeat.
FRAME = struct.Struct("<qIHH48x")

RING_HEADER = struct.Struct("<5Q24x")


class RingHeader(NamedTuple):
    """See cython/core/ring.h."""

    head: int
    tail: int
    packed: int
    spill_first: int
    dropped: int


def spill_name(table_number: int | str) -> str:
    return f"spill-{table_number}"
