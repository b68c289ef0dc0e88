/* A table's rows on their way to the log: a ring in the journal's file, and a spill file that takes
 * what the flush thread has not packed in time.
 *
 * Rows are numbered from 0. [0, packed) are in the chunk file, [packed, tail) in the spill and
 * [tail, head) in the ring. A row is always stored in its new place before a counter moves. */
#ifndef XPHI_RING_H
#define XPHI_RING_H

#include "journal.h"

enum { XPHI_MOST_TICK_COLUMNS = 8 };

/* A table as Python's schema has it. `columns` spells out a row's layout. */
typedef struct {
    const char *name, *columns, *schema_json;
    uint32_t row_bytes, tick_count, tick_offsets[XPHI_MOST_TICK_COLUMNS];
} xphi_schema;

typedef struct {
    xphi_block block;
    uint64_t columns_key;
    uint32_t number, capacity /* a power of two */, chunk_rows; /* no chunks if that is 0 */
    uint32_t row_bytes, tick_count, tick_offsets[XPHI_MOST_TICK_COLUMNS];
    xphi_lock spill_lock;
    _Atomic int64_t chunk_bytes;
    _Atomic int64_t spills_again_ns, packs_again_ns; /* after a failure */

    /* pyxphi/log/journal_format.py reads these five, which are a cache line before the rows. */
    _Alignas(64) _Atomic uint64_t head;
    _Atomic uint64_t tail, packed, spill_first, dropped;
    xphi_lock producer_lock;
    _Alignas(64) char rows[];
} xphi_ring;

/* One process's handle of a ring. It keeps its own copy of what addresses depend on. */
struct xphi_table {
    xphi_journal *journal;
    xphi_ring *ring;
    uint64_t capacity, row_bytes;
    xphi_table *next;
    uint64_t earlier_head, faulted_rows; /* of `xphi_ring_fault_ahead` */
};

/* Adds a table to the journal, unless it has it already. Returns NULL if there is no room. */
xphi_table *xphi_table_create(xphi_journal *journal, const xphi_schema *schema, size_t ring_bytes);
/* Returns NULL if there is no such table, or if its columns are others. The generated headers in
 * tables/ have the last two arguments as TABLE_<NAME>. NULL columns leave the check to the
 * caller. */
xphi_table *xphi_table_named(xphi_journal *journal, const char *name, const char *columns);

/* Any thread of any process may append, but no signal handler. Rows that find no room are counted
 * as dropped. A NULL table and a closed journal ignore them. Returns the number of the first row,
 * or -1 unless all were stored. */
int64_t xphi_append_rows(xphi_table *table, const void *rows, size_t count);

static inline void xphi_append(xphi_table *table, const void *row) {
    xphi_append_rows(table, row, 1);
}

/* The rest is for libxphi itself. */

/* The caller holds the journal's lock. */
xphi_ring *xphi_ring_create(xphi_journal *journal, uint32_t row_bytes, size_t ring_bytes);
xphi_table *xphi_table_of_ring(xphi_journal *journal, xphi_ring *ring);
/* Steps through the tables' rings, beginning and ending with NULL. */
xphi_ring *xphi_next_ring(const xphi_journal *journal, const xphi_ring *ring);

static inline int64_t xphi_spilled_rows(const xphi_ring *ring) {
    int64_t rows = (int64_t)(ring->tail - ring->packed);
    return rows > 0 ? rows : 0;
}

/* The caller holds the producer's lock. Copies as many rows as there is room for to the places
 * after `head`, and returns how many. They count once `xphi_ring_commit` has moved it. */
size_t xphi_ring_put(xphi_table *table, const void *rows, size_t count);
void xphi_ring_commit(xphi_table *table, size_t count);

/* Makes the pages writable that the next rows will need, going by the rows since the last call.
 * A page fault costs far more after a kernel has emptied the caches than it does in a batch. */
void xphi_ring_fault_ahead(xphi_table *table);
/* Moves all rows to the spill file, if the ring holds at least `least_rows`. */
void xphi_ring_spill(xphi_table *table, uint64_t least_rows);
/* Copies the oldest unpacked rows. Returns 0 or an errno. */
int xphi_ring_copy_unpacked(xphi_table *table, char *out, uint64_t count);
void xphi_ring_mark_packed(xphi_table *table, uint64_t count);

#endif
