#include "chunk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_BYTES = 8, BLOCK_ROWS = 1024 /* a block stays in the near caches between the steps */ };

static inline void swap_bytes(uint64_t *low, uint64_t *high, int shift, uint64_t mask) {
    uint64_t difference = ((*low >> shift) ^ *high) & mask;
    *high ^= difference;
    *low ^= difference << shift;
}

/* Byte i of word j changes places with byte j of word i. */
static inline void transpose(uint64_t words[WORD_BYTES]) {
    for (int i = 0; i < 4; i++) swap_bytes(&words[i], &words[i + 4], 32, 0x00000000ffffffff);
    for (int i = 0; i < 2; i++) {
        swap_bytes(&words[i], &words[i + 2], 16, 0x0000ffff0000ffff);
        swap_bytes(&words[i + 4], &words[i + 6], 16, 0x0000ffff0000ffff);
    }
    for (int i = 0; i < 8; i += 2) swap_bytes(&words[i], &words[i + 1], 8, 0x00ff00ff00ff00ff);
}

/* Each byte of a row goes to a plane of its own. */
static void shuffle(const char *rows, size_t row_count, size_t row_bytes, char *planes,
                    size_t plane_bytes) {
    size_t byte = 0;
    for (; byte + WORD_BYTES <= row_bytes; byte += WORD_BYTES) {
        for (size_t row = 0; row < row_count; row += WORD_BYTES) {
            uint64_t words[WORD_BYTES];
            for (size_t i = 0; i < WORD_BYTES; i++)
                memcpy(&words[i], rows + (row + i) * row_bytes + byte, WORD_BYTES);
            transpose(words);
            for (size_t i = 0; i < WORD_BYTES; i++)
                memcpy(planes + (byte + i) * plane_bytes + row, &words[i], WORD_BYTES);
        }
    }
    for (; byte < row_bytes; byte++) {
        for (size_t row = 0; row < row_count; row++)
            planes[byte * plane_bytes + row] = rows[row * row_bytes + byte];
    }
}

int xphi_fill_chunk(xphi_keeper *keeper, xphi_ring *ring, const size_t *tick_offsets,
                    size_t offset_count, char *chunk, size_t row_count) {
    char *block = malloc(BLOCK_ROWS * ring->row_bytes);
    int error = block ? 0 : ENOMEM;
    for (size_t first = 0; first < row_count && !error; first += BLOCK_ROWS) {
        size_t count = row_count - first < BLOCK_ROWS ? row_count - first : BLOCK_ROWS;
        if ((error = xphi_ring_copy_unpacked(ring, block, first, count))) break;
        for (size_t index = 0; index < offset_count; index++)
            xphi_keeper_convert(keeper, block + tick_offsets[index], count, ring->row_bytes);
        shuffle(block, count, ring->row_bytes, chunk + first, row_count);
    }
    free(block);
    return error;
}
