/* Undoes HDF5's shuffle filter, which stores byte 0 of every row, then byte 1, and so on. */
#ifndef PYXPHI_UNSHUFFLE_H
#define PYXPHI_UNSHUFFLE_H

#include <stddef.h>
#include <stdint.h>

/* `planes` points at the first wanted row's byte 0, and its next byte lies `plane_bytes` on. */
void unshuffle(const uint8_t *planes, size_t plane_bytes, uint8_t *rows, size_t row_bytes,
               size_t count);

#endif
