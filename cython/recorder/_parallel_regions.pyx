"""The rows of `parallel_region`. Native, because the kernel before it has emptied the caches."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint16_t, uintptr_t

from pyxphi.log.tables.mpi import PARALLEL_REGIONS
from pyxphi.recording import _recorder

cdef extern from "recorder/table.h":
    ctypedef struct xphi_table:
        void (*append)(xphi_table *, const void *, size_t) noexcept

cdef packed struct Row:
    int64_t end_ticks, elapsed_ns, useful_ns
    uint16_t member, members

cdef enum:
    LARGEST_TEAM = 65535

MOST_THREADS = LARGEST_TEAM

cdef object ticks = _recorder.ticks
cdef object table_context = None
cdef xphi_table *table


cdef int64_t nanoseconds(double seconds) except -1:
    if not 0 <= seconds <= 1e9:
        raise ValueError(f"{seconds} s")
    return <int64_t>(seconds * 1e9 + 0.5)


cdef xphi_table *table_of(context) except NULL:
    global table, table_context
    if context is not table_context:
        table = <xphi_table *><uintptr_t>context.journal.open_table(PARALLEL_REGIONS).address
        table_context = context
    return table


def append_rows(context, useful_s, double elapsed_s):
    cdef int64_t end_ticks = ticks(), elapsed_ns = nanoseconds(elapsed_s)
    cdef tuple times_s = tuple(useful_s)
    cdef Py_ssize_t member, members = len(times_s)
    cdef xphi_table *target
    if not 1 <= members <= LARGEST_TEAM:
        raise ValueError(f"{members} threads")
    cdef Row *rows = <Row *>PyMem_Calloc(members, sizeof(Row))
    if rows == NULL:
        raise MemoryError
    try:
        for member in range(members):
            rows[member].end_ticks, rows[member].elapsed_ns = end_ticks, elapsed_ns
            rows[member].useful_ns = nanoseconds(times_s[member])
            rows[member].member, rows[member].members = member, members
        target = table_of(context)
        target.append(target, rows, members)
    finally:
        PyMem_Free(rows)
