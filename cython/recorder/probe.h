/* How native code, such as the counters, runs at the edges of regions. */
#ifndef XPHI_PROBE_H
#define XPHI_PROBE_H

#include <stdint.h>

/* A row of /events as it is recorded. */
typedef struct {
    int64_t start_ticks;
    int64_t end_ticks;
    uint32_t path;
    uint16_t thread;
    uint16_t flags;
} xphi_event;

enum { XPHI_EVENT_CONTINUES = 1, XPHI_EVENT_OPEN = 2 };

/* Both calls hold the GIL, must not release it, and lie outside the region's own stamps. */
typedef struct xphi_probe xphi_probe;
struct xphi_probe {
    /* Returns the state of this instance, or NULL to pass it over. */
    void *(*enter)(xphi_probe *probe, int is_offload);
    /* Once for each state. A generator may end a region on another thread than it began on. */
    void (*exit)(xphi_probe *probe, void *state, const xphi_event *event);
};

#endif
