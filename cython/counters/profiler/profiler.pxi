# The sampling profiler. It is a part of this module because it shares perf.c and threads.c.

cdef extern from "profiler/profiler.h" nogil:
    ctypedef enum xphi_alarm_kind:
        XPHI_ON_TICKS, XPHI_ON_CLOCK, XPHI_ON_EVENT
    ctypedef struct xphi_alarm_settings:
        xphi_alarm_kind kind
        xphi_perf_event event
        int hz
        const int *is_paused
    ctypedef struct xphi_alarm_losses:
        int64_t dropped_hits, missed_threads
        bint lost_the_signal
    ctypedef struct xphi_pair:
        uint64_t first, second, value
    ctypedef struct xphi_pair_map:
        xphi_pair *pairs
        size_t capacity
    ctypedef struct xphi_profiler:
        xphi_table *hit_table
        xphi_table *stack_table
        xphi_table *text_table
        char *texts
        xphi_pair_map native_places, python_lines
    int xphi_profiler_start(xphi_profiler *profiler, const xphi_alarm_settings *settings)
    xphi_alarm_losses xphi_profiler_stop(xphi_profiler *profiler)
    void xphi_profiler_free(xphi_profiler *profiler)
    void xphi_alarms_forget()
    int64_t xphi_side_threads_cpu_ns()
    bint xphi_can_read_python()
    int xphi_line_at(const unsigned char *line_table, size_t size, int first_line, size_t offset)


def can_read_python():
    return xphi_can_read_python()


def side_threads_cpu_ns():
    return xphi_side_threads_cpu_ns()


def line_at(bytes line_table, int first_line, size_t offset):
    return xphi_line_at(line_table, len(line_table), first_line, offset)


cdef dict numbers_by_text(const xphi_profiler *profiler, const xphi_pair_map *places):
    cdef dict numbers = {}
    cdef size_t i
    for i in range(places.capacity):
        if places.pairs[i].value:
            text = <bytes>(profiler.texts + places.pairs[i].first)
            numbers.setdefault(text, []).append(places.pairs[i].second)
    return numbers


cdef class Profiler:
    cdef xphi_profiler *native

    def __init__(self, kind, event, *, int hz, uintptr_t paused_address, tables):
        cdef xphi_alarm_settings settings
        kinds = {"ticks": XPHI_ON_TICKS, "clock": XPHI_ON_CLOCK, "event": XPHI_ON_EVENT}
        settings.kind = kinds[kind]
        settings.event = perf_event_of(event)
        settings.hz = hz
        settings.is_paused = <const int *>paused_address
        cdef xphi_profiler *native = <xphi_profiler *>calloc(1, sizeof(xphi_profiler))
        if not native:
            raise MemoryError
        native.hit_table = <xphi_table *><uintptr_t>tables[0]
        native.stack_table = <xphi_table *><uintptr_t>tables[1]
        native.text_table = <xphi_table *><uintptr_t>tables[2]
        status = xphi_profiler_start(native, &settings)
        if status:
            xphi_profiler_free(native)
            free(native)
        check(status)
        self.native = native

    def stop(self):
        cdef xphi_profiler *native = self.native
        if not native:
            raise RuntimeError("the profiler has stopped already")
        self.native = NULL
        losses = xphi_profiler_stop(native)
        try:
            return (
                losses,
                numbers_by_text(native, &native.native_places),
                numbers_by_text(native, &native.python_lines),
            )
        finally:
            xphi_profiler_free(native)
            free(native)

    def after_fork(self):
        if self.native:
            self.native = NULL
            xphi_alarms_forget()
