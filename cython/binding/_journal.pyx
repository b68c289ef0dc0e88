# cython: boundscheck=False, wraparound=False
"""libxphi's journal. pyxphi/log/_journal.pyi describes it."""

import os

from libc.errno cimport errno
from libc.stdint cimport int64_t, uint32_t
from posix.mman cimport MADV_DONTFORK, MAP_FAILED, MAP_SHARED, PROT_NONE, madvise, mmap, munmap

from core.core cimport (
    xphi_active, xphi_append_rows, xphi_journal, xphi_table,
)


cdef extern from "core/ring.h" nogil:
    enum: XPHI_MOST_TICK_COLUMNS, XPHI_NO_ROOM

    ctypedef struct xphi_journal_settings:
        const char *folder
        const char *ring_folder
        int ticks_are_cycles, rank
        uint32_t most_paths
        int64_t limit_bytes

    ctypedef struct xphi_schema:
        const char *name
        const char *columns
        const char *schema_json
        uint32_t row_bytes, tick_count
        uint32_t tick_offsets[XPHI_MOST_TICK_COLUMNS]

    xphi_journal *xphi_journal_create(const xphi_journal_settings *)
    void xphi_journal_enter(xphi_journal *)
    void xphi_journal_unmap(xphi_journal *)
    xphi_table *xphi_table_create(xphi_journal *, const xphi_schema *, size_t ring_bytes)
    int64_t *xphi_number "(int64_t *)xphi_number"(xphi_journal *, const char *name)
    int64_t __atomic_fetch_add(int64_t *number, int64_t amount, int order)
    enum: __ATOMIC_SEQ_CST

cdef extern from "core/notes.h" nogil:
    bint xphi_note(xphi_journal *, const char *format, ...)
    bint xphi_was_reported(const xphi_journal *, int problem)
    uint32_t xphi_notes_offset(const xphi_journal *)

cdef extern from "core/files.h" nogil:
    enum: XPHI_JOURNAL_FOLDER
    const char *xphi_folder_path(const xphi_journal *, int folder)

cdef extern from "core/flush.h" nogil:
    ctypedef struct xphi_flusher
    xphi_flusher *xphi_flush_start(xphi_journal *)
    void xphi_flush_notes(xphi_journal *)
    void xphi_flush_stop(xphi_flusher *, const char *last_note)

cdef extern from "core/processes.h" nogil:
    int64_t xphi_guests_cpu_ns(xphi_journal *)

cdef extern from "core/resources.h" nogil:
    void xphi_resources_begin(xphi_journal *, bint host_is_program)
    void xphi_resources_end(xphi_journal *)

cdef extern from "core/calibration.h" nogil:
    ctypedef struct xphi_clock_point:
        pass
    void xphi_ticks_to_ns(const xphi_clock_point *, size_t, char *, size_t, size_t)

cdef extern from "core/deflate.h" nogil:
    size_t xphi_deflate_bound(size_t size)
    size_t xphi_deflate(const unsigned char *plain, size_t size, unsigned char *out)


cdef object os_error():
    return OSError(errno, os.strerror(errno))


