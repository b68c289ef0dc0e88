# cython: boundscheck=False, cdivision=True
"""The loops that measure a roofline's ceilings, and load the CPUs for `pyxphi calibrate`."""

from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset


cdef extern from "kernels.h" nogil:
    enum: XPHI_BLOCK_BYTES, XPHI_GAP_BYTES
    const char *xphi_instruction_set()
    double xphi_multiply_add(int64_t deadline_ns)
    double xphi_triad(void *memory, size_t blocks_per_array, int in_place, int64_t deadline_ns)


include "timed_load.pxi"


def instruction_set():
    return xphi_instruction_set().decode()


def multiply_add(int64_t deadline_ns):
    cdef double flops
    with nogil:
        flops = xphi_multiply_add(deadline_ns)
    return flops


def touch(unsigned char[::1] memory):
    with nogil:
        memset(&memory[0], 0x3F, memory.shape[0])  # a double near 0.0005


def triad(unsigned char[::1] memory, bint in_place, int64_t deadline_ns):
    cdef size_t usable_bytes = max(memory.shape[0] - 2 * <Py_ssize_t>XPHI_GAP_BYTES, 0)
    cdef size_t blocks_per_array = usable_bytes // (3 * XPHI_BLOCK_BYTES)
    cdef double moved
    if not blocks_per_array or <uintptr_t>&memory[0] % 64:
        raise ValueError("the triad needs at least three blocks of aligned memory")
    with nogil:
        moved = xphi_triad(&memory[0], blocks_per_array, in_place, deadline_ns)
    return moved
