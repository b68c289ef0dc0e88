# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The analysis's loops over events, cells and readings, each of which would take numpy many passes.

Columns may be strided, so that those of a table's rows need no copy.
"""

from libc.math cimport exp, fabs
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from analysis.spans cimport (
    SpanSet, begun_by, contains_moment, length_before, overlap_of, span_set_of
)


cdef require(bint condition, str fault):
    if not condition:
        raise ValueError(fault)


cdef inline Py_ssize_t checked_key(uint32_t key, Py_ssize_t count) except -1:
    if key >= count:
        raise IndexError(f"a row names path {key}, and there are only {count}")
    return key


include "intervals.pxi"
include "energy.pxi"
