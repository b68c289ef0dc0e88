"""Which offloads are open, and the whole of an offload that only runs on the host.

This is native because a kernel leaves the caches cold, and Python then takes ten times as long.
_opening.pyi describes the names.
"""

cimport cython
from cpython.contextvars cimport PyContextVar_New, PyContextVar_Set, get_value
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from core.core cimport (
    xphi_active, xphi_append_rows, xphi_journal, xphi_monotonic_ns, xphi_table, xphi_ticks,
)

from pyxphi.recording import _recorder

cdef extern from "core/marks.h":
    ctypedef struct xphi_origin:
        uint32_t offload, scope, site, label
    ctypedef struct xphi_totals:
        int64_t kernels, kernel_ns, bytes_to_device, bytes_from_device, deferred, device
    ctypedef struct xphi_lane:
        xphi_totals openmp
    xphi_lane *xphi_running_lane()
    uint32_t xphi_new_scope()
    void xphi_set_offload(xphi_lane *, xphi_origin)
    void xphi_add_totals(xphi_totals *, const xphi_totals *more, int sign)
    int xphi_next_offload_tag()
    void xphi_print_offload_report(
        const char *, int, int, int, int64_t, int64_t, int64_t, int64_t
    ) nogil

cdef extern from "tables/offload.h":
    """
    #define records_table(journal) xphi_table_named(journal, TABLE_OFFLOAD_RECORDS)
    """
    xphi_table *records_table(xphi_journal *)
    enum: ACTIVITY_KERNEL, TIMING_HOST, SOURCE_REST
    ctypedef packed struct offload_records_row:
        int64_t launch_ticks, start_ns, end_ns, clock_offset_ns, bytes
        uint32_t path, site, track
        uint8_t activity, timing
        uint16_t missing
        uint32_t scope, outer, kernel, offload
        uint8_t source, tie

cdef object innermost_region = _recorder.innermost
# The offload that this thread or task began last. It may have ended since.
cdef object latest = PyContextVar_New("pyxphi_offload", NULL)

cdef object log = None
cdef xphi_journal *journal
cdef xphi_table *work_table
cdef bint allows_plain
cdef int64_t host_track


def attach(new_log, bint reports):
    global log, journal, work_table, allows_plain, host_track
    if (journal := xphi_active()) != NULL:
        log, work_table = new_log, records_table(journal)
        allows_plain, host_track = not reports, -1


def detach():
    global log
    log = None


def active_log():
    return log


def new_scope():
    return xphi_new_scope()


def next_tag():
    return xphi_next_offload_tag()


def print_report(
    const char *file, int line, int tag, int device,
    int64_t host_ns, int64_t kernel_ns, int64_t bytes_to_device, int64_t bytes_from_device,
):
    with nogil:
        xphi_print_offload_report(
            file, line, tag, device, host_ns, kernel_ns, bytes_to_device, bytes_from_device
        )


@cython.final
cdef class Opening:
    cdef readonly object log
    cdef readonly Opening outer
    cdef readonly uint32_t path, scope
    cdef readonly unsigned long thread
    cdef readonly int64_t launch_ticks, launch_ns
    cdef readonly bint is_plain
    cdef public object call
    cdef Block owner  # None once it has ended
    cdef xphi_lane *lane
    cdef uint32_t label
    cdef xphi_totals others_openmp  # what the lane's totals hold of earlier and inner offloads

    def enter_scope(self, uint32_t scope, uint32_t label):
        self.scope, self.label = scope, label
        if innermost() is self:
            self.publish()

    def openmp_totals(self):
        return self.own_openmp()

    cdef xphi_totals own_openmp(self):
        cdef xphi_totals totals = self.lane.openmp
        xphi_add_totals(&totals, &self.others_openmp, -1)
        return totals

    cdef void publish(self):
        xphi_set_offload(self.lane, xphi_origin(self.path, self.scope, 0, self.label))

    cdef void leave_lane(self):
        """Gives the lane back to the offload that is now the innermost, if it has the same one."""
        cdef Opening outer = innermost()
        cdef xphi_totals own = self.own_openmp()
        if outer is None or outer.lane != self.lane:
            xphi_set_offload(self.lane, xphi_origin(0, 0, 0, 0))
            return
        outer.publish()
        if not (
            own.kernels | own.kernel_ns | own.bytes_to_device | own.bytes_from_device | own.deferred
        ):
            return
        while outer is not None and outer.lane == self.lane:
            xphi_add_totals(&outer.others_openmp, &own, 1)
            outer = outer.outer


cpdef Opening innermost():
    cdef Opening last = get_value(latest), opening = last
    while opening is not None and opening.owner is None:
        opening = opening.outer
    if opening is not last:
        last.outer = opening  # Otherwise a deep recursion would pass the ended ones at each return.
    return opening if opening is not None and opening.log is log else None


cdef int write_host_kernel(Opening opening) except -1:
    global host_track
    cdef int64_t end_ns = xphi_monotonic_ns()
    cdef xphi_table *table = work_table
    cdef int64_t track = host_track
    if track < 0:
        track = opening.log.host_track()
        if opening.log is log:  # another thread may have begun a new recording meanwhile
            host_track = track
    cdef offload_records_row row = offload_records_row(
        opening.launch_ticks, opening.launch_ns, end_ns, 0, 0,
        opening.path, 0, track, ACTIVITY_KERNEL, TIMING_HOST, 0,
        0, 0, 0, opening.path, SOURCE_REST, 0,
    )
    xphi_append_rows(table, &row, 1)
    return 0


cdef class Block:
    cdef readonly object _region
    cdef object enter_region, exit_region
    cdef bint may_be_plain

    def __init__(self, region, bint may_be_plain):
        self._region, self.may_be_plain = region, may_be_plain
        self.enter_region, self.exit_region = region.__enter__, region.__exit__

    def __enter__(self):
        self.enter_region()
        cdef Opening opening = self.open()
        if opening is not None and not opening.is_plain:
            self._begin_call(opening, None, ())
        return self

    def __exit__(self, error_type, error, traceback):
        cdef Opening opening = get_value(latest)
        while opening is not None and opening.owner is not self:
            opening = opening.outer
        try:
            if opening is not None:
                self.close(opening)
        finally:
            self.exit_region(None, None, None)

    def _open(self):
        return self.open()

    def _close(self, Opening opening not None):
        self.close(opening)

    cdef Opening open(self):
        region = innermost_region() if log is not None else None
        cdef xphi_lane *lane = xphi_running_lane() if region is not None else NULL
        if lane == NULL or log is None:
            return None
        cdef Opening opening = Opening.__new__(Opening)
        opening.log, opening.owner, opening.outer = log, self, innermost()
        opening.path, opening.thread = (<tuple>region)[0], PyThread_get_thread_ident()
        opening.lane, opening.others_openmp = lane, lane.openmp
        opening.is_plain = self.may_be_plain and allows_plain and opening.outer is None
        PyContextVar_Set(latest, opening)
        opening.launch_ticks, opening.launch_ns = xphi_ticks(journal), xphi_monotonic_ns()
        return opening

    cdef int close(self, Opening opening) except -1:
        try:
            if opening.call is not None:
                opening.call.end()
            elif opening.log is log:
                write_host_kernel(opening)
        finally:
            opening.owner = opening.call = opening.log = None
            if opening.scope:
                opening.leave_lane()
        return 0
