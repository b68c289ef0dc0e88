# Clocks, sets of time, and sums of events within them.

cdef enum:  # as in pyxphi/log/tables/regions.py
    EVENT_CONTINUES = 1
    EVENT_OPEN = 2


def align(int64_t[:] times, int64_t offset, double drift, int64_t anchor):
    """`Clock.align`, in place."""
    cdef Py_ssize_t row
    cdef double exact
    cdef int64_t correction
    if drift == 0:
        for row in range(times.shape[0]):
            times[row] += offset
        return
    for row in range(times.shape[0]):
        exact = <double>(times[row] - anchor) * drift
        correction = <int64_t>exact  # `floor` is a call on x86-64 without SSE4
        times[row] += offset + correction - (correction > exact)


def fill_overlaps(within, const int64_t[:] starts, const int64_t[:] ends, int64_t[::1] overlaps):
    cdef SpanSet spans = span_set_of(within)
    cdef Py_ssize_t row
    require(starts.shape[0] == ends.shape[0] == overlaps.shape[0], "the lengths differ")
    for row in range(starts.shape[0]):
        overlaps[row] = overlap_of(&spans, starts[row], ends[row])


def fill_lengths_before(within, const int64_t[:] times, int64_t[::1] lengths):
    cdef SpanSet spans = span_set_of(within)
    cdef Py_ssize_t row
    require(times.shape[0] == lengths.shape[0], "the lengths differ")
    for row in range(times.shape[0]):
        lengths[row] = length_before(&spans, times[row])


def fill_contained(within, const int64_t[:] times, uint8_t[::1] is_inside):
    cdef SpanSet spans = span_set_of(within)
    cdef Py_ssize_t row
    require(times.shape[0] == is_inside.shape[0], "the lengths differ")
    for row in range(times.shape[0]):
        is_inside[row] = contains_moment(&spans, times[row])


def intersect(first, second, int64_t[::1] starts, int64_t[::1] ends):
    """Lists the intervals that two `Spans` share as far as there is room, and counts them all."""
    cdef const int64_t[::1] own_starts = first.starts_ns, own_ends = first.ends_ns
    cdef const int64_t[::1] other_starts = second.starts_ns, other_ends = second.ends_ns
    cdef Py_ssize_t own = 0, other = 0, count = 0, room = min(starts.shape[0], ends.shape[0])
    cdef int64_t start, end
    while own < own_starts.shape[0] and other < other_starts.shape[0]:
        if other_ends[other] <= own_starts[own]:  # skips quickly through the larger set
            other = begun_by(&other_ends[0], other_ends.shape[0], own_starts[own], other)
        elif own_ends[own] <= other_starts[other]:
            own = begun_by(&own_ends[0], own_ends.shape[0], other_starts[other], own)
        else:
            start = max(own_starts[own], other_starts[other])
            end = min(own_ends[own], other_ends[other])
            if count < room:
                starts[count], ends[count] = start, end
            count += end > start
            if own_ends[own] == end:
                own += 1
            else:
                other += 1
    return count


def cover(
    events, const uint8_t[::1] is_wanted, int64_t[::1] starts, int64_t[::1] ends, Py_ssize_t count
):
    """Adds the events of wanted paths to `count` intervals, and returns how many there are then.

    The intervals stay sorted and disjoint for as long as the events come in the order of ending.
    """
    cdef const int64_t[:] event_starts = events["start_ns"], event_ends = events["end_ns"]
    cdef const uint32_t[:] paths = events["path"]
    cdef Py_ssize_t row
    cdef int64_t start, end
    require(0 <= count <= min(starts.shape[0], ends.shape[0]) - paths.shape[0], "there is no room")
    for row in range(paths.shape[0]):
        if is_wanted[checked_key(paths[row], is_wanted.shape[0])]:
            start, end = event_starts[row], event_ends[row]
            while count and start <= ends[count - 1] and end >= starts[count - 1]:
                count -= 1
                start, end = min(start, starts[count]), max(end, ends[count])
            starts[count], ends[count] = start, end
            count += 1
    return count


def add_path_sums(events, window, int64_t[:, ::1] sums):
    """A row of `sums` is a path's calls, open calls and time, all within `window`."""
    cdef const int64_t[:] starts = events["start_ns"], ends = events["end_ns"]
    cdef const uint32_t[:] paths = events["path"]
    cdef const uint16_t[:] flags = events["flags"]
    cdef SpanSet spans = span_set_of(window)
    cdef Py_ssize_t row, path
    cdef int64_t inside
    require(sums.shape[1] == 3, "a path has three sums")
    for row in range(starts.shape[0]):
        path = checked_key(paths[row], sums.shape[0])
        inside = overlap_of(&spans, starts[row], ends[row])
        if inside > 0 or (starts[row] == ends[row] and contains_moment(&spans, ends[row])):
            sums[path, 0] += not flags[row] & EVENT_CONTINUES
            sums[path, 1] += flags[row] & EVENT_OPEN != 0
            sums[path, 2] += inside


def add_steps(
    const int64_t[::1] times,
    const int64_t[:] starts,
    const int64_t[:] ends,
    const uint32_t[:] keys,
    const int64_t[::1] height_of_key,
    int64_t[::1] steps,
):
    """The running sum of `steps` gains an interval's height at the sorted `times` that it holds."""
    cdef Py_ssize_t row, first, after = 0, count = times.shape[0]
    cdef int64_t height
    require(starts.shape[0] == ends.shape[0] == keys.shape[0], "the lengths differ")
    require(steps.shape[0] > count, "there is no room")
    for row in range(starts.shape[0]):
        after = begun_by(&times[0], count, ends[row] - 1, after)
        if after and times[after - 1] >= starts[row]:
            first = begun_by(&times[0], count, starts[row] - 1, after - 1)
            height = height_of_key[checked_key(keys[row], height_of_key.shape[0])]
            steps[first] += height
            steps[after] -= height


def add_samples_by_class(
    const int64_t[::1] steps,
    int count_bits,
    const int64_t[::1] sensors,
    const double[::1] watts,
    double[:, ::1] sums,
    int64_t[:, ::1] counts,
):
    """The running sum of `steps` holds three counts. A class has a bit for each that is not 0."""
    cdef int64_t running = 0, mask = (<int64_t>1 << count_bits) - 1
    cdef Py_ssize_t sample, sensor, kind
    require(steps.shape[0] > sensors.shape[0] == watts.shape[0], "the lengths differ")
    require(sums.shape[0] == counts.shape[0], "the sensors differ")
    require(sums.shape[1] == counts.shape[1] == 8, "there are eight classes")
    for sample in range(watts.shape[0]):
        running += steps[sample]
        kind = (running & mask != 0) + 2 * (running >> count_bits & mask != 0)
        kind += 4 * (running >> 2 * count_bits & mask != 0)
        sensor = checked_key(sensors[sample], sums.shape[0])
        sums[sensor, kind] += watts[sample]
        counts[sensor, kind] += 1
