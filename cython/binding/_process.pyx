"""libxphi's descriptors, side threads and messages. pyxphi/_process.pyi describes them."""

import os

from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.errno cimport errno
from libc.stdint cimport int64_t, uint32_t, uint64_t
from posix.unistd cimport read, write

from core.core cimport xphi_monotonic_ns


cdef extern from "core/descriptors.h" nogil:
    int xphi_fd_adopt(int fd)
    int xphi_fd(int fd)
    void xphi_fd_close(int fd)
    void xphi_say(const char *message)
    void xphi_pin_standard_error(bint is_pinned)

cdef extern from "core/guest.h" nogil:
    void xphi_guest_leaves()

cdef extern from "core/threads.h" nogil:
    ctypedef unsigned long pthread_t
    ctypedef uint32_t xphi_bell
    int pthread_detach(pthread_t)
    int xphi_start_side_thread(pthread_t *, const char *, void *(*)(void *) noexcept nogil, void *)
    void xphi_ring_bell(xphi_bell *)
    void xphi_await_bell(xphi_bell *, int64_t deadline_ns)

cdef extern from "<poll.h>" nogil:
    enum: POLLIN
    struct pollfd:
        int fd
        short events, revents
    int poll(pollfd *files, unsigned long count, int timeout_ms)

cdef extern from "<sys/eventfd.h>" nogil:
    enum: EFD_CLOEXEC, EFD_NONBLOCK
    int eventfd(unsigned count, int flags)

# A wait lasts at most this long, since the program may close the descriptor that would end it.
cdef enum:
    LONGEST_POLL_MS = 500
    MOST_WATCHED = 256


def adopt(int fd):
    if (fd := xphi_fd_adopt(fd)) < 0:
        raise OSError(errno, os.strerror(errno))
    return fd


def checked(int fd):
    return xphi_fd(fd)


def close(int fd):
    xphi_fd_close(fd)


def say(bytes message):
    xphi_say(message)


def pin_standard_error(bint is_pinned):
    xphi_pin_standard_error(is_pinned)


def guest_leaves():
    with nogil:
        xphi_guest_leaves()


cdef struct Waiting:
    void *owner
    int wake_fd, count
    int64_t deadline_ns
    xphi_bell was_woken, has_ended
    pollfd files[MOST_WATCHED + 1]


cdef void wait(Waiting *waiting) noexcept nogil:
    cdef uint64_t wakes
    cdef int64_t rest_ms
    while not waiting.was_woken:
        if (rest_ms := (waiting.deadline_ns - xphi_monotonic_ns() + 999_999) // 1_000_000) <= 0:
            break
        waiting.files[waiting.count] = pollfd(xphi_fd(waiting.wake_fd), POLLIN, 0)
        if poll(waiting.files, waiting.count + 1, min(rest_ms, LONGEST_POLL_MS)) > 0:
            break
    read(xphi_fd(waiting.wake_fd), &wakes, sizeof(wakes))
    waiting.was_woken = 0


cdef bint take_turn(Waiting *waiting) noexcept with gil:
    cdef SideThread thread = <SideThread>waiting.owner
    wish = None
    try:
        if (wish := thread.turn()) is not None:
            descriptors, wait_s = wish
            waiting.count = min(len(descriptors), MOST_WATCHED)
            for i in range(waiting.count):
                waiting.files[i] = pollfd(descriptors[i], POLLIN, 0)
            wait_ns = int(1e9 * (1e9 if wait_s is None else wait_s))
            waiting.deadline_ns = xphi_monotonic_ns() + wait_ns
    finally:
        if wish is None:
            xphi_ring_bell(&waiting.has_ended)
            Py_DECREF(thread)
    return wish is not None


cdef void *run(void *waiting) noexcept nogil:
    while take_turn(<Waiting *>waiting):
        wait(<Waiting *>waiting)
    return NULL


cdef class SideThread:
    cdef Waiting waiting
    cdef object turn

    def __cinit__(self, str name, turn):
        cdef pthread_t thread
        self.turn = turn
        self.waiting.owner = <void *>self
        self.waiting.wake_fd = xphi_fd_adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK))
        if error := xphi_start_side_thread(&thread, name.encode(), run, &self.waiting):
            raise OSError(error, os.strerror(error))
        pthread_detach(thread)
        Py_INCREF(self)  # the thread's reference

    def __dealloc__(self):
        xphi_fd_close(self.waiting.wake_fd)

    def wake(self):
        cdef uint64_t one = 1
        self.waiting.was_woken = 1
        write(xphi_fd(self.waiting.wake_fd), &one, sizeof(one))

    def join(self, double limit_s):
        with nogil:
            xphi_await_bell(&self.waiting.has_ended, xphi_monotonic_ns() + <int64_t>(limit_s * 1e9))
        return self.waiting.has_ended != 0
