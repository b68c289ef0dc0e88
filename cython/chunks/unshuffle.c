#include "unshuffle.h"

#include <string.h>

enum { WORD_BYTES = 8, BLOCK_ROWS = 256 };

/* The fixed stride lets the compiler interleave with vector instructions on any target. */
static void gather_words(const uint8_t *restrict planes, size_t plane_bytes,
                         uint8_t *restrict words, size_t count)
{
    for (size_t row = 0; row < count; row++)
        for (size_t byte = 0; byte < WORD_BYTES; byte++)
            words[row * WORD_BYTES + byte] = planes[byte * plane_bytes + row];
}

static void unshuffle_block(const uint8_t *planes, size_t plane_bytes, uint8_t *rows,
                            size_t row_bytes, size_t count)
{
    uint8_t words[BLOCK_ROWS * WORD_BYTES];
    for (size_t next = 0; next < row_bytes; next += WORD_BYTES) {
        /* The last word may overlap the one before it. */
        size_t offset = next + WORD_BYTES <= row_bytes ? next : row_bytes - WORD_BYTES;
        gather_words(planes + offset * plane_bytes, plane_bytes, words, count);
        for (size_t row = 0; row < count; row++)
            memcpy(rows + row * row_bytes + offset, words + row * WORD_BYTES, WORD_BYTES);
    }
}

void unshuffle(const uint8_t *planes, size_t plane_bytes, uint8_t *rows, size_t row_bytes,
               size_t count)
{
    if (row_bytes < WORD_BYTES) {
        for (size_t byte = 0; byte < row_bytes; byte++)
            for (size_t row = 0; row < count; row++)
                rows[row * row_bytes + byte] = planes[byte * plane_bytes + row];
        return;
    }
    for (size_t first = 0; first < count; first += BLOCK_ROWS)
        unshuffle_block(planes + first, plane_bytes, rows + first * row_bytes, row_bytes,
                        count - first < BLOCK_ROWS ? count - first : BLOCK_ROWS);
}
