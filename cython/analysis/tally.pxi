# The loops of pyxphi/analysis/energy/tally.py and occupancy.py.

# One integer holds a cell's net number of entries (high bits) and the sum of their times within
# the cell (low bits), so an event costs two additions, in any order, with no rounding.
cdef enum:
    COUNT_BIT = 44


cdef struct Placer:
    int64_t begin, end, stride, excerpt
    int64_t opens, placed_opens  # the start of the last stride met, in the run and on the grid


cdef inline int64_t place(Placer *grid, int64_t time) noexcept nogil:
    """An aligned time as nanoseconds along the grid. It divides only on entering a stride."""
    cdef int64_t since = min(max(time, grid.begin), grid.end) - grid.begin, number
    if not grid.stride:
        return since
    if not grid.opens <= since < grid.opens + grid.stride:
        number = since // grid.stride
        grid.opens, grid.placed_opens = number * grid.stride, number * grid.excerpt
    return grid.placed_opens + min(since - grid.opens, grid.excerpt)


def add_calls(
    grid,
    const int64_t[:] starts,
    const int64_t[:] ends,
    const uint32_t[:] keys,
    const int64_t[::1] state_of_key,
    const int64_t[::1] pace_column_of_key,
    const double[::1] usual_ns_of_key,
    int64_t[:, ::1] packed,
    double[:, :, ::1] pace,
):
    """A state or a pace column of -1 leaves a key out.

    A cell of `pace` gains the step in the weight, and that times the part of the cell before it.
    """
    cdef Placer placer = Placer(grid.begin_ns, grid.end_ns, grid.stride_ns, grid.excerpt_ns, 0, 0)
    cdef int shift = grid.shift
    cdef int64_t mask = (<int64_t>1 << shift) - 1, entry = <int64_t>1 << COUNT_BIT
    cdef int64_t start, end, state, column
    cdef Py_ssize_t row, key, key_count = state_of_key.shape[0]
    cdef double weight
    require(starts.shape[0] == ends.shape[0] == keys.shape[0], "the lengths differ")
    require(pace_column_of_key.shape[0] == usual_ns_of_key.shape[0] == key_count, "the keys differ")
    require(packed.shape[0] == pace.shape[0] == grid.cells and pace.shape[2] == 2, "wrong shape")
    for key in range(key_count):
        require(state_of_key[key] < packed.shape[1], "there is no such state")
        require(pace_column_of_key[key] < pace.shape[1], "there is no such column")
    for row in range(starts.shape[0]):
        key = checked_key(keys[row], key_count)
        state, column = state_of_key[key], pace_column_of_key[key]
        start, end = place(&placer, starts[row]), place(&placer, ends[row])
        if state < 0 or start >= end:
            continue
        packed[start >> shift, state] += entry + (start & mask)
        packed[end >> shift, state] -= entry + (end & mask)
        if column >= 0:
            weight = usual_ns_of_key[key] / <double>(ends[row] - starts[row]) - 1
            if start >> shift == end >> shift:
                pace[end >> shift, column, 1] += weight * <double>(start - end)
            else:
                pace[start >> shift, column, 0] += weight
                pace[start >> shift, column, 1] += weight * <double>(start & mask)
                pace[end >> shift, column, 0] -= weight
                pace[end >> shift, column, 1] -= weight * <double>(end & mask)


def unpack_cells(
    int64_t[:, ::1] packed,
    const int64_t[::1] parents,
    int shift,
    Py_ssize_t instant_step,
    double[:, ::1] mean,
    double[:, ::1] instant,
    int64_t[::1] counts,
):
    """`mean` may be the memory of `packed`. `counts`, one for each state, comes in as zeros."""
    cdef Py_ssize_t cell, state, states = packed.shape[1], next_instant = 0
    cdef int64_t entries
    cdef int64_t *row
    cdef double per_ns = 1.0 / <double>(<int64_t>1 << shift)
    require(mean.shape[0] == packed.shape[0] <= instant.shape[0] * instant_step, "the cells differ")
    require(parents.shape[0] == counts.shape[0] == states, "the states differ")
    require(mean.shape[1] == instant.shape[1] == states, "the states differ")
    for state in range(states):
        require(0 <= parents[state] <= state, "a parent comes before its children")
    for cell in range(packed.shape[0]):
        row = &packed[cell, 0]
        for state in range(states):
            if parents[state]:
                row[parents[state]] -= row[state]
        for state in range(states):
            entries = (row[state] + (<int64_t>1 << (COUNT_BIT - 1))) >> COUNT_BIT
            counts[state] += entries
            # Own time is negative only where a parent's event was dropped and its child's kept.
            mean[cell, state] = max(
                counts[state] - (row[state] - entries * (<int64_t>1 << COUNT_BIT)) * per_ns, 0.0
            )
        if cell == next_instant:
            next_instant += instant_step
            for state in range(states):
                instant[cell // instant_step, state] = max(counts[state], 0)


def unpack_pace(double[:, :, ::1] steps, double cell_ns, double[:, ::1] pace):
    """Each cell's mean weight. It uses `steps` up."""
    cdef Py_ssize_t cell, column
    require(pace.shape[0] == steps.shape[0] and pace.shape[1] == steps.shape[1], "wrong shape")
    require(steps.shape[2] == 2, "wrong shape")
    for cell in range(pace.shape[0]):
        for column in range(pace.shape[1]):
            if cell:
                steps[cell, column, 0] += steps[cell - 1, column, 0]
            pace[cell, column] = steps[cell, column, 0] - steps[cell, column, 1] / cell_ns


def integrate_twice(
    const double[:, ::1] means,
    double scale,
    last_cell_fill,
    double[:, ::1] integral,
    double[::1] total,
):
    """The trapezoid rule, which is exact for a value that is constant in each cell.

    With a `last_cell_fill`, the first column is what the others leave of each cell.
    `total` and the first row of `integral` come in as zeros.
    """
    cdef Py_ssize_t cell, column, cells = means.shape[0], columns = means.shape[1]
    cdef bint has_rest = last_cell_fill is not None
    cdef double last_fill = last_cell_fill or 0, value, rest
    require(integral.shape[0] == cells + 1, "the cells differ")
    require(integral.shape[1] == total.shape[0] == columns >= has_rest, "the columns differ")
    for cell in range(cells):
        rest = 1.0 if cell + 1 < cells else last_fill
        for column in range(has_rest, columns):
            value = means[cell, column] * scale
            rest -= value
            integral[cell + 1, column] = integral[cell, column] + (total[column] + value / 2)
            total[column] += value
        if has_rest:
            integral[cell + 1, 0] = integral[cell, 0] + (total[0] + rest / 2)
            total[0] += rest
