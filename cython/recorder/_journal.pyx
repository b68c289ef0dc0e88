# cython: boundscheck=False, wraparound=False
"""The native half of the journal: rings, the keeper thread and the chunk layout."""

import os

from libc.errno cimport errno
from libc.stdint cimport int64_t, uint64_t, uintptr_t

cdef enum:
    MOST_TICK_COLUMNS = 8


cdef extern from "chunk.h" nogil:
    ctypedef struct xphi_table:
        void (*append)(xphi_table *table, const void *rows, size_t count)

    ctypedef struct xphi_ring_header:
        uint64_t head, packed, dropped

    ctypedef struct xphi_ring:
        xphi_table table
        xphi_ring_header *header
        uint64_t row_bytes
        int spill_errno

    ctypedef struct xphi_keeper:
        pass

    ctypedef struct xphi_clock_point:
        pass

    xphi_ring *xphi_ring_open(void *, uint64_t, uint64_t, const char *, int)
    void xphi_ring_mark_packed(xphi_ring *, uint64_t)
    xphi_keeper *xphi_keeper_start(int64_t *, xphi_ring *)
    void xphi_keeper_watch(xphi_keeper *, xphi_ring *, uint64_t)
    bint xphi_keeper_wait_for_chunks(xphi_keeper *)
    void xphi_keeper_dismiss_packer(xphi_keeper *)
    void xphi_keeper_calibrate(xphi_keeper *)
    int xphi_fill_chunk(xphi_keeper *, xphi_ring *, const size_t *, size_t, char *, size_t)
    void xphi_keeper_stop(xphi_keeper *)
    void xphi_ticks_to_ns(const xphi_clock_point *, size_t, char *, size_t, size_t)
    void xphi_become_side_thread(const char *)


cdef class Ring:
    """The mapping must stay open until the ring's keeper has stopped."""

    cdef xphi_ring *ring

    def __cinit__(self, unsigned char[::1] mapping, capacity, row_bytes, spill_path, cycles):
        self.ring = xphi_ring_open(&mapping[0], capacity, row_bytes, os.fsencode(spill_path), cycles)
        if self.ring == NULL:
            raise MemoryError

    @property
    def address(self):
        return <uintptr_t>self.ring

    @property
    def unpacked_rows(self):
        return self.ring.header.head - self.ring.header.packed

    @property
    def dropped_rows(self):
        return self.ring.header.dropped

    @property
    def spill_errno(self):
        return self.ring.spill_errno

    def append(self, const unsigned char[::1] rows):
        cdef size_t size = rows.shape[0]
        if size % self.ring.row_bytes:
            raise ValueError(f"{size} bytes are not whole rows of {self.ring.row_bytes}")
        if size:
            self.ring.table.append(&self.ring.table, &rows[0], size // self.ring.row_bytes)

    def mark_packed(self, uint64_t row_count):
        with nogil:
            xphi_ring_mark_packed(self.ring, row_count)


cdef class Keeper:
    cdef xphi_keeper *keeper

    def __cinit__(self, unsigned char[::1] heartbeat, Ring calibration):
        self.keeper = xphi_keeper_start(
            <int64_t *>&heartbeat[0], NULL if calibration is None else calibration.ring
        )
        if self.keeper == NULL:
            raise OSError(errno, os.strerror(errno))

    def watch(self, Ring ring not None, uint64_t chunk_rows):
        xphi_keeper_watch(self.keeper, ring.ring, chunk_rows)

    def wait_for_chunks(self):
        cdef bint goes_on
        with nogil:
            goes_on = xphi_keeper_wait_for_chunks(self.keeper)
        return goes_on

    def dismiss_packer(self):
        xphi_keeper_dismiss_packer(self.keeper)

    def calibrate(self):
        xphi_keeper_calibrate(self.keeper)

    def fill_chunk(self, Ring ring not None, tick_offsets, unsigned char[::1] chunk):
        cdef size_t[MOST_TICK_COLUMNS] offsets
        cdef size_t index, offset_count = len(tick_offsets), size = chunk.shape[0]
        cdef size_t row_count = size // ring.ring.row_bytes
        cdef int error
        if offset_count > MOST_TICK_COLUMNS:
            raise ValueError(f"a table has at most {MOST_TICK_COLUMNS} columns of ticks")
        if not 0 < row_count <= ring.unpacked_rows or size % (8 * ring.ring.row_bytes):
            raise ValueError(f"{size} bytes are not a chunk that the ring can fill")
        for index in range(offset_count):
            offsets[index] = tick_offsets[index]
        with nogil:
            error = xphi_fill_chunk(
                self.keeper, ring.ring, offsets, offset_count, <char *>&chunk[0], row_count
            )
        if error:
            raise OSError(error, os.strerror(error))

    def stop(self):
        with nogil:
            xphi_keeper_stop(self.keeper)
        self.keeper = NULL


def ticks_to_ns(
    const unsigned char[::1] points, unsigned char[::1] rows, size_t row_bytes, size_t offset
):
    """Convert one column of `rows` in place."""
    cdef size_t point_count = points.shape[0] // sizeof(xphi_clock_point)
    if point_count < 2:
        raise ValueError("the cycle counter's calibration is missing")
    if rows.shape[0]:
        xphi_ticks_to_ns(
            <const xphi_clock_point *>&points[0], point_count,
            <char *>&rows[offset], rows.shape[0] // row_bytes, row_bytes,
        )


def become_side_thread(str name):
    xphi_become_side_thread(name.encode())
