# The loops of pyxphi/analysis/energy: occupancy.py has the first three, and noise.py the others.

cdef extern from *:
    void __builtin_prefetch(const void *) noexcept nogil

cdef enum:
    AHEAD = 6  # the calls or moments by which a prefetch runs ahead


cdef struct Place:
    Py_ssize_t cell
    double fraction  # of the cell that lies before the moment


cdef inline Place place_of(
    const double *edges, Py_ssize_t cells, double time, Py_ssize_t near
) noexcept nogil:
    """The cell of a moment, or the nearest one. It is quickest where cells are as long as `near`."""
    cdef double ahead = (time - edges[near]) / max(edges[near + 1] - edges[near], 1e-9)
    if 0 <= ahead < 1:
        return Place(near, ahead)
    cdef Py_ssize_t low = <Py_ssize_t>min(max(near + ahead, 0.0), cells - 1.0)
    cdef Py_ssize_t high = low + 1, middle
    if edges[low] > time:
        low, high = 0, low
    elif edges[high] <= time:
        high = cells
    while high - low > 1:
        middle = (low + high) >> 1
        if edges[middle] <= time:
            low = middle
        else:
            high = middle
    return Place(low, (time - edges[low]) / max(edges[low + 1] - edges[low], 1e-9))


cdef inline void add_step(
    double[:, ::1] steps, Place at, Py_ssize_t column, double height
) noexcept nogil:
    steps[at.cell, column] += height * (1 - at.fraction)
    steps[at.cell + 1, column] += height * at.fraction


def add_calls(
    const double[::1] edges,
    const int64_t[:] starts,
    const int64_t[:] ends,
    const uint32_t[:] keys,
    const int64_t[:, ::1] routes,
    double[:, ::1] steps,
    double[:, ::1] call_steps,
    double[:, ::1] call_edges,
    int instant_shift,
    double[:, ::1] instant_steps,
):
    """Adds calls to the cells between `edges`, in any order.

    A key's row of `routes` has its state, its parent's state, and its number among the main
    states; -1 leaves it out. The running sum of `steps` is the mean number of threads in each cell,
    and that of `instant_steps` their number at every 2**`instant_shift`th edge. A main state has
    two columns in `call_steps`, in which a call is one over its length, and 1 in its first half and
    -1 in its second. Its two columns of `call_edges` count the starts and the ends. A main state
    that has no columns there counts as any other.
    """
    cdef Py_ssize_t row, key, state, parent, main, first, last, ahead, cells = edges.shape[0] - 1
    cdef double start_ns, end_ns, rate
    cdef Place start, middle, end = Place(0, 0)
    require(starts.shape[0] == ends.shape[0] == keys.shape[0], "the lengths differ")
    require(cells > 0 and steps.shape[0] == cells + 1 == call_steps.shape[0], "wrong cells")
    require(call_edges.shape[0] == cells, "wrong cells")
    require(call_edges.shape[1] == call_steps.shape[1], "wrong columns")
    require(instant_steps.shape[0] == (cells >> instant_shift) + 1, "wrong instants")
    require(routes.shape[1] == 3 and instant_steps.shape[1] == steps.shape[1], "wrong columns")
    cdef double cells_per_ns = 1 / max(edges[1] - edges[0], 1.0)
    for key in range(routes.shape[0]):
        require(routes[key, 0] < steps.shape[1] > routes[key, 1] >= 0, "there is no such state")
    for row in range(starts.shape[0]):
        key = checked_key(keys[row], routes.shape[0])
        state, parent, main = routes[key, 0], routes[key, 1], routes[key, 2]
        start_ns, end_ns = max(<double>starts[row], edges[0]), min(<double>ends[row], edges[cells])
        if state < 0 or start_ns >= end_ns:
            continue
        start = place_of(&edges[0], cells, start_ns, end.cell)
        end = place_of(&edges[0], cells, end_ns, end.cell)
        if row + AHEAD < starts.shape[0]:  # calls lie so many cells apart that all are cold
            ahead = end.cell + <Py_ssize_t>((ends[row + AHEAD] - end_ns) * cells_per_ns)
            ahead = min(max(ahead, 0), cells - 1)
            __builtin_prefetch(&edges[ahead])
            __builtin_prefetch(&steps[ahead, 0])
            __builtin_prefetch(&steps[ahead + 1, 0])
            __builtin_prefetch(&call_steps[ahead, 0])
            __builtin_prefetch(&call_steps[ahead + 1, 0])
            __builtin_prefetch(&call_edges[ahead, 0])
        add_step(steps, start, state, 1)
        add_step(steps, start, parent, -1)
        add_step(steps, end, state, -1)
        add_step(steps, end, parent, 1)
        if 0 <= 2 * main < call_steps.shape[1] - 1:
            rate = 1e9 / (end_ns - start_ns)
            add_step(call_steps, start, 2 * main, rate)
            add_step(call_steps, end, 2 * main, -rate)
            middle = place_of(&edges[0], cells, (start_ns + end_ns) / 2, end.cell)
            add_step(call_steps, start, 2 * main + 1, 1)
            add_step(call_steps, middle, 2 * main + 1, -2)
            add_step(call_steps, end, 2 * main + 1, 1)
            call_edges[start.cell, 2 * main] += 1
            call_edges[end.cell, 2 * main + 1] += 1
        first, last = start.cell >> instant_shift, end.cell >> instant_shift
        if first != last:
            instant_steps[first, state] += 1
            instant_steps[first, parent] -= 1
            instant_steps[last, state] -= 1
            instant_steps[last, parent] += 1


