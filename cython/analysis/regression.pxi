# The loops of a fit, of which the search for a sensor's response makes hundreds.

cdef extern from *:
    """
    /* Without the asm, GCC takes a function that only prefetches to do nothing, and drops it. */
    static inline void prefetch(const void *address) {
        __builtin_prefetch(address);
        __asm__ volatile("");
    }
    """
    void prefetch(const void *) noexcept nogil

cdef enum:
    ROWS_AHEAD = 8
    LINE = 8  # the values in a cache line


cdef struct DoubleIntegral:
    const double *values
    const double *total
    Py_ssize_t last, columns, blur


cdef inline const double *row_near(const DoubleIntegral *curves, double position) noexcept nogil:
    cdef Py_ssize_t row = <Py_ssize_t>min(position, <double>curves.last) if position > 0 else 0
    return curves.values + row * curves.columns


cdef inline void prefetch_rows(const DoubleIntegral *curves, double position) noexcept nogil:
    """What `blurred_integral` will read. Readings lie so far apart that all of it is cold."""
    cdef const double *near = row_near(curves, position)
    cdef const double *far = row_near(curves, position + curves.blur)
    cdef Py_ssize_t line, last = 2 * curves.columns - 1
    for line in range((last + 2 * LINE - 1) // LINE):
        prefetch(near + min(line * LINE, last))
        prefetch(far + min(line * LINE, last))


cdef inline void blend_rows(
    const DoubleIntegral *curves, double position, double *result
) noexcept nogil:
    """`blurred_integral`, quicker, for the usual position that is well within the grid."""
    cdef Py_ssize_t cell = <Py_ssize_t>position, column, columns = curves.columns
    cdef double fraction = position - cell, rest = 1 - fraction
    cdef const double *near = curves.values + cell * columns
    cdef const double *far = near + curves.blur * columns
    for column in range(columns):
        result[column] = (
            rest * (far[column] - near[column])
            + fraction * (far[column + columns] - near[column + columns])
        )


cdef inline void blurred_integral(
    const DoubleIntegral *curves, double position, double *result
) noexcept nogil:
    """The rise of the double integral across the blur, interpolated between cells."""
    if 0 <= position < curves.last - curves.blur:
        blend_rows(curves, position, result)
        return
    cdef double cell = floor(position), fraction = position - cell, rest = 1 - fraction
    cdef double far = cell + curves.blur, beyond
    cdef const double *first = row_near(curves, cell)
    cdef const double *second = row_near(curves, cell + 1)
    cdef const double *third = row_near(curves, far)
    cdef const double *fourth = row_near(curves, far + 1)
    cdef Py_ssize_t column
    for column in range(curves.columns):
        result[column] = (
            rest * (third[column] - first[column]) + fraction * (fourth[column] - second[column])
        )
    if far + 1 > curves.last:  # the double integral keeps rising, at the slope of the total
        beyond = rest * min(max(far - curves.last, 0.0), <double>curves.blur)
        beyond += fraction * min(far + 1 - curves.last, <double>curves.blur)
        for column in range(curves.columns):
            result[column] += beyond * curves.total[column]


def fill_integrals(
    curves,
    const double[:] starts_s,
    const double[:] ends_s,
    double shift_s,
    Py_ssize_t blur,
    bint as_means,
    double[:, :] result,
    double[:, ::1] edges,
):
    """`Curves.seconds`, or `Curves.means`. `edges` is room for two rows."""
    cdef const double[:, ::1] integral = curves.integral
    cdef const double[::1] total = curves.total
    cdef DoubleIntegral source = DoubleIntegral(
        &integral[0, 0], &total[0], integral.shape[0] - 1, total.shape[0], blur
    )
    cdef double cell_s = curves.cell_s, per_s = 1 / cell_s, scale
    cdef double origin_s = curves.begin_s + blur * cell_s / 2 - shift_s
    cdef double *at_start = &edges[0, 0]
    cdef double *at_end = &edges[1, 0]
    cdef Py_ssize_t row, ahead, column, rows = starts_s.shape[0]
    require(ends_s.shape[0] == result.shape[0] == rows and edges.shape[0] == 2, "the rows differ")
    require(result.shape[1] == edges.shape[1] == integral.shape[1] == source.columns, "wrong shape")
    for row in range(rows):
        ahead = min(row + ROWS_AHEAD, rows - 1)
        prefetch_rows(&source, (ends_s[ahead] - origin_s) * per_s)
        if ahead and starts_s[ahead] != ends_s[ahead - 1]:
            prefetch_rows(&source, (starts_s[ahead] - origin_s) * per_s)
        if row and starts_s[row] == ends_s[row - 1]:
            at_start, at_end = at_end, at_start
        else:
            blurred_integral(&source, (starts_s[row] - origin_s) * per_s, at_start)
        blurred_integral(&source, (ends_s[row] - origin_s) * per_s, at_end)
        scale = cell_s / (blur * (ends_s[row] - starts_s[row] if as_means else 1.0))
        for column in range(source.columns):
            result[row, column] = (at_end[column] - at_start[column]) * scale


def leaky_sum(
    const double[::1] values, Py_ssize_t width, double carry, Py_ssize_t reach, double[::1] sums
):
    """Down the rows of a flattened matrix: each row, plus `carry` times the one before, and so on
    for `reach` rows."""
    cdef Py_ssize_t index, count = values.shape[0], back = reach * width
    cdef double leaving = carry ** <double>reach
    require(sums.shape[0] == count and width > 0 and reach > 0, "wrong shape")
    for index in range(min(width, count)):
        sums[index] = values[index]
    for index in range(width, min(back, count)):
        sums[index] = values[index] + carry * sums[index - width]
    for index in range(back, count):
        sums[index] = values[index] - leaving * values[index - back] + carry * sums[index - width]


def subtract_memory(
    const double[::1] values, Py_ssize_t width, const double[::1] memory, double[::1] rest
):
    """Down the rows of a flattened matrix: what the autoregression `memory` does not foretell."""
    cdef Py_ssize_t order = memory.shape[0], count = rest.shape[0], first = 0, stop, lag, index
    cdef const double *present = &values[0] + order * width
    cdef const double *past
    cdef double near, middle, far
    require(width > 0 and (not count or count + order * width == values.shape[0]), "wrong shape")
    while first < count:
        stop = min(first + 1024, count)  # stays in the nearest cache
        for index in range(first, stop):
            rest[index] = present[index]
        for lag in range(0, order - 2, 3):  # three at a time, since the stores set the pace
            near, middle, far = memory[lag], memory[lag + 1], memory[lag + 2]
            past = present - (lag + 1) * width
            for index in range(first, stop):
                rest[index] = (
                    rest[index] - near * past[index] - middle * past[index - width]
                ) - far * past[index - 2 * width]
        for lag in range(order - order % 3, order):
            near, past = memory[lag], present - (lag + 1) * width
            for index in range(first, stop):
                rest[index] -= near * past[index]
        first = stop


def fill_beyond(double[:, ::1] columns, Py_ssize_t states):
    """The column after the states' is what they leave of 1."""
    cdef Py_ssize_t row, column
    cdef double rest
    require(0 <= states < columns.shape[1], "there is no room")
    for row in range(columns.shape[0]):
        rest = 1
        for column in range(states):
            rest -= columns[row, column]
        columns[row, states] = rest


def scale_rows(double[:, ::1] matrix, const double[::1] factors):
    cdef Py_ssize_t row, column
    cdef double factor
    require(matrix.shape[0] == factors.shape[0], "the rows differ")
    for row in range(matrix.shape[0]):
        factor = factors[row]
        for column in range(matrix.shape[1]):
            matrix[row, column] *= factor


def share_rows(
    const double[:, :] loads,
    const double[::1] lengths_s,
    const double[:] inside,
    const uint8_t[::1] is_cut,
    double[:, ::1] shares_s,
    double[::1] share_sums_s,
    double[::1] load_sums_s,
):
    """Each row's time, divided equally among its occupants, and added to the sums by column.

    Of a column that `is_cut`, only the part of each row that is `inside` counts.
    """
    cdef Py_ssize_t row, column, rows = loads.shape[0], columns = loads.shape[1]
    cdef double running, occupants, crowding, load_s
    require(lengths_s.shape[0] == inside.shape[0] == shares_s.shape[0] == rows, "the rows differ")
    require(is_cut.shape[0] == shares_s.shape[1] == columns, "the columns differ")
    require(share_sums_s.shape[0] == load_sums_s.shape[0] == columns, "the columns differ")
    for row in range(rows):
        running = occupants = 0
        for column in range(columns):
            running += loads[row, column]
            occupants += max(loads[row, column], 0.0)
        crowding = running / max(occupants, 1e-300)
        for column in range(columns):
            load_s = max(loads[row, column], 0.0) * lengths_s[row]
            if is_cut[column]:
                load_s *= inside[row]
            shares_s[row, column] = load_s * crowding
            share_sums_s[column] += load_s * crowding
            load_sums_s[column] += load_s
