"""CoMD's host kernels. Every call checks its arrays and then lets go of the GIL.

Arrays are read by the buffer protocol, since typed memoryviews would make this module's C several
times as long. A numpy array's data stay in place for as long as the array is referred to.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
)
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset, strcmp

cdef extern from "team.h" nogil:
    bint COMD_HAS_OPENMP
    ctypedef struct comd_team:
        int threads
        int64_t *useful_ns
        int64_t *elapsed_ns

cdef extern from "motion.h" nogil:
    void comd_kick(const comd_team *, int32_t, int, double *, const double *, double)
    double comd_drift(
        const comd_team *, int32_t, int, double *, const double *, const float *, double
    )
    void comd_pack_positions(
        const double *, int, const int32_t *, int32_t, const double *, double *, int
    )
    void comd_pack_slopes(const double *, const int32_t *, int32_t, double *)

cdef extern from "cells.h" nogil:
    ctypedef struct comd_grid:
        double origin[3]
        double per_length[3]
        int32_t shape[3]
        double reach
    ctypedef struct comd_cells:
        comd_grid grid
        const int32_t *starts
        const int32_t *order
    void comd_sort_into_cells(const comd_grid *, const double *, int, int32_t, int32_t *, int32_t *)

cdef extern from "host_force.h" nogil:
    ctypedef struct comd_table:
        const double *rows
        double per_step
        int32_t last
    ctypedef struct comd_potential:
        double cutoff
        comd_table pair, embedding
        double sigma6, four_epsilon, energy_at_cutoff
    ctypedef struct comd_totals:
        int64_t listed, near
        double energy_ev
        int beyond_table
    ctypedef struct comd_host
    const char *comd_path_name(int)
    comd_host *comd_host_new(const comd_team *, const comd_potential *, int)
    void comd_host_free(comd_host *)
    int comd_host_list(comd_host *, const double *, int32_t, int32_t, const comd_cells *)
    void comd_host_pair_pass(comd_host *, const double *, double *, double *, int)
    void comd_host_embedding_pass(comd_host *, const double *, double *, const double *)
    comd_totals comd_host_totals(const comd_host *)

HAS_OPENMP = COMD_HAS_OPENMP


def vector_paths():
    names = []
    while comd_path_name(len(names)) != NULL:
        names.append(comd_path_name(len(names)).decode())
    return names


cdef enum Access:
    READ
    WRITE


cdef void *data_of(
    array, const char *type_code, Py_ssize_t rows, Py_ssize_t columns, Access access
) except NULL:
    """The data of a contiguous array of at least `rows` rows. A flat array has one column."""
    cdef Py_buffer view
    cdef int flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (PyBUF_WRITABLE if access == WRITE else 0)
    PyObject_GetBuffer(array, &view, flags)
    cdef void *data = view.buf
    cdef bint fits = (
        strcmp(view.format, type_code) == 0
        and view.ndim == (1 if columns == 1 else 2)
        and view.shape[0] >= rows
        and (columns == 1 or view.shape[1] == columns)
    )
    PyBuffer_Release(&view)
    if not fits:
        raise ValueError(
            f"{rows} rows of {columns} of type {type_code.decode()!r} are needed, not the shape "
            f"{array.shape} of type {array.dtype.char!r}"
        )
    return data


cdef double *doubles(array, Py_ssize_t rows, Py_ssize_t columns, Access access) except NULL:
    return <double *>data_of(array, "d", rows, columns, access)


cdef int32_t *indices(array, Py_ssize_t count, Access access) except NULL:
    return <int32_t *>data_of(array, "i", count, 1, access)


cdef int record_columns(records) except -1:
    """The doubles that each record of an array of positions or forces must have."""
    return 3 if records.shape[1] == 3 else 4


cdef class Team:
    cdef comd_team team
    cdef int64_t elapsed_ns
    cdef object report

    def __cinit__(self, int threads, report):
        if threads < 1:
            raise ValueError(f"a team cannot have {threads} threads")
        cdef int64_t *useful_ns = <int64_t *>calloc(threads, sizeof(int64_t))
        if useful_ns == NULL:
            raise MemoryError
        self.team = comd_team(threads, useful_ns, &self.elapsed_ns)
        self.report = report

    def __dealloc__(self):
        free(self.team.useful_ns)

    def __enter__(self):
        self.elapsed_ns = 0
        memset(self.team.useful_ns, 0, self.team.threads * sizeof(int64_t))
        return self

    def __exit__(self, error_type, error, traceback):
        cdef int thread
        if self.team.threads > 1:
            useful_s = [1e-9 * self.team.useful_ns[thread] for thread in range(self.team.threads)]
            self.report(useful_s, 1e-9 * self.elapsed_ns)

    def kick(self, momenta, forces, double dt_fs):
        cdef int32_t count = len(momenta)
        cdef int columns = record_columns(forces)
        cdef double *momentum_data = doubles(momenta, count, 3, WRITE)
        cdef double *force_data = doubles(forces, count, columns, READ)
        with nogil:
            comd_kick(&self.team, count, columns, momentum_data, force_data, dt_fs)

    def drift(self, positions, momenta, anchors, double dt_per_mass):
        cdef int32_t count = len(momenta)
        cdef int columns = record_columns(positions)
        cdef double *position_data = doubles(positions, count, columns, WRITE)
        cdef double *momentum_data = doubles(momenta, count, 3, READ)
        cdef float *anchor_data = <float *>data_of(anchors, "f", count, 3, READ)
        with nogil:
            farthest2 = comd_drift(
                &self.team, count, columns, position_data, momentum_data, anchor_data, dt_per_mass
            )
        return farthest2


cdef class Packer:
    cdef object borrowed
    cdef const double *source
    cdef const int32_t *chosen
    cdef double *packed
    cdef int32_t count
    cdef int columns, packed_columns
    cdef double shift[3]

    def __cinit__(self, source, chosen, packed, shift):
        self.borrowed = source, chosen, packed
        self.count = len(chosen)
        self.columns = 1 if source.ndim == 1 else record_columns(source)
        self.packed_columns = 1 if self.columns == 1 else record_columns(packed)
        self.chosen = indices(chosen, self.count, READ)
        cdef int32_t rows = self.chosen[self.count - 1] + 1 if self.count else 0
        self.source = doubles(source, rows, self.columns, READ)
        self.packed = doubles(packed, self.count, self.packed_columns, WRITE)
        cdef int axis
        for axis in range(3):
            self.shift[axis] = shift[axis]

    def pack(self):
        with nogil:
            if self.columns == 1:
                comd_pack_slopes(self.source, self.chosen, self.count, self.packed)
            else:
                comd_pack_positions(
                    self.source, self.columns, self.chosen, self.count, self.shift, self.packed,
                    self.packed_columns,
                )


cdef comd_grid native_grid(grid) except *:
    cdef comd_grid native
    cdef int axis
    for axis in range(3):
        native.origin[axis] = grid.origin[axis]
        native.per_length[axis] = grid.per_length[axis]
        native.shape[axis] = grid.shape[axis]
    native.reach = grid.reach
    return native


def sort_into_cells(positions, cells):
    cdef comd_grid grid = native_grid(cells.grid)
    cdef int32_t count = len(positions)
    cdef int columns = record_columns(positions)
    cdef double *position_data = doubles(positions, count, columns, READ)
    cdef int32_t *starts = indices(cells.starts, cells.grid.cell_count + 1, WRITE)
    cdef int32_t *order = indices(cells.order, count, WRITE)
    with nogil:
        comd_sort_into_cells(&grid, position_data, columns, count, starts, order)


cdef comd_table native_table(table, int columns) except *:
    if table is None:
        return comd_table(NULL, 0, 0)
    return comd_table(doubles(table.rows, 1, columns, READ), table.per_step, len(table.rows) - 1)


@cython.no_gc_clear  # freeing the lists reads the team
cdef class HostForce:
    cdef comd_host *host
    cdef object borrowed
    cdef int32_t owned, total

    def __cinit__(self, Team team not None, potential, path):
        cdef comd_potential native
        native.cutoff = potential.cutoff
        native.pair = native_table(potential.pair, 8)
        native.embedding = native_table(potential.embedding, 4)
        native.sigma6 = potential.lennard_jones.sigma6
        native.four_epsilon = potential.lennard_jones.four_epsilon
        native.energy_at_cutoff = potential.lennard_jones.energy_at_cutoff
        self.borrowed = team, potential
        self.host = comd_host_new(&team.team, &native, vector_paths().index(path))
        if self.host == NULL:
            raise MemoryError

    def __dealloc__(self):
        comd_host_free(self.host)

    def list_neighbours(self, positions, int32_t owned, cells):
        cdef int32_t total = len(cells.order)
        cdef double *position_data = doubles(positions, max(owned, total), 4, READ)
        cdef comd_cells native
        native.grid = native_grid(cells.grid)
        native.starts = indices(cells.starts, cells.grid.cell_count + 1, READ)
        native.order = indices(cells.order, total, READ)
        self.owned, self.total = owned, total
        with nogil:
            status = comd_host_list(self.host, position_data, owned, total, &native)
        if status != 0:
            raise MemoryError("the neighbour lists do not fit")

    def pair_pass(self, positions, forces, slopes, bint with_energy):
        cdef double *position_data = doubles(positions, self.total, 4, READ)
        cdef double *force_data = doubles(forces, self.owned, 4, WRITE)
        cdef double *slope_data = doubles(slopes, self.total, 1, WRITE)
        with nogil:
            comd_host_pair_pass(self.host, position_data, force_data, slope_data, with_energy)
        return comd_host_totals(self.host).near

    def embedding_pass(self, positions, forces, slopes):
        cdef double *position_data = doubles(positions, self.total, 4, READ)
        cdef double *force_data = doubles(forces, self.owned, 4, WRITE)
        cdef double *slope_data = doubles(slopes, self.total, 1, READ)
        with nogil:
            comd_host_embedding_pass(self.host, position_data, force_data, slope_data)

    def totals(self):
        return comd_host_totals(self.host)
