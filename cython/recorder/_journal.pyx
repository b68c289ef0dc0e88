# cython: boundscheck=False, wraparound=False
"""The native half of the journal: rings, the keeper thread and the chunk layout."""

import os

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc


cdef extern from "keeper.h" nogil:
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
    int xphi_ring_copy_unpacked(xphi_ring *, char *, uint64_t)
    void xphi_ring_mark_packed(xphi_ring *, uint64_t)
    xphi_keeper *xphi_keeper_start(int64_t *, xphi_ring *)
    void xphi_keeper_watch(xphi_keeper *, xphi_ring *, uint64_t)
    bint xphi_keeper_wait_for_chunks(xphi_keeper *)
    void xphi_keeper_dismiss_packer(xphi_keeper *)
    void xphi_keeper_calibrate(xphi_keeper *)
    void xphi_keeper_convert(xphi_keeper *, char *, size_t, size_t)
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

    def next_chunk(self, Ring ring not None, size_t row_count, tick_offsets):
        """The first unpacked rows, in nanoseconds and in the order of HDF5's shuffle filter."""
        cdef size_t row_bytes = ring.ring.row_bytes
        cdef size_t[8] offsets
        cdef size_t index, offset_count = len(tick_offsets)
        cdef int error
        if offset_count > 8:
            raise ValueError("a table has at most 8 columns of ticks")
        for index in range(offset_count):
            offsets[index] = tick_offsets[index]
        chunk = PyBytes_FromStringAndSize(NULL, row_count * row_bytes)
        cdef char *shuffled = PyBytes_AS_STRING(chunk)
        cdef char *rows = <char *>malloc(row_count * row_bytes)
        if rows == NULL:
            raise MemoryError
        with nogil:
            error = xphi_ring_copy_unpacked(ring.ring, rows, row_count)
            for index in range(0 if error else offset_count):
                xphi_keeper_convert(self.keeper, rows + offsets[index], row_count, row_bytes)
            shuffle(rows, shuffled, row_count, row_bytes)
            free(rows)
        if error:
            raise OSError(error, os.strerror(error))
        return chunk

    def stop(self):
        with nogil:
            xphi_keeper_stop(self.keeper)
        self.keeper = NULL


cdef void shuffle(const char *rows, char *out, size_t row_count, size_t row_bytes) noexcept nogil:
    cdef size_t first = 0, end, row, byte
    while first < row_count:
        end = min(first + 512, row_count)  # a block that stays in the first-level cache
        for byte in range(row_bytes):
            for row in range(first, end):
                out[byte * row_count + row] = rows[row * row_bytes + byte]
        first = end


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
