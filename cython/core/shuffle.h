/* HDF5's shuffle filter: each byte of a row goes to a plane of its own. */
#ifndef XPHI_SHUFFLE_H
#define XPHI_SHUFFLE_H

#include <stddef.h>

/* `row_count` is a multiple of 8. */
void xphi_shuffle(const char *rows, size_t row_count, size_t row_bytes, char *planes);

#endif
