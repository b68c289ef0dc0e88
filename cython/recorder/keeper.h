/* The journal's own thread. It never needs the GIL, so it keeps rows safe whatever the program
 * does: it spills filling rings, calibrates the cycle counter, leaves a heartbeat, and wakes the
 * packer when there is something to pack. */
#ifndef XPHI_KEEPER_H
#define XPHI_KEEPER_H

#include "calibration.h"
#include "ring.h"

typedef struct xphi_keeper xphi_keeper;

/* `calibration` is NULL where ticks are nanoseconds already. Returns NULL with errno set. */
xphi_keeper *xphi_keeper_start(int64_t *heartbeat_ns, xphi_ring *calibration);
/* Calls to this must not overlap. */
void xphi_keeper_watch(xphi_keeper *keeper, xphi_ring *ring, uint64_t chunk_rows);
/* The packer sleeps here. Returns 0 once it has been dismissed, which must precede the stop. */
int xphi_keeper_wait_for_chunks(xphi_keeper *keeper);
void xphi_keeper_dismiss_packer(xphi_keeper *keeper);
/* After this, every stamp taken so far converts to its final value. */
void xphi_keeper_calibrate(xphi_keeper *keeper);
void xphi_keeper_convert(xphi_keeper *keeper, char *column, size_t row_count, size_t row_bytes);
/* Ends the thread, closes the rings and frees the keeper. */
void xphi_keeper_stop(xphi_keeper *keeper);

/* Names the calling thread for `top` and profilers, and leaves signals to the program's own. */
void xphi_become_side_thread(const char *name);

#endif
