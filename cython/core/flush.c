#include "flush.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "calibration.h"
#include "deflate.h"
#include "descriptors.h"
#include "files.h"
#include "notes.h"
#include "open_calls.h"
#include "processes.h"
#include "resources.h"
#include "room.h"
#include "shuffle.h"
#include "slots.h"
#include "tables/clock.h"

static const int64_t HEARTBEAT_NS = 100 * XPHI_MS, LONGEST_PACKING_NS = 20 * XPHI_MS;
static const int64_t FIRST_CALIBRATION_GAP_NS = 200000, LONGEST_CALIBRATION_GAP_NS = 1000 * XPHI_MS;

typedef struct {
    uint32_t table, size;
} chunk_header;

struct xphi_flusher {
    xphi_journal *journal;
    pthread_t thread;
    atomic_int is_stopping;
    int64_t reserve_bytes; /* the chunks may be on another file system than the rings */
    xphi_table *calibration;
    xphi_clock_point *points;
    size_t point_count, point_capacity;
    char *buffer; /* kept, since fresh pages cost more than the packing */
    size_t buffer_bytes;
};

static int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }

/* After this, every stamp taken so far converts to its final value. */
static void calibrate(xphi_flusher *self) {
    if (!self->journal->ticks_are_cycles) return;
    xphi_clock_point point = xphi_read_clock_point();
    if (self->point_count) {
        xphi_clock_point last = self->points[self->point_count - 1];
        if (point.ticks <= last.ticks || point.monotonic_ns <= last.monotonic_ns) return;
    }
    if (self->point_count == self->point_capacity) {
        size_t capacity = 2 * self->point_capacity + 64;
        xphi_clock_point *points = realloc(self->points, capacity * sizeof *points);
        if (!points) return;
        self->points = points;
        self->point_capacity = capacity;
    }
    self->points[self->point_count++] = point;
    xphi_append(self->calibration, &point);
}

/* Returns the oldest rows as a header and a chunk in the form that HDF5 stores, or NULL. */
static chunk_header *make_chunk(xphi_flusher *self, xphi_table *table) {
    const xphi_ring *ring = table->ring;
    size_t size = ring->chunk_rows * table->row_bytes;
    size_t needed_bytes = size + sizeof(chunk_header) + xphi_deflate_bound(size);
    if (self->buffer_bytes < needed_bytes) {
        free(self->buffer);
        self->buffer_bytes = (self->buffer = malloc(needed_bytes)) ? needed_bytes : 0;
    }
    char *planes = self->buffer, *rows = planes ? planes + size : NULL;
    if (!rows || xphi_ring_copy_unpacked(table, rows, ring->chunk_rows)) return NULL;
    for (uint32_t index = 0; self->journal->ticks_are_cycles && index < ring->tick_count; index++)
        xphi_ticks_to_ns(self->points, self->point_count, rows + ring->tick_offsets[index],
                         ring->chunk_rows, table->row_bytes);
    xphi_shuffle(rows, ring->chunk_rows, table->row_bytes, planes);
    chunk_header *chunk = (chunk_header *)rows;
    chunk->table = ring->number;
    chunk->size =
        (uint32_t)xphi_deflate((unsigned char *)planes, size, (unsigned char *)(chunk + 1));
    return chunk;
}

/* Returns whether it has packed a chunk. Rows from the spill free more room than they take. */
static int pack_chunk(xphi_flusher *self, xphi_table *table, int fd) {
    xphi_header *header = self->journal->header;
    xphi_ring *ring = table->ring;
    chunk_header *chunk = make_chunk(self, table);
    if (!chunk) return 0;
    size_t size = sizeof *chunk + chunk->size;
    int frees_room = xphi_spilled_rows(ring) >= ring->chunk_rows;
    int error = frees_room ? 0 : xphi_check_room(table, fd, size, self->reserve_bytes);
    if (!error) error = xphi_write_at(fd, chunk, size, header->chunk_bytes);
    if (error) {
        if (ftruncate(xphi_fd(fd), header->chunk_bytes) == 0 && error != EBADF)
            ring->packs_again_ns = xphi_monotonic_ns() + HEARTBEAT_NS;
        return 0;
    }
    header->chunk_bytes += (int64_t)size;
    ring->chunk_bytes += (int64_t)size;
    xphi_ring_mark_packed(table, ring->chunk_rows);
    return 1;
}

