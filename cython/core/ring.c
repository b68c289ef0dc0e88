#include "ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "descriptors.h"
#include "files.h"
#include "notes.h"
#include "room.h"

enum { FEWEST_ROWS = 32, LARGEST_CHUNK_ROWS = 1 << 15, SHARE_OF_FREE_SPACE = 16 };
/* On a full disk, a failing write for every row would slow the program down. */
static const int64_t RETRY_GAP_NS = 100 * XPHI_MS;

_Static_assert(offsetof(xphi_ring, rows) - offsetof(xphi_ring, head) == 64,
               "the format fixes this");

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

static char *row_address(const xphi_table *table, uint64_t row) {
    return table->ring->rows + (row & (table->capacity - 1)) * table->row_bytes;
}

static uint64_t rows_before_wrap(const xphi_table *table, uint64_t row) {
    return table->capacity - (row & (table->capacity - 1));
}

/* Otherwise the next atomic instruction waits for the line. */
static void prefetch_for_writing(const void *address) {
#if defined(__x86_64__)
    __asm__("prefetchw (%0)" : : "r"(address)); /* the built-in only reads, in a portable build */
#else
    __builtin_prefetch(address, 1);
#endif
}

xphi_ring *xphi_ring_create(xphi_journal *journal, uint32_t row_bytes, size_t ring_bytes) {
    const char *folder = xphi_folder_path(journal, XPHI_RING_FOLDER);
    int64_t free_bytes = folder ? xphi_free_bytes(folder) : -1;
    if (free_bytes >= 0)
        ring_bytes = smaller(ring_bytes, (uint64_t)free_bytes / SHARE_OF_FREE_SPACE);
    size_t capacity = FEWEST_ROWS;
    while (2 * capacity * row_bytes <= ring_bytes) capacity *= 2;
    xphi_ring *ring = xphi_allocate(journal, sizeof *ring + capacity * row_bytes);
    if (!ring) return NULL;
    ring->capacity = (uint32_t)capacity;
    ring->row_bytes = row_bytes;
    return ring;
}

xphi_table *xphi_table_of_ring(xphi_journal *journal, xphi_ring *ring) {
    xphi_table *table = journal->tables;
    while (table && table->ring != ring) table = table->next;
    if (table || !ring || !(table = malloc(sizeof *table))) return table;
    *table = (xphi_table){journal, ring, ring->capacity, ring->row_bytes, journal->tables};
    while (!atomic_compare_exchange_weak(&journal->tables, &table->next, table)) continue;
    return table;
}

static void add_table(xphi_journal *journal, const xphi_schema *schema, size_t ring_bytes) {
    xphi_ring *ring = xphi_ring_create(journal, schema->row_bytes, ring_bytes);
    if (!ring) return;
    ring->block.is_ring = 1;
    ring->columns_key = xphi_hash(schema->columns, strlen(schema->columns));
    ring->number = journal->header->table_count++;
    ring->chunk_rows = (uint32_t)smaller(ring->capacity / 4, LARGEST_CHUNK_ROWS);
    ring->tick_count = schema->tick_count;
    memcpy(ring->tick_offsets, schema->tick_offsets, sizeof ring->tick_offsets);
    if (xphi_note(journal,
                  "[\"table\", %s, {\"number\": %u, \"offset\": %u, \"capacity\": %u, "
                  "\"chunk_rows\": %u}]",
                  schema->schema_json, ring->number, xphi_offset_of(journal, (void *)&ring->head),
                  ring->capacity, ring->chunk_rows))
        xphi_add_block(journal, &ring->block, schema->name);
}

xphi_table *xphi_table_create(xphi_journal *journal, const xphi_schema *schema, size_t ring_bytes) {
    if (!xphi_find_block(journal, schema->name) && xphi_journal_lock(journal)) {
        if (!xphi_find_block(journal, schema->name)) add_table(journal, schema, ring_bytes);
        xphi_release(&journal->header->lock);
    }
    return xphi_table_named(journal, schema->name, schema->columns);
}

