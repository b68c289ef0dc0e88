#define _GNU_SOURCE
#include "ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* On a full disk, a failing write for every row would slow the program down. */
enum { DROPS_BETWEEN_RETRIES = 16384 };

/* A forked child shares the mapping with its parent, and must leave it alone. */
static unsigned fork_count;
static void count_fork(void) { fork_count++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

static char *row_address(const xphi_ring *ring, uint64_t row) {
    return ring->rows + (row & (ring->capacity - 1)) * ring->row_bytes;
}

static uint64_t rows_before_wrap(const xphi_ring *ring, uint64_t row) {
    return ring->capacity - (row & (ring->capacity - 1));
}

static off_t spill_offset(const xphi_ring *ring, uint64_t row) {
    return (off_t)((row - ring->header->spill_first) * ring->row_bytes);
}

/* Moves rows from the ring to the spill file, under `spill_lock`. Returns 0 or an errno. */
static int spill(xphi_ring *ring) {
    xphi_ring_header *header = ring->header;
    if (ring->spill_fd < 0)
        ring->spill_fd = open(ring->spill_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (ring->spill_fd < 0) return errno;
    if (header->packed == header->tail) header->spill_first = header->tail;
    for (uint64_t head = header->head, tail; (tail = header->tail) < head;) {
        uint64_t count = smaller(smaller(head - tail, rows_before_wrap(ring, tail)),
                                 ring->capacity / 4);
        ssize_t written = pwrite(ring->spill_fd, row_address(ring, tail), count * ring->row_bytes,
                                 spill_offset(ring, tail));
        if (written < 0 && errno != EINTR) return errno;
        if (written < 0) continue;
        if ((uint64_t)written < ring->row_bytes) return ENOSPC;
        header->tail = tail + (uint64_t)written / ring->row_bytes;
    }
    return 0;
}

static void spill_at(xphi_ring *ring, uint64_t rows_in_ring) {
    pthread_mutex_lock(&ring->spill_lock);
    if (ring->header->head - ring->header->tail >= rows_in_ring) {
        ring->spill_is_failing = spill(ring);
        if (ring->spill_is_failing) ring->spill_errno = ring->spill_is_failing;
    }
    pthread_mutex_unlock(&ring->spill_lock);
}

void xphi_ring_spill_if_filling(xphi_ring *ring) { spill_at(ring, ring->capacity / 2); }

/* The producer comes here after each quarter of the ring. Spilling is the keeper's job; the
 * producer does it only if the keeper has not had a processor in time. */
static int make_room(xphi_ring *ring) {
    xphi_ring_header *header = ring->header;
    int program_errno = errno;
    uint64_t head = header->head;
    if (head - header->tail == ring->capacity) {
        if (header->dropped % DROPS_BETWEEN_RETRIES == 0 || !ring->spill_is_failing)
            spill_at(ring, ring->capacity);
    } else if (head - header->tail >= ring->capacity / 2 && ring->keeper_wakeup) {
        pthread_cond_signal(ring->keeper_wakeup);
    }
    errno = program_errno;
    ring->limit = smaller(header->tail + ring->capacity, head + ring->capacity / 4);
    if (head < ring->limit) return 1;
    header->dropped++;
    return 0;
}

static void append(xphi_table *table, const void *rows, size_t count) {
    xphi_ring *ring = (xphi_ring *)table;
    if (ring->fork_count != fork_count) return;
    pthread_mutex_lock(&ring->producer_lock);
    for (size_t index = 0; index < count && !ring->closed; index++) {
        void *place = xphi_ring_reserve(ring, ring->row_bytes);
        if (!place) continue;
        memcpy(place, (const char *)rows + index * ring->row_bytes, ring->row_bytes);
        xphi_ring_commit(ring);
    }
    pthread_mutex_unlock(&ring->producer_lock);
}

xphi_ring *xphi_ring_open(void *mapping, uint64_t capacity, uint64_t row_bytes,
                          const char *spill_path, int ticks_are_cycles) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    xphi_ring *ring = calloc(1, sizeof *ring);
    if (!ring || !(ring->spill_path = strdup(spill_path))) {
        free(ring);
        return NULL;
    }
    ring->table = (xphi_table){append, ticks_are_cycles};
    ring->header = mapping;
    ring->rows = (char *)(ring->header + 1);
    ring->capacity = capacity;
    ring->row_bytes = row_bytes;
    ring->make_room = make_room;
    ring->spill_fd = -1;
    ring->fork_count = fork_count;
    pthread_mutex_init(&ring->producer_lock, NULL);
    pthread_mutex_init(&ring->spill_lock, NULL);
    return ring;
}

void xphi_ring_close(xphi_ring *ring) {
    pthread_mutex_lock(&ring->producer_lock);
    ring->closed = 1;
    ring->keeper_wakeup = NULL;
    if (ring->spill_fd >= 0) close(ring->spill_fd);
    ring->spill_fd = -1;
    pthread_mutex_unlock(&ring->producer_lock);
}

int xphi_ring_copy_unpacked(xphi_ring *ring, char *out, uint64_t skipped, uint64_t count) {
    int error = 0;
    pthread_mutex_lock(&ring->spill_lock);
    uint64_t row = ring->header->packed + skipped, end = row + count, tail = ring->header->tail;
    while (row < end && !error) {
        uint64_t copied = smaller(end - row, row < tail ? tail - row : rows_before_wrap(ring, row));
        ssize_t bytes = (ssize_t)(copied * ring->row_bytes);
        if (row >= tail)
            memcpy(out, row_address(ring, row), (size_t)bytes);
        else if (pread(ring->spill_fd, out, (size_t)bytes, spill_offset(ring, row)) != bytes)
            error = EIO;
        out += bytes;
        row += copied;
    }
    pthread_mutex_unlock(&ring->spill_lock);
    return error;
}

/* Gives the spill's space back. Failing to do so loses nothing, so errors are passed over. */
static void release_spill(xphi_ring *ring, uint64_t first, uint64_t end) {
    off_t from = spill_offset(ring, first) & ~(off_t)0xffff;
    int failed = end >= ring->header->tail
                     ? ftruncate(ring->spill_fd, 0)
                     : fallocate(ring->spill_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, from,
                                 spill_offset(ring, end) - from);
    (void)failed;
}

void xphi_ring_mark_packed(xphi_ring *ring, uint64_t count) {
    xphi_ring_header *header = ring->header;
    pthread_mutex_lock(&ring->spill_lock);
    uint64_t first = header->packed, end = first + count;
    header->packed = end;
    if (first < header->tail) release_spill(ring, first, end);
    if (header->tail < end) header->tail = end;
    pthread_mutex_unlock(&ring->spill_lock);
}
