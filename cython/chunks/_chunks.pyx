# cython: boundscheck=False, wraparound=False
"""Turns an inflated chunk into rows."""

from libc.stdint cimport uint8_t


cdef extern from "unshuffle.h" nogil:
    void unshuffle(const uint8_t *, size_t, uint8_t *, size_t, size_t)


def copy_rows(const uint8_t[::1] planes, size_t row_bytes, size_t first, uint8_t[::1] rows):
    """Fill `rows` with those of a shuffled chunk, from its row `first` on."""
    cdef size_t chunk_rows = planes.shape[0] // row_bytes, count = rows.shape[0] // row_bytes
    if first > chunk_rows or count > chunk_rows - first:
        raise ValueError("a chunk is too short")
    unshuffle(&planes[first], chunk_rows, &rows[0], row_bytes, count)
