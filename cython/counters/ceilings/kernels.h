/* The loops whose speeds are a roofline's ceilings, in the widest vectors that the CPU has. */
#ifndef XPHI_CEILING_KERNELS_H
#define XPHI_CEILING_KERNELS_H

#include <stddef.h>
#include <stdint.h>

/* Memory holds three arrays, each a whole number of blocks, with two gaps between them. Arrays that
 * lie a large power of two apart compete for the same cache sets and memory banks. */
enum { XPHI_BLOCK_BYTES = 1 << 16, XPHI_GAP_BYTES = 97 << 10 };

const char *xphi_instruction_set(void);

/* Each runs until `deadline_ns` of CLOCK_MONOTONIC and returns the FLOP or bytes that it did. */
double xphi_multiply_add(int64_t deadline_ns);
/* STREAM's triad a = b + s c, or a = a + s c, which spares reading `a` only to overwrite it. */
double xphi_triad(void *memory, size_t blocks_per_array, int in_place, int64_t deadline_ns);

#endif
