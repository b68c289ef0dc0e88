"""Lookups in sorted, disjoint intervals, for moments that come nearly in order."""

from libc.stdint cimport int64_t


cdef struct SpanSet:
    const int64_t *starts
    const int64_t *ends
    const int64_t *lengths_before
    Py_ssize_t count
    Py_ssize_t begun  # how many had started by the moment that was last looked up


cdef inline SpanSet span_set_of(spans) except *:
    """Valid for as long as `spans`, a `Spans`, lives."""
    cdef const int64_t[::1] starts = spans.starts_ns, ends = spans.ends_ns
    cdef const int64_t[::1] lengths_before = spans.lengths_before_ns
    if not starts.shape[0]:
        return SpanSet(NULL, NULL, &lengths_before[0], 0, 0)
    return SpanSet(&starts[0], &ends[0], &lengths_before[0], starts.shape[0], 0)


cdef inline Py_ssize_t begun_by(
    const int64_t *starts, Py_ssize_t count, int64_t time, Py_ssize_t guess
) noexcept nogil:
    """How many of the sorted `starts` are at or before `time`. A near `guess` makes it quick."""
    cdef Py_ssize_t low = guess, high = guess, step = 1, middle
    while low > 0 and starts[low - 1] > time:
        high, low, step = low - 1, max(low - step, 0), 2 * step
    while high < count and starts[high] <= time:
        low, high, step = high + 1, min(high + step, count), 2 * step
    while low < high:
        middle = (low + high) >> 1
        if starts[middle] <= time:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline int64_t length_given(SpanSet *spans, int64_t time, Py_ssize_t begun) noexcept nogil:
    return spans.lengths_before[begun] - max(spans.ends[begun - 1] - time, 0) if begun else 0


cdef inline int64_t length_before(SpanSet *spans, int64_t time) noexcept nogil:
    spans.begun = begun_by(spans.starts, spans.count, time, spans.begun)
    return length_given(spans, time, spans.begun)


cdef inline int64_t overlap_of(SpanSet *spans, int64_t start, int64_t end) noexcept nogil:
    """Rows come in the order of ending, so the end is what the next lookup starts from."""
    cdef int64_t before_end = length_before(spans, end)
    cdef Py_ssize_t begun = begun_by(spans.starts, spans.count, start, spans.begun)
    return before_end - length_given(spans, start, begun)


cdef inline bint contains_moment(SpanSet *spans, int64_t time) noexcept nogil:
    spans.begun = begun_by(spans.starts, spans.count, time, spans.begun)
    return spans.begun > 0 and time <= spans.ends[spans.begun - 1]
