# Loads a CPU at given times without the GIL, so that hundreds of threads can start together.

from posix.time cimport timespec


cdef extern from "<poll.h>" nogil:
    enum: POLLIN
    struct pollfd:
        int fd
        short events
    int ppoll(pollfd *files, unsigned long count, const timespec *timeout, const void *signals)

cdef extern from "core/clock.h" nogil:
    int64_t xphi_monotonic_ns()

# The triad makes whole passes. Over a slice this small, one takes about 0.1 ms.
cdef size_t SLICE_BLOCKS = 4
cdef size_t SLICE_BYTES = 3 * SLICE_BLOCKS * XPHI_BLOCK_BYTES + 2 * XPHI_GAP_BYTES
cdef int64_t STOP_CHECK_NS = 20_000_000


def work_during(const int64_t[:, ::1] spans, unsigned char[::1] memory, int stop_fd):
    cdef size_t slices = memory.shape[0] // SLICE_BYTES
    cdef size_t turn = xphi_monotonic_ns()  # Each call begins elsewhere, and so misses the cache.
    cdef int64_t deadline_ns
    cdef Py_ssize_t row
    if spans.shape[1] != 3 or not slices:
        raise ValueError(f"a span has three columns, and the triad needs {SLICE_BYTES} bytes")
    with nogil:
        for row in range(spans.shape[0]):
            while xphi_monotonic_ns() < spans[row, 1]:
                if not sleep_until(spans[row, 0], stop_fd):
                    with gil:
                        return
                deadline_ns = min(spans[row, 1], xphi_monotonic_ns() + STOP_CHECK_NS)
                while xphi_monotonic_ns() < deadline_ns:
                    if spans[row, 2]:
                        turn += 1
                        xphi_triad(&memory[turn % slices * SLICE_BYTES], SLICE_BLOCKS, False, 0)
                    else:
                        xphi_multiply_add(deadline_ns)


cdef bint sleep_until(int64_t time_ns, int stop_fd) noexcept nogil:
    """Returns false as soon as `stop_fd` is readable."""
    cdef pollfd stop
    cdef timespec timeout
    cdef int64_t left_ns
    stop.fd, stop.events = stop_fd, POLLIN
    while True:
        # The kernel may lengthen a poll by 0.5 %, so each one stops short of the goal.
        left_ns = max(time_ns - xphi_monotonic_ns(), 0)
        left_ns -= left_ns // 100
        timeout.tv_sec, timeout.tv_nsec = left_ns // 1_000_000_000, left_ns % 1_000_000_000
        if ppoll(&stop, 1, &timeout, NULL) > 0:
            return False
        if xphi_monotonic_ns() >= time_ns:
            return True
