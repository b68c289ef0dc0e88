/* Compresses shuffled rows into zlib's format (RFC 1950 and 1951), which HDF5 reads.
 *
 * The planes of a table are mostly long runs or short cycles, and the rest is noise that no code
 * shortens. So this looks for one match at a time and uses the fixed Huffman code. zlib's quickest
 * level would take about as long for a row as recording it does. */
#ifndef XPHI_DEFLATE_H
#define XPHI_DEFLATE_H

#include <stddef.h>

static inline size_t xphi_deflate_bound(size_t size) { return size + size / 8 + 32; }

/* Returns how many bytes it has written. `out` has room for `xphi_deflate_bound(size)`. */
size_t xphi_deflate(const unsigned char *in, size_t size, unsigned char *out);

#endif