cdef class Ring:
    cdef xphi_table *table

    @property
    def rows(self):
        return self.table.ring.head if self.table else 0

    @property
    def packed_rows(self):
        return self.table.ring.packed if self.table else 0

    @property
    def chunk_rows(self):
        return self.table.ring.chunk_rows if self.table else 0

    def append(self, const unsigned char[::1] rows):
        cdef size_t size = rows.shape[0]
        if self.table == NULL or not size:
            return
        if size % self.table.row_bytes:
            raise ValueError(f"{size} bytes are not whole rows of {self.table.row_bytes}")
        xphi_append_rows(self.table, &rows[0], size // self.table.row_bytes)


cdef class SharedFile:
    cdef xphi_journal *journal
    cdef xphi_flusher *flusher
    cdef void *lock_holder

    @property
    def ticks_are_cycles(self):
        return self.journal.ticks_are_cycles

    @property
    def folder(self):
        cdef const char *path = xphi_folder_path(self.journal, XPHI_JOURNAL_FOLDER)
        return None if path == NULL else os.fsdecode(path)

    @property
    def rank(self):
        return self.journal.header.rank

    @property
    def is_open(self):
        return self.journal.header.is_open != 0

    @property
    def ran_out_of_room(self):
        return xphi_was_reported(self.journal, XPHI_NO_ROOM)

    @property
    def notes_place(self):
        return xphi_notes_offset(self.journal), self.journal.notes.capacity

    def open_ring(
        self, str name, str columns, str schema_json, row_bytes, tick_offsets, ring_bytes
    ):
        cdef xphi_schema schema
        if len(tick_offsets) > XPHI_MOST_TICK_COLUMNS:
            raise ValueError(f"a table has at most {XPHI_MOST_TICK_COLUMNS} columns of ticks")
        texts = name.encode(), columns.encode(), schema_json.encode()
        schema.name, schema.columns, schema.schema_json = texts
        schema.row_bytes, schema.tick_count = row_bytes, len(tick_offsets)
        for index, offset in enumerate(tick_offsets):
            schema.tick_offsets[index] = offset
        cdef Ring ring = Ring.__new__(Ring)
        ring.table = xphi_table_create(self.journal, &schema, ring_bytes)
        return ring

    def note(self, bytes line):
        xphi_note(self.journal, "%s", <const char *>line)

    def flush_notes(self):
        with nogil:
            xphi_flush_notes(self.journal)

    def add_to_number(self, str name, int64_t amount):
        number = xphi_number(self.journal, name.encode())
        return __atomic_fetch_add(number, amount, __ATOMIC_SEQ_CST)

    def guests_cpu_ns(self):
        return xphi_guests_cpu_ns(self.journal)

    def begin_resources(self, bint host_is_program):
        xphi_resources_begin(self.journal, host_is_program)

    def end_resources(self):
        xphi_resources_end(self.journal)

    def hold(self, int fd):
        cdef void *holder = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0)
        if holder != MAP_FAILED:
            madvise(holder, 1, MADV_DONTFORK)
            self.lock_holder = holder

    def start_flushing(self):
        self.flusher = xphi_flush_start(self.journal)
        if self.flusher == NULL:
            raise os_error()

    def enter(self):
        xphi_journal_enter(self.journal)

    def close(self, bytes last_note):
        cdef xphi_flusher *flusher = self.flusher
        cdef const char *note = NULL
        if last_note is not None:
            note = last_note
        self.flusher = NULL
        if flusher != NULL:
            with nogil:
                xphi_flush_stop(flusher, note)

    def unmap(self):
        xphi_journal_unmap(self.journal)
        if self.lock_holder != NULL:
            munmap(self.lock_holder, 1)
        self.lock_holder = NULL


cdef SharedFile wrap(xphi_journal *journal):
    cdef SharedFile file = SharedFile.__new__(SharedFile)
    file.journal = journal
    return file


def create(folder, ring_folder, *, ticks_are_cycles, rank, most_paths, limit_bytes):
    cdef bytes own = os.fsencode(folder or ""), rings = os.fsencode(ring_folder or "")
    cdef xphi_journal_settings settings = xphi_journal_settings(
        NULL, NULL, ticks_are_cycles, rank, most_paths, limit_bytes
    )
    if own:
        settings.folder = own
    if rings:
        settings.ring_folder = rings
    cdef xphi_journal *journal = xphi_journal_create(&settings)
    if journal == NULL:
        raise os_error()
    return wrap(journal)


def inherited():
    cdef xphi_journal *journal = xphi_active()
    return wrap(journal) if journal != NULL and not journal.is_host else None


def ticks_to_ns(
    const unsigned char[::1] points, unsigned char[::1] rows, size_t row_bytes, size_t offset
):
    cdef size_t point_count = points.shape[0] // sizeof(xphi_clock_point)
    if point_count < 2:
        raise ValueError("the cycle counter's calibration is missing")
    if rows.shape[0]:
        xphi_ticks_to_ns(
            <const xphi_clock_point *>&points[0], point_count,
            <char *>&rows[offset], rows.shape[0] // row_bytes, row_bytes,
        )


def deflate(bytes plain):
    cdef bytearray out = bytearray(xphi_deflate_bound(len(plain)))
    cdef size_t size = xphi_deflate(<const unsigned char *>plain, len(plain), <unsigned char *>out)
    return bytes(out[:size])
