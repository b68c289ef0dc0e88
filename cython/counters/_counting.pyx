"""The native side of counting: trials of events, and the counters of one recording."""

import os

from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free

from counters.perf_event cimport XPHI_MAX_EVENTS, perf_event_of, xphi_perf_event, xphi_reading


cdef extern from "perf.h" nogil:
    int xphi_perf_try_group(const xphi_perf_event *events, int size, xphi_reading *readings)

cdef extern from "papi_calls.h" nogil:
    int xphi_papi_load(const char *library)
    const char *xphi_papi_error_text(int status)
    int xphi_papi_find_event(const char *name, int *code, int *component)
    int xphi_papi_open_set(const int *codes, int size, int multiplex, int tid, int inherit)
    int xphi_papi_read_set(int set, long long *counts)
    void xphi_papi_close_set(int set)

cdef extern from "counting.h" nogil:
    ctypedef enum xphi_group_scope:
        pass
    ctypedef struct xphi_group:
        int uses_papi, papi_multiplexes, repeats_enabled_time, size
        xphi_group_scope scope
        int *slots
        int *papi_codes
        xphi_perf_event *perf_events
    ctypedef struct xphi_table:
        pass
    ctypedef struct xphi_tally:
        pass
    ctypedef struct xphi_counting:
        xphi_tally tally
        xphi_table *region_table
        xphi_table *process_table
        uint64_t counted_in_regions
    int xphi_tally_init(xphi_tally *, const xphi_group *groups, int group_count, int slot_count)
    void xphi_tally_close(xphi_tally *tally, int in_forked_child)
    int xphi_counting_start(xphi_counting *counting, int64_t period_ns, int *group_statuses)
    void xphi_counting_stop(xphi_counting *counting)
    int xphi_own_tid()

MAX_EVENTS = XPHI_MAX_EVENTS


cdef int check(int status) except -1:
    if status < 0:
        raise OSError(-status, os.strerror(-status))
    return 0


cdef int size_of(events) except -1:
    if not 0 < len(events) <= XPHI_MAX_EVENTS:
        raise ValueError(f"a group holds 1 to {XPHI_MAX_EVENTS} events, not {len(events)}")
    return len(events)


def try_perf_group(events):
    cdef xphi_perf_event native[XPHI_MAX_EVENTS]
    cdef xphi_reading readings[XPHI_MAX_EVENTS]
    cdef int size = size_of(events)
    for i in range(size):
        native[i] = perf_event_of(events[i])
    check(xphi_perf_try_group(native, size, readings))
    return [readings[i].count for i in range(size)], readings[0].running_ns


def load_papi(library):
    return xphi_papi_load(os.fsencode(library))


def papi_error_text(int status):
    return xphi_papi_error_text(status).decode(errors="replace")


def find_papi_event(name):
    cdef int code = 0, component = 0
    status = xphi_papi_find_event(os.fsencode(name), &code, &component)
    return status, code, component


def try_papi_set(codes, *, bint multiplex, bint attach):
    cdef int native[XPHI_MAX_EVENTS]
    cdef long long counts[XPHI_MAX_EVENTS]
    cdef int size = size_of(codes)
    for i in range(size):
        native[i] = codes[i]
    event_set = xphi_papi_open_set(native, size, multiplex, xphi_own_tid() if attach else 0, attach)
    if event_set < 0:
        return event_set
    status = xphi_papi_read_set(event_set, counts)
    xphi_papi_close_set(event_set)
    return status


cdef int fill_group(xphi_group *native, group) except -1:
    native.size = size_of(group.slots)
    native.scope = <xphi_group_scope><int>group.scope
    native.uses_papi = bool(group.papi_codes)
    native.papi_multiplexes = group.papi_multiplexes
    native.repeats_enabled_time = group.repeats_enabled_time
    for i in range(native.size):
        native.slots[i] = group.slots[i]
        if native.uses_papi:
            native.papi_codes[i] = group.papi_codes[i]
        else:
            native.perf_events[i] = perf_event_of(group.perf_events[i])
    return 0


cdef class Counting:
    # Never freed: a region or a thread may end after the recording.
    cdef xphi_counting *native
    cdef bint running
    cdef readonly list group_statuses

    def __init__(
        self,
        groups,
        *,
        int slot_count,
        uint64_t counted_in_regions,
        uintptr_t region_table,
        uintptr_t process_table,
        int64_t period_ns,
    ):
        cdef int count = len(groups)
        cdef xphi_group *native_groups = <xphi_group *>calloc(count, sizeof(xphi_group))
        cdef int *statuses = <int *>calloc(count, sizeof(int))
        self.native = <xphi_counting *>calloc(1, sizeof(xphi_counting))
        if not (native_groups and statuses and self.native):
            raise MemoryError
        for i in range(count):
            fill_group(&native_groups[i], groups[i])
        self.native.region_table = <xphi_table *>region_table
        self.native.process_table = <xphi_table *>process_table
        self.native.counted_in_regions = counted_in_regions
        check(xphi_tally_init(&self.native.tally, native_groups, count, slot_count))
        check(xphi_counting_start(self.native, period_ns, statuses))
        self.running = True
        self.group_statuses = [statuses[i] for i in range(count)]

    @property
    def probe_address(self):
        return <uintptr_t>self.native

    def stop(self):
        if self.running:
            self.running = False
            xphi_counting_stop(self.native)

    def after_fork(self):
        if self.running:
            self.running = False
            xphi_tally_close(&self.native.tally, True)


include "profiler/profiler.pxi"
