/* A table's rows on their way to the log: a ring in a shared file mapping, which outlives a
 * killed process, and a spill file that takes what the packer has not reached in time.
 *
 * Rows are numbered from 0. [0, packed) are in the chunk file, [packed, tail) in the spill and
 * [tail, head) in the ring. A row is always stored in its new place before a counter moves. */
#ifndef XPHI_RING_H
#define XPHI_RING_H

#include <pthread.h>
#include <stdatomic.h>

#include "table.h"

/* On disk; pyxphi/log/journal_format.py reads the same layout. */
typedef struct {
    _Atomic uint64_t head;
    _Atomic uint64_t tail;
    _Atomic uint64_t packed;
    _Atomic uint64_t spill_first; /* the row at the start of the spill file */
    _Atomic uint64_t dropped;
    uint64_t unused[3];
} xphi_ring_header;

typedef struct xphi_ring xphi_ring;
struct xphi_ring {
    xphi_table table;
    xphi_ring_header *header;
    char *rows;
    uint64_t capacity; /* a power of two */
    uint64_t row_bytes;
    uint64_t limit; /* the producer may write rows below this without a further check */
    int (*make_room)(xphi_ring *ring);
    pthread_mutex_t producer_lock;
    pthread_mutex_t spill_lock;
    pthread_cond_t *keeper_wakeup;
    char *spill_path;
    int spill_fd;
    int spill_is_failing;
    int spill_errno; /* of the last attempt that failed */
    int closed;
    unsigned fork_count;
    xphi_ring *_Atomic next; /* these two are the keeper's */
    uint64_t chunk_rows;
};

/* For a sole producer: where the next row goes, or NULL once it has been counted as dropped. */
static inline void *xphi_ring_reserve(xphi_ring *ring, size_t row_bytes) {
    uint64_t head = atomic_load_explicit(&ring->header->head, memory_order_relaxed);
    if (__builtin_expect(head >= ring->limit, 0) && !ring->make_room(ring)) return NULL;
    return ring->rows + (head & (ring->capacity - 1)) * row_bytes;
}

static inline void xphi_ring_commit(xphi_ring *ring) {
    uint64_t head = atomic_load_explicit(&ring->header->head, memory_order_relaxed);
    atomic_store_explicit(&ring->header->head, head + 1, memory_order_release);
}

/* A sole producer's own copy of its place, for one whose caches are cold at every row. It reads
 * the ring itself only after each run of free rows. A zeroed cursor suits any ring. */
typedef struct {
    char *next, *end;
    uint64_t head;
    _Atomic uint64_t *shared_head;
} xphi_ring_cursor;

/* As xphi_ring_reserve, for a cursor that has reached its `end`. */
static inline void *xphi_cursor_renew(xphi_ring_cursor *cursor, xphi_ring *ring) {
    char *place = xphi_ring_reserve(ring, ring->row_bytes);
    if (!place) return NULL;
    uint64_t head = ring->header->head, wrap = (head | (ring->capacity - 1)) + 1;
    uint64_t free_rows = (ring->limit < wrap ? ring->limit : wrap) - head;
    *cursor = (xphi_ring_cursor){place, place + free_rows * ring->row_bytes, head, &ring->header->head};
    return place;
}

static inline void xphi_cursor_commit(xphi_ring_cursor *cursor, size_t row_bytes) {
    cursor->next += row_bytes;
    atomic_store_explicit(cursor->shared_head, ++cursor->head, memory_order_release);
}

/* A ring is never freed, because other threads may still hold its address. */
xphi_ring *xphi_ring_open(void *mapping, uint64_t capacity, uint64_t row_bytes,
                          const char *spill_path, int ticks_are_cycles);
void xphi_ring_close(xphi_ring *ring);
void xphi_ring_spill_if_filling(xphi_ring *ring);
/* Copies `count` unpacked rows, after the first `skipped`. Returns 0 or an errno. */
int xphi_ring_copy_unpacked(xphi_ring *ring, char *out, uint64_t skipped, uint64_t count);
void xphi_ring_mark_packed(xphi_ring *ring, uint64_t count);

#endif
