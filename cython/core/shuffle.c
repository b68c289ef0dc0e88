#include "shuffle.h"

#include <stdint.h>
#include <string.h>

enum { WORD_BYTES = 8, BLOCK_ROWS = 1024 /* a block stays in the near caches */ };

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

static void shuffle_block(const char *rows, size_t row_count, size_t row_bytes, char *planes,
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

void xphi_shuffle(const char *rows, size_t row_count, size_t row_bytes, char *planes) {
    for (size_t first = 0; first < row_count; first += BLOCK_ROWS) {
        size_t count = row_count - first < BLOCK_ROWS ? row_count - first : BLOCK_ROWS;
        shuffle_block(rows + first * row_bytes, count, row_bytes, planes + first, row_count);
    }
}
