#define _GNU_SOURCE
#include "keeper.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

static const int64_t NS_PER_S = 1000000000;
static const int64_t HEARTBEAT_NS = 100000000;
static const int64_t PACKING_GAP_NS = 250000000; /* each round takes the GIL from the program */
static const int64_t FIRST_CALIBRATION_GAP_NS = 200000;
static const int64_t LONGEST_CALIBRATION_GAP_NS = 1000000000;

struct xphi_keeper {
    pthread_t thread;
    pthread_mutex_t lock; /* of the three flags and the points */
    pthread_cond_t wakeup, packer_wakeup;
    int stopping, has_chunks, packer_is_dismissed;
    int64_t *heartbeat_ns;
    xphi_ring *_Atomic rings;
    xphi_ring *calibration;
    xphi_clock_point *points;
    size_t point_count, point_capacity;
};

static int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }

static void add_point(xphi_keeper *keeper) {
    if (!keeper->calibration) return;
    xphi_clock_point point = xphi_read_clock_point();
    if (keeper->point_count) {
        xphi_clock_point last = keeper->points[keeper->point_count - 1];
        if (point.ticks <= last.ticks || point.monotonic_ns <= last.monotonic_ns) return;
    }
    if (keeper->point_count == keeper->point_capacity) {
        size_t capacity = 2 * keeper->point_capacity + 64;
        xphi_clock_point *points = realloc(keeper->points, capacity * sizeof *points);
        if (!points) return;
        keeper->points = points;
        keeper->point_capacity = capacity;
    }
    keeper->points[keeper->point_count++] = point;
    xphi_append(&keeper->calibration->table, &point);
}

/* Returns whether any ring has a whole chunk for the packer. */
static int tend_rings(xphi_keeper *keeper) {
    int has_chunks = 0;
    for (xphi_ring *ring = keeper->rings; ring; ring = ring->next) {
        xphi_ring_spill_if_filling(ring);
        has_chunks |= ring->header->head - ring->header->packed >= ring->chunk_rows;
    }
    return has_chunks;
}

/* The gap between points doubles, so a killed run never extrapolates far beyond what it knows. */
static void *keep(void *argument) {
    xphi_keeper *keeper = argument;
    xphi_become_side_thread("pyxphi-keeper");
    int64_t gap_ns = FIRST_CALIBRATION_GAP_NS, next_point_ns = 0, next_packing_ns = 0;
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->stopping) {
        int64_t now_ns = *keeper->heartbeat_ns = xphi_monotonic_ns();
        if (now_ns >= next_point_ns) {
            add_point(keeper);
            gap_ns = earlier(2 * gap_ns, LONGEST_CALIBRATION_GAP_NS);
            next_point_ns = now_ns + gap_ns;
        }
        pthread_mutex_unlock(&keeper->lock);
        int has_chunks = tend_rings(keeper);
        int64_t wake_ns = earlier(now_ns + HEARTBEAT_NS, next_point_ns);
        struct timespec wake = {wake_ns / NS_PER_S, wake_ns % NS_PER_S};
        pthread_mutex_lock(&keeper->lock);
        if (has_chunks && now_ns >= next_packing_ns) {
            next_packing_ns = now_ns + PACKING_GAP_NS;
            keeper->has_chunks = 1;
            pthread_cond_signal(&keeper->packer_wakeup);
        }
        if (!keeper->stopping) pthread_cond_timedwait(&keeper->wakeup, &keeper->lock, &wake);
    }
    pthread_mutex_unlock(&keeper->lock);
    return NULL;
}

xphi_keeper *xphi_keeper_start(int64_t *heartbeat_ns, xphi_ring *calibration) {
    xphi_keeper *keeper = calloc(1, sizeof *keeper);
    if (!keeper) return NULL;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&keeper->wakeup, &monotonic);
    pthread_cond_init(&keeper->packer_wakeup, NULL);
    pthread_mutex_init(&keeper->lock, NULL);
    keeper->heartbeat_ns = heartbeat_ns;
    keeper->calibration = calibration;
    *heartbeat_ns = xphi_monotonic_ns();

    /* Two points exist before the first stamp does, so every stamp converts. */
    add_point(keeper);
    struct timespec gap = {0, FIRST_CALIBRATION_GAP_NS};
    while (nanosleep(&gap, &gap) && errno == EINTR) continue;
    add_point(keeper);

    int error = calibration && keeper->point_count < 2
                    ? ERANGE
                    : pthread_create(&keeper->thread, NULL, keep, keeper);
    if (!error) return keeper;
    free(keeper->points);
    free(keeper);
    errno = error;
    return NULL;
}

void xphi_keeper_watch(xphi_keeper *keeper, xphi_ring *ring, uint64_t chunk_rows) {
    ring->chunk_rows = chunk_rows;
    ring->keeper_wakeup = &keeper->wakeup;
    ring->next = keeper->rings;
    keeper->rings = ring;
}

int xphi_keeper_wait_for_chunks(xphi_keeper *keeper) {
    pthread_mutex_lock(&keeper->lock);
    while (!keeper->has_chunks && !keeper->packer_is_dismissed)
        pthread_cond_wait(&keeper->packer_wakeup, &keeper->lock);
    keeper->has_chunks = 0;
    int goes_on = !keeper->packer_is_dismissed;
    pthread_mutex_unlock(&keeper->lock);
    return goes_on;
}

void xphi_keeper_dismiss_packer(xphi_keeper *keeper) {
    pthread_mutex_lock(&keeper->lock);
    keeper->packer_is_dismissed = 1;
    pthread_cond_signal(&keeper->packer_wakeup);
    pthread_mutex_unlock(&keeper->lock);
}

void xphi_keeper_calibrate(xphi_keeper *keeper) {
    pthread_mutex_lock(&keeper->lock);
    add_point(keeper);
    pthread_mutex_unlock(&keeper->lock);
}

void xphi_keeper_convert(xphi_keeper *keeper, char *column, size_t row_count, size_t row_bytes) {
    if (!keeper->calibration) return;
    pthread_mutex_lock(&keeper->lock);
    xphi_ticks_to_ns(keeper->points, keeper->point_count, column, row_count, row_bytes);
    pthread_mutex_unlock(&keeper->lock);
}

void xphi_keeper_stop(xphi_keeper *keeper) {
    pthread_mutex_lock(&keeper->lock);
    add_point(keeper);
    keeper->stopping = 1;
    pthread_cond_signal(&keeper->wakeup);
    pthread_mutex_unlock(&keeper->lock);
    pthread_join(keeper->thread, NULL);
    for (xphi_ring *ring = keeper->rings; ring; ring = ring->next) xphi_ring_close(ring);
    free(keeper->points);
    free(keeper);
}

void xphi_become_side_thread(const char *name) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), name);
}
