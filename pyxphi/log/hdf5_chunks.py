"""Reads a table's rows straight from where its chunks lie, without opening the file in HDF5."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from h5py import h5d, h5z
from numpy.typing import NDArray

from pyxphi.log.chunks import decode_chunk
from pyxphi.log.contents import Rows

_FILTERS = [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE]


class ChunkIndex(NamedTuple):
    dtype: np.dtype[Any]
    chunk_rows: int
    places: NDArray[np.int64]  # each chunk's offset and size, in bytes

    def read(self, path: Path, start: int, stop: int) -> Rows:
        rows, row = np.empty(stop - start, self.dtype), start
        with path.open("rb", buffering=0) as file:
            while row < stop:
                number, skipped = divmod(row, self.chunk_rows)
                offset, size = self.places[number].tolist()
                piece = rows[row - start : row - start + self.chunk_rows - skipped]
                decode_chunk(os.pread(file.fileno(), size, offset), self.chunk_rows, skipped, piece)
                row += len(piece)
        return rows


def chunk_index(dataset: h5d.DatasetID, dtype: np.dtype[Any], length: int) -> ChunkIndex | None:
    """None where only HDF5 can read it: another tool repacked it, or HDF5 cannot list chunks."""
    storage = dataset.get_create_plist()
    filters = [storage.get_filter(number)[0] for number in range(storage.get_nfilters())]
    if filters != _FILTERS or not hasattr(dataset, "chunk_iter"):
        return None
    chunks: list[Any] = []
    dataset.chunk_iter(chunks.append)
    (chunk_rows,) = storage.get_chunk()
    firsts = [chunk.chunk_offset[0] for chunk in chunks if not chunk.filter_mask]
    if firsts != list(range(0, length, chunk_rows)):
        return None
    places = np.array([(chunk.byte_offset, chunk.size) for chunk in chunks], np.int64)
    return ChunkIndex(dtype, chunk_rows, places)