/* Packs the chunks that are whole now, until the deadline. Returns whether it packed any. */
static int pack(xphi_flusher *self, xphi_table *table, int64_t deadline_ns) {
    xphi_ring *ring = table->ring;
    uint64_t count = (ring->head - ring->packed) / ring->chunk_rows, packed = 0;
    if (!count || xphi_monotonic_ns() < ring->packs_again_ns) return 0;
    calibrate(self);
    int fd = xphi_open_file(self->journal, XPHI_JOURNAL_FOLDER, "chunks", O_WRONLY);
    while (packed < count && pack_chunk(self, table, fd)) {
        packed++;
        if (xphi_monotonic_ns() > deadline_ns) break;
    }
    xphi_fd_close(fd);
    return packed > 0;
}

/* Returns whether more may be waiting. */
static int tend_rings(xphi_flusher *self, int64_t deadline_ns) {
    xphi_journal *journal = self->journal;
    int has_packed = 0;
    for (xphi_ring *ring = xphi_next_ring(journal, NULL); ring;
         ring = xphi_next_ring(journal, ring)) {
        xphi_table *table = xphi_table_of_ring(journal, ring);
        if (!table) continue;
        if (!self->is_stopping) xphi_ring_fault_ahead(table);
        has_packed |= pack(self, table, deadline_ns);
        xphi_ring_spill(table, table->capacity * 3 / 4);
    }
    return has_packed;
}

void xphi_flush_notes(xphi_journal *journal) { xphi_ring_spill(journal->notes, 1); }

/* The gap between calibrations doubles, so a killed run never extrapolates far past the last. */
static void *flush(void *argument) {
    xphi_flusher *self = argument;
    xphi_journal *journal = self->journal;
    xphi_header *header = journal->header;
    for (int64_t gap_ns = FIRST_CALIBRATION_GAP_NS, next_point_ns = 0;;) {
        header->flush_bell = 0;
        if (self->is_stopping) return NULL;
        int64_t now_ns = header->heartbeat_ns = xphi_monotonic_ns();
        if (now_ns >= next_point_ns) {
            calibrate(self);
            gap_ns = earlier(2 * gap_ns, LONGEST_CALIBRATION_GAP_NS);
            next_point_ns = now_ns + gap_ns;
        }
        int64_t watch_gap_ns = xphi_watch_processes(journal, 0);
        watch_gap_ns = earlier(watch_gap_ns, xphi_watch_resources(journal));
        xphi_write_open_calls(journal);
        xphi_tell_problems(journal);
        xphi_flush_notes(journal);
        if (journal == xphi_current) xphi_flush_slots(journal);
        if (tend_rings(self, now_ns + LONGEST_PACKING_NS)) continue;
        int64_t due_ns = now_ns + earlier(watch_gap_ns, HEARTBEAT_NS);
        xphi_await_bell(&header->flush_bell, earlier(due_ns, next_point_ns));
    }
}

static void discard(xphi_flusher *self) {
    free(self->points);
    free(self->buffer);
    free(self);
}

xphi_flusher *xphi_flush_start(xphi_journal *journal) {
    xphi_flusher *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    self->journal = journal;
    self->reserve_bytes = xphi_reserve_bytes(xphi_folder_path(journal, XPHI_JOURNAL_FOLDER));
    self->calibration = xphi_table_named(journal, TABLE_CLOCK_CALIBRATION);

    /* Two points exist before the first stamp does, so every stamp converts. */
    calibrate(self);
    xphi_sleep_ns(FIRST_CALIBRATION_GAP_NS);
    calibrate(self);

    int error = journal->ticks_are_cycles && (!self->calibration || self->point_count < 2)
                    ? ENOSPC
                    : xphi_start_side_thread(&self->thread, "pyxphi-flush", flush, self);
    if (!error) return self;
    discard(self);
    errno = error;
    return NULL;
}

void xphi_flush_stop(xphi_flusher *self, const char *last_note) {
    xphi_journal *journal = self->journal;
    self->is_stopping = 1;
    xphi_ring_bell(&journal->header->flush_bell);
    pthread_join(self->thread, NULL);
    xphi_watch_processes(journal, 1);
    xphi_write_open_calls(journal);
    if (journal == xphi_current) xphi_flush_slots(journal);
    tend_rings(self, INT64_MAX);
    calibrate(self);
    xphi_tell_problems(journal);
    if (last_note) xphi_note(journal, "%s", last_note);
    xphi_journal_close(journal);
    xphi_flush_notes(journal);
    discard(self);
}