def accumulate_rows(double[:, ::1] matrix):
    """The running sum down each column, in place. numpy takes a pass for each column."""
    cdef Py_ssize_t row, column
    for row in range(1, matrix.shape[0]):
        for column in range(matrix.shape[1]):
            matrix[row, column] += matrix[row - 1, column]


cdef enum:
    MEMORY = 8  # in time constants: the filter has forgotten what lies further back


cdef struct LowPass:
    const double *edges
    const double *integrals
    Py_ssize_t cells, columns
    double time_constant
    Py_ssize_t cell  # `output` is the filter's at the start of this cell
    double *output
    double length, kept  # of the last cell, and the part of the output that outlasts such a cell


cdef inline void run_filter(LowPass *low_pass, Py_ssize_t target) noexcept nogil:
    """Moves the filter to the start of the cell `target`."""
    cdef const double *edges = low_pass.edges
    cdef const double *row
    cdef double *output = low_pass.output
    cdef Py_ssize_t cell, column, columns = low_pass.columns
    cdef double length = low_pass.length, kept = low_pass.kept, gain
    cdef double forgotten = edges[target] - MEMORY * low_pass.time_constant
    if not low_pass.cell or target < low_pass.cell or edges[low_pass.cell + 1] < forgotten:
        low_pass.cell = cell = place_of(edges, low_pass.cells, forgotten, target).cell
        row, gain = low_pass.integrals + cell * columns, 1 / (edges[cell + 1] - edges[cell])
        for column in range(columns):
            output[column] = (row[columns + column] - row[column]) * gain
    gain = (1 - kept) / length
    for cell in range(low_pass.cell, target):
        # Cells of one length differ by the rounding of their edges, which is not worth an `exp`.
        if fabs(edges[cell + 1] - edges[cell] - length) > 1e-4 * length:
            length = low_pass.length = edges[cell + 1] - edges[cell]
            kept = low_pass.kept = exp(-length / low_pass.time_constant)
            gain = (1 - kept) / length
        row = low_pass.integrals + cell * columns
        for column in range(columns):
            output[column] = kept * output[column] + gain * (row[columns + column] - row[column])


