"""Starts and stops libxphi's sampling profiler. pyxphi/profiler/_profiler.pyi describes it."""

import os

from libc.stdint cimport int64_t

from core.core cimport xphi_active, xphi_journal
from counters.perf_event cimport perf_event_of, xphi_perf_event


cdef extern from "profiler/profiler.h" nogil:
    ctypedef enum xphi_alarm_kind:
        XPHI_ON_TICKS, XPHI_ON_CLOCK, XPHI_ON_EVENT
    ctypedef struct xphi_sampling:
        xphi_alarm_kind kind
        xphi_perf_event event
        int hz
        int64_t dropped_hits, missed_threads
        bint lost_the_signal
    int xphi_profiler_try(xphi_sampling *)
    xphi_sampling *xphi_sampling_of(xphi_journal *, const xphi_sampling *initial)
    bint xphi_profiler_prepare(xphi_journal *)
    int xphi_profiler_start(xphi_journal *)
    void xphi_profiler_stop()
    bint xphi_can_read_python()
    int64_t xphi_side_threads_cpu_ns()
    int xphi_line_at(const unsigned char *line_table, size_t size, int first_line, size_t offset)


cdef int check(int status) except -1:
    if status < 0:
        raise OSError(-status, os.strerror(-status))
    return 0


def configure(kind, event, int hz):
    cdef xphi_sampling sampling = xphi_sampling(
        {"ticks": XPHI_ON_TICKS, "clock": XPHI_ON_CLOCK, "event": XPHI_ON_EVENT}[kind],
        perf_event_of(event), hz, 0, 0, False,
    )
    check(xphi_profiler_try(&sampling))
    xphi_sampling_of(xphi_active(), &sampling)


def start():
    if xphi_profiler_prepare(xphi_active()):
        check(xphi_profiler_start(xphi_active()))


def stop():
    xphi_profiler_stop()
    cdef xphi_sampling *sampling = xphi_sampling_of(xphi_active(), NULL)
    if sampling == NULL:
        return 0, 0, False
    return sampling.dropped_hits, sampling.missed_threads, sampling.lost_the_signal


def can_read_python():
    return xphi_can_read_python()


def side_threads_cpu_ns():
    return xphi_side_threads_cpu_ns()


def line_at(bytes line_table, int first_line, size_t offset):
    return xphi_line_at(line_table, len(line_table), first_line, offset)
