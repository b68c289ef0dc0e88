from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "counters/perf.h" nogil:
    enum: XPHI_MAX_EVENTS
    ctypedef struct xphi_perf_event:
        uint32_t type
        uint64_t config, config1, config2
        int counts_user, counts_kernel
    ctypedef struct xphi_reading:
        int64_t count, enabled_ns, running_ns


cdef inline xphi_perf_event perf_event_of(event) except *:
    return xphi_perf_event(
        event.type,
        event.config,
        event.config1,
        event.config2,
        event.counts_user,
        event.counts_kernel,
    )