xphi_table *xphi_table_named(xphi_journal *journal, const char *name, const char *columns) {
    xphi_ring *ring = journal ? (xphi_ring *)xphi_find_block(journal, name) : NULL;
    if (!ring || !ring->block.is_ring) return NULL;
    if (!columns || ring->columns_key == xphi_hash(columns, strlen(columns)))
        return xphi_table_of_ring(journal, ring);
    xphi_report(journal, XPHI_OTHER_COLUMNS,
                "the table %s is not recorded, since pyxphi's native code was built for other "
                "columns; install pyxphi again",
                name);
    return NULL;
}

xphi_ring *xphi_next_ring(const xphi_journal *journal, const xphi_ring *ring) {
    xphi_block *block = xphi_at(journal, ring ? ring->block.next : journal->header->blocks);
    while (block && !block->is_ring) block = xphi_at(journal, block->next);
    return (xphi_ring *)block;
}

static int open_spill(const xphi_table *table, int flags) {
    const xphi_journal *journal = table->journal;
    char name[32];
    if (table->ring == journal->notes->ring)
        return xphi_open_file(journal, XPHI_JOURNAL_FOLDER, "notes", flags & ~O_CREAT);
    snprintf(name, sizeof name, "spill-%u", table->ring->number);
    return xphi_open_file(journal, XPHI_RING_FOLDER, name, flags);
}

static off_t spill_offset(const xphi_table *table, uint64_t row) {
    return (off_t)((row - table->ring->spill_first) * table->row_bytes);
}

/* Returns 0 or an errno. The notes, which have no chunks, may use the program's reserve. */
static int write_spill(xphi_table *table, int fd) {
    xphi_ring *ring = table->ring;
    const xphi_header *header = table->journal->header;
    if (ring->packed == ring->tail) ring->spill_first = ring->tail;
    for (uint64_t head = ring->head, tail; (tail = ring->tail) < head && header->epoch;) {
        uint64_t count = smaller(smaller(head - tail, rows_before_wrap(table, tail)),
                                 table->capacity / 4);
        size_t size = count * table->row_bytes;
        int error = ring->chunk_rows ? xphi_check_room(table, fd, size, header->reserve_bytes) : 0;
        if (!error)
            error = xphi_write_at(fd, row_address(table, tail), size, spill_offset(table, tail));
        if (error) return error;
        ring->tail = tail + count;
    }
    return 0;
}

static int holds(const xphi_ring *ring, uint64_t rows) {
    uint64_t tail = ring->tail;
    return ring->head - tail >= rows;
}

void xphi_ring_fault_ahead(xphi_table *table) {
    enum { POPULATE_WRITE = 23 }; /* Older headers lack it, and Linux before 5.14 refuses it. */
    const uintptr_t page_bytes = (uintptr_t)sysconf(_SC_PAGESIZE);
    uint64_t head = table->ring->head, new_rows = head - table->earlier_head;
    table->earlier_head = head;
    uint64_t first = head > table->faulted_rows ? head : table->faulted_rows;
    uint64_t end_of_lap = first - first % table->capacity + table->capacity;
    uint64_t end = smaller(head + 3 * new_rows, end_of_lap);
    if (new_rows * table->row_bytes < page_bytes / 4 || end <= first) return;
    uintptr_t from = (uintptr_t)table->ring->rows + first % table->capacity * table->row_bytes;
    uintptr_t to = from + (end - first) * table->row_bytes;
    from -= from % page_bytes;
    madvise((void *)from, to - from, POPULATE_WRITE);
    table->faulted_rows = end;
}

void xphi_ring_spill(xphi_table *table, uint64_t least_rows) {
    xphi_ring *ring = table->ring;
    if (!holds(ring, least_rows) || xphi_monotonic_ns() < ring->spills_again_ns) return;
    if (!xphi_take(&ring->spill_lock)) return xphi_report_stall(table->journal);
    int programs_errno = errno, error = 0;
    if (holds(ring, least_rows)) {
        int fd = open_spill(table, O_WRONLY | O_CREAT);
        error = fd < 0 ? errno : write_spill(table, fd);
        xphi_fd_close(fd);
    }
    xphi_release(&ring->spill_lock);
    if (error) {
        ring->spills_again_ns = xphi_monotonic_ns() + RETRY_GAP_NS;
        xphi_report_no_room(table->journal, error);
    }
    errno = programs_errno;
}