cdef inline void filtered_integral(LowPass *low_pass, double time, double *result) noexcept nogil:
    """The integral of the filter's output is that of its input, less time constant × output."""
    cdef Py_ssize_t cell = place_of(low_pass.edges, low_pass.cells, time, low_pass.cell).cell
    cdef Py_ssize_t column, columns = low_pass.columns
    cdef Py_ssize_t ahead = min(max(cell + AHEAD * (cell - low_pass.cell), 1), low_pass.cells - 1)
    cdef const double *row = low_pass.integrals + cell * columns
    cdef double since = time - low_pass.edges[cell], held = 0
    __builtin_prefetch(low_pass.edges + ahead)
    for column in range(-columns, 2 * columns, 8):
        __builtin_prefetch(low_pass.integrals + ahead * columns + column)
    if low_pass.time_constant > 0:
        run_filter(low_pass, cell)
        held = low_pass.time_constant * exp(-max(since, 0.0) / low_pass.time_constant)
    low_pass.cell = cell
    since += held - low_pass.time_constant
    since /= low_pass.edges[cell + 1] - low_pass.edges[cell]
    for column in range(columns):
        result[column] = (
            row[column]
            + since * (row[columns + column] - row[column])
            - held * low_pass.output[column]
        )


def fill_filtered_means(
    const double[::1] edges,
    const double[:, ::1] integrals,
    const double[::1] starts,
    const double[::1] ends,
    double time_constant,
    double[:, ::1] means,
    double[:, ::1] scratch,
):
    """`Curves.means`. `scratch` is two rows of zeros."""
    cdef Py_ssize_t row, column, cells = edges.shape[0] - 1, columns = integrals.shape[1]
    require(starts.shape[0] == ends.shape[0] == means.shape[0], "the rows differ")
    require(integrals.shape[0] == cells + 1 > 1 and scratch.shape[0] == 2, "wrong shape")
    require(means.shape[1] == scratch.shape[1] == columns, "the columns differ")
    if not columns:
        return
    cdef LowPass low_pass = LowPass(
        &edges[0], &integrals[0, 0], cells, columns, time_constant, 0, &scratch[0, 0], -1, 0
    )
    cdef double *at_end = &scratch[1, 0]
    cdef double per_length
    cdef Py_ssize_t begun = 0
    for row in range(starts.shape[0]):
        # The filter runs forward once, so the starts before this end wait in `means`.
        while begun <= row or (begun < starts.shape[0] and starts[begun] < ends[row] - 1e-9):
            if row and fabs(starts[begun] - ends[row - 1]) < 1e-9:  # as a counter's intervals do
                for column in range(columns):
                    means[begun, column] = at_end[column]
            else:
                filtered_integral(&low_pass, starts[begun], &means[begun, 0])
            begun += 1
        filtered_integral(&low_pass, ends[row], at_end)
        per_length = 1 / (ends[row] - starts[row])
        for column in range(columns):
            means[row, column] = (at_end[column] - means[row, column]) * per_length


def fill_inverse_band(const double[:, :] cholesky, double[:, :] inverse):
    """The band of a banded matrix's inverse, by Takahashi's recurrence. LAPACK has no such call.

    Both are stored as scipy stores a lower band: `[k, i]` is the entry in row i + k and column i.
    """
    cdef Py_ssize_t size = cholesky.shape[1], column, band, lag, other
    cdef double total
    require(inverse.shape[0] == cholesky.shape[0] and inverse.shape[1] == size, "wrong shape")
    for column in range(size - 1, -1, -1):
        band = min(cholesky.shape[0], size - column)
        for lag in range(band - 1, -1, -1):
            total = 0 if lag else 1 / cholesky[0, column]
            for other in range(1, band):
                total -= cholesky[other, column] * inverse[
                    max(lag, other) - min(lag, other), column + min(lag, other)
                ]
            inverse[lag, column] = total / cholesky[0, column]


def whiten_steps(const double[:, :] cholesky, const double[:, ::1] rows, double[:, ::1] result):
    """Solves for the differences between rows. LAPACK takes a pass for each column."""
    cdef Py_ssize_t row, lag, column
    cdef double factor
    require(cholesky.shape[1] == rows.shape[0] == result.shape[0], "the rows differ")
    require(rows.shape[1] == result.shape[1], "the columns differ")
    for row in range(rows.shape[0]):
        for column in range(rows.shape[1]):
            result[row, column] = rows[row, column] - (rows[row - 1, column] if row else 0)
        for lag in range(1, min(cholesky.shape[0], row + 1)):
            factor = cholesky[lag, row - lag]
            for column in range(rows.shape[1]):
                result[row, column] -= factor * result[row - lag, column]
        factor = 1 / cholesky[0, row]
        for column in range(rows.shape[1]):
            result[row, column] *= factor
