# cython: boundscheck=False, wraparound=False
"""Sums over MPI calls and regions, each clipped to a set of intervals, in one pass."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t


cdef extern from "graph.h" nogil:
    ctypedef packed struct call_row:
        int64_t start, end, bytes
        int32_t peer
        uint32_t request
        uint16_t function, thread
        uint8_t action, continues

    enum: SEND, START_SEND, RECEIVE, END_RECEIVE, COLLECTIVE, START_COLLECTIVE
    enum: POLL, UNKNOWN, STARTUP, SETUP, OWN

    ctypedef struct interval_set:
        const int64_t *starts
        const int64_t *ends
        const int64_t *lengths_before
        int64_t count


cdef interval_set view_of(spans):
    """Valid for as long as `spans` lives."""
    cdef const int64_t[::1] starts = spans.starts_ns, ends = spans.ends_ns
    cdef const int64_t[::1] lengths_before = spans.lengths_before_ns
    return interval_set(&starts[0], &ends[0], &lengths_before[0], starts.shape[0])


cdef inline int64_t length_before(
    const interval_set *spans, int64_t time, int64_t *begun
) noexcept nogil:
    """`begun` counts the intervals that start by `time`. It comes in as a guess that is near."""
    cdef int64_t low = begun[0], high = begun[0], step = 1, middle
    while low > 0 and spans.starts[low - 1] > time:
        high, low, step = low - 1, max(low - step, 0), 2 * step
    while high < spans.count and spans.starts[high] <= time:
        low, high, step = high + 1, min(high + step, spans.count), 2 * step
    while low < high:
        middle = (low + high) >> 1
        if spans.starts[middle] <= time:
            low = middle + 1
        else:
            high = middle
    begun[0] = low
    return spans.lengths_before[low] - max(spans.ends[low - 1] - time, 0) if low else 0


def add_overlaps(
    within,
    const int64_t[:] starts,
    const int64_t[:] ends,
    const uint32_t[:] paths,
    const uint16_t[:] threads,
    int64_t[::1] totals,
):
    """Add to its path's total how much of each event of thread 0 lies `within` some spans."""
    cdef interval_set spans = view_of(within)
    cdef int64_t begun = 0, before
    cdef Py_ssize_t event
    for event in range(starts.shape[0]):
        if threads[event] == 0 and paths[event] < totals.shape[0]:
            before = length_before(&spans, starts[event], &begun)
            totals[paths[event]] += length_before(&spans, ends[event], &begun) - before


cdef class CallSums:
    """Of one rank, within `scope`. Rows of `by_function` are calls, time and bytes, and rows of
    `by_receiver` are messages and bytes."""

    cdef object scope
    cdef int64_t[:, ::1] by_function, by_receiver
    cdef int64_t begun, call_ns, poll_end_mark
    cdef bint is_after_poll
    cdef readonly int64_t other_threads_ns, between_polls_ns, setup_ns, unknown_ns
    cdef readonly int64_t first_thread_messages, other_threads_messages

    def __init__(self, scope, by_function, by_receiver):
        self.scope, self.by_function, self.by_receiver = scope, by_function, by_receiver

    def add(self, const uint8_t[::1] row_bytes, int64_t[::1] starts, int64_t[::1] ends):
        """Also lists the first thread's calls that reach into the scope, and returns how many."""
        cdef interval_set scope = view_of(self.scope)
        cdef const call_row *row = <const call_row *>&row_bytes[0]
        cdef Py_ssize_t count = 0
        cdef int64_t before, inside_ns
        for _ in range(min(<Py_ssize_t>(row_bytes.shape[0] // sizeof(call_row)), starts.shape[0])):
            before = length_before(&scope, row.start, &self.begun)
            if self.begun and row.start <= scope.ends[self.begun - 1]:
                self.count_row(row)
            inside_ns = length_before(&scope, row.end, &self.begun) - before
            if not row.continues:
                self.by_function[row.function, 1] += inside_ns
                self.other_threads_ns += inside_ns if row.thread else 0
            if not row.thread:
                self.time_first_thread(row, before, inside_ns)
                if inside_ns > 0 and not row.continues:
                    starts[count], ends[count] = row.start, row.end
                    count += 1
            row += 1
        return count

    cdef inline void count_row(self, const call_row *row) noexcept:
        cdef bint is_send = row.action == SEND or row.action == START_SEND
        cdef int64_t calls = row.request if row.action == POLL else not row.continues
        self.by_function[row.function, 0] += calls
        if is_send or row.action in (RECEIVE, END_RECEIVE, COLLECTIVE, START_COLLECTIVE):
            self.by_function[row.function, 2] += row.bytes
            self.other_threads_messages += row.thread != 0
            self.first_thread_messages += row.thread == 0
        if is_send and 0 <= row.peer < self.by_receiver.shape[0]:
            self.by_receiver[row.peer, 0] += 1
            self.by_receiver[row.peer, 1] += row.bytes

    cdef inline void time_first_thread(
        self, const call_row *row, int64_t before, int64_t inside_ns
    ) noexcept:
        if not row.continues:
            self.call_ns = inside_ns
            if row.action == POLL and self.is_after_poll:
                self.between_polls_ns += before - self.poll_end_mark
            self.is_after_poll, self.poll_end_mark = row.action == POLL, before + inside_ns
        if row.action in (STARTUP, SETUP, OWN):
            self.setup_ns += inside_ns
        elif row.action == UNKNOWN:
            # One request of unknown kind makes its whole call so, once.
            self.unknown_ns += self.call_ns
            self.call_ns = 0