/* Spilling is the flush thread's job. A producer does it only if that has not kept up. */
size_t xphi_ring_put(xphi_table *table, const void *rows, size_t count) {
    xphi_ring *ring = table->ring;
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    if (UNLIKELY(head + count - ring->tail > table->capacity)) {
        xphi_ring_spill(table, table->capacity - smaller(count, table->capacity) + 1);
        count = smaller(count, table->capacity - smaller(head - ring->tail, table->capacity));
    }
    size_t first_bytes = smaller(count, rows_before_wrap(table, head)) * table->row_bytes;
    memcpy(row_address(table, head), rows, first_bytes);
    if (UNLIKELY(first_bytes < count * table->row_bytes))
        memcpy(ring->rows, (const char *)rows + first_bytes,
               count * table->row_bytes - first_bytes);
    /* The next batch is likely as large, and the flush thread has taken its lines. */
    for (size_t ahead = 0; ahead < first_bytes; ahead += 64)
        prefetch_for_writing(row_address(table, head + count) + 256 + ahead);
    return count;
}

void xphi_ring_commit(xphi_table *table, size_t count) {
    uint64_t before = atomic_load_explicit(&table->ring->head, memory_order_relaxed);
    atomic_store_explicit(&table->ring->head, before + count, memory_order_release);
    int passed_a_quarter = (before ^ (before + count)) >= table->capacity / 4;
    if (UNLIKELY(passed_a_quarter) && holds(table->ring, table->capacity / 2))
        xphi_ring_bell(&table->journal->header->flush_bell);
}

int64_t xphi_append_rows(xphi_table *table, const void *rows, size_t count) {
    if (UNLIKELY(!table || !table->journal->header->is_open)) return -1;
    xphi_ring *ring = table->ring;
    int64_t first = -1;
    if (LIKELY(xphi_take(&ring->producer_lock))) {
        first = (int64_t)atomic_load_explicit(&ring->head, memory_order_relaxed);
        for (size_t stored; count && (stored = xphi_ring_put(table, rows, count));
             count -= stored) {
            xphi_ring_commit(table, stored);
            rows = (const char *)rows + stored * table->row_bytes;
        }
        xphi_release(&ring->producer_lock);
    } else {
        xphi_report_stall(table->journal);
    }
    if (LIKELY(!count)) return first;
    ring->dropped += count;
    return -1;
}

int xphi_ring_copy_unpacked(xphi_table *table, char *out, uint64_t count) {
    xphi_ring *ring = table->ring;
    if (!xphi_take(&ring->spill_lock)) return EAGAIN;
    uint64_t row = ring->packed, end = row + count, tail = ring->tail;
    int fd = row < tail ? open_spill(table, O_RDONLY) : -1, error = 0;
    while (row < end && !error) {
        uint64_t copied =
            smaller(end - row, row < tail ? tail - row : rows_before_wrap(table, row));
        size_t size = copied * table->row_bytes;
        if (row >= tail)
            memcpy(out, row_address(table, row), size);
        else if (pread(xphi_fd(fd), out, size, spill_offset(table, row)) != (ssize_t)size)
            error = EIO;
        out += size;
        row += copied;
    }
    xphi_fd_close(fd);
    xphi_release(&ring->spill_lock);
    return error;
}

/* Gives the spill's space back. Failing to do so loses nothing, so errors are passed over. */
static void release_spill(xphi_table *table, uint64_t first, uint64_t end) {
    int fd = open_spill(table, O_WRONLY);
    off_t from = spill_offset(table, first) & ~(off_t)0xffff;
    int failed = end >= table->ring->tail
                     ? ftruncate(xphi_fd(fd), 0)
                     : fallocate(xphi_fd(fd), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from,
                                 spill_offset(table, end) - from);
    (void)failed;
    xphi_fd_close(fd);
}

/* The rows are in a chunk already, so this cannot be left undone. */
void xphi_ring_mark_packed(xphi_table *table, uint64_t count) {
    xphi_ring *ring = table->ring;
    while (!xphi_take(&ring->spill_lock)) xphi_sleep_ns(RETRY_GAP_NS);
    uint64_t first = ring->packed, end = first + count;
    ring->packed = end;
    if (first < ring->tail) release_spill(table, first, end);
    if (ring->tail < end) ring->tail = end;
    xphi_release(&ring->spill_lock);
}
