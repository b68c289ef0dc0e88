"""The files of a journal, which holds a rank's data until its HDF5 log is written.

notes     JSON lines, then zero bytes: attributes, tables, call paths, threads
chunks    whole chunks of the tables, shuffled and deflated as HDF5 stores them
rings     the heartbeat, the open regions and each table's newest rows; memory-mapped
spill-N   rows of table N that left its ring before they could be packed into a chunk
"""

import struct
from typing import NamedTuple

NOTES_FILE = "notes"
CHUNKS_FILE = "chunks"
RINGS_FILE = "rings"

CHUNK_HEADER = struct.Struct("<II")  # table number, bytes that follow

# The rings file starts with the heartbeat; frames fill the rest of its first area.
HEARTBEAT = struct.Struct("<q")
FRAME = struct.Struct("<qIHH48x")  # start in ticks, path, thread, flags; see recorder.h
FRAMES_OFFSET = FRAME.size

RING_HEADER = struct.Struct("<5Q24x")


class RingHeader(NamedTuple):
    """See ring.h."""

    head: int
    tail: int
    packed: int
    spill_first: int
    dropped: int


def spill_name(table_number: int | str) -> str:
    return f"spill-{table_number}"
