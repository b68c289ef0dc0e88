"""Decodes a shuffled and deflated chunk, several times as fast as HDF5 does."""

import zlib

import numpy as np

from pyxphi.log._chunks import copy_rows
from pyxphi.log.contents import Rows

try:
    import deflate
except ImportError:  # a site that installs without dependencies must still get its logs
    deflate = None  # type: ignore[assignment]


def decode_chunk(chunk: bytes, chunk_rows: int, first: int, rows: Rows) -> None:
    """Fill `rows` with those of the chunk from its row `first` on. ValueError if it is damaged."""
    planes = _inflated(chunk, chunk_rows * rows.itemsize)
    if len(planes) != chunk_rows * rows.itemsize:
        raise ValueError("a chunk of rows is corrupt")
    copy_rows(planes, rows.itemsize, first, rows.view(np.uint8))


def _inflated(chunk: bytes, size: int) -> bytes | bytearray:
    """Empty if the checksum or anything else is wrong."""
    corrupt = deflate.DeflateError if deflate else zlib.error
    try:
        return deflate.zlib_decompress(chunk, size) if deflate else zlib.decompress(chunk)
    except corrupt:
        return b""
