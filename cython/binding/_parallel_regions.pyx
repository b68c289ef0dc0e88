"""The rows of `parallel_region`. Native, because the kernel before it has emptied the caches."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint16_t

from core.core cimport xphi_active, xphi_append_rows, xphi_journal, xphi_table, xphi_ticks

from pyxphi.log.tables.mpi import PARALLEL_REGIONS


cdef extern from "tables/mpi.h":
    """
    #define parallel_regions_table(journal) xphi_table_named(journal, TABLE_PARALLEL_REGIONS)
    """
    xphi_table *parallel_regions_table(xphi_journal *)
    ctypedef packed struct Row "parallel_regions_row":
        int64_t end_ticks, elapsed_ns, useful_ns
        uint16_t member, members

cdef enum:
    LARGEST_TEAM = 65535

MOST_THREADS = LARGEST_TEAM


cdef int64_t nanoseconds(double seconds) except -1:
    if not 0 <= seconds <= 1e9:
        raise ValueError(f"{seconds} s")
    return <int64_t>(seconds * 1e9 + 0.5)


def append_rows(context, useful_s, double elapsed_s):
    cdef xphi_journal *journal = xphi_active()
    if journal == NULL:
        return
    cdef int64_t end_ticks = xphi_ticks(journal), elapsed_ns = nanoseconds(elapsed_s)
    cdef tuple times_s = tuple(useful_s)
    cdef Py_ssize_t member, members = len(times_s)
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
        if parallel_regions_table(journal) == NULL:
            context.journal.open_table(PARALLEL_REGIONS)
        xphi_append_rows(parallel_regions_table(journal), rows, members)
    finally:
        PyMem_Free(rows)
