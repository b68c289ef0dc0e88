/* Turns a ring's oldest rows into a chunk as HDF5 stores it, short of the compression. */
#ifndef XPHI_CHUNK_H
#define XPHI_CHUNK_H

#include "keeper.h"

/* Fills `chunk` with the first `row_count` unpacked rows, a multiple of 8, in the order of the
 * shuffle filter. The columns at `tick_offsets` become nanoseconds. Returns 0 or an errno. */
int xphi_fill_chunk(xphi_keeper *keeper, xphi_ring *ring, const size_t *tick_offsets,
                    size_t offset_count, char *chunk, size_t row_count);

#endif
