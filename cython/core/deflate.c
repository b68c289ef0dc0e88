#include "deflate.h"

#include <stdint.h>
#include <string.h>

enum { SHORTEST_MATCH = 4, LONGEST_MATCH = 258, WINDOW_BYTES = 32768, HASH_BITS = 12 };
enum { END_OF_BLOCK = 256, FIRST_LENGTH = 257, SYMBOL_COUNT = 286, LAST_FIXED_BLOCK = 3 };

typedef struct {
    unsigned char *out;
    uint64_t bits;
    int bit_count;
    struct {
        uint16_t bits, length;
    } codes[SYMBOL_COUNT];
} encoder;

static inline void put_bits(encoder *self, uint32_t bits, int count) {
    self->bits |= (uint64_t)bits << self->bit_count;
    self->bit_count += count;
    memcpy(self->out, &self->bits, sizeof self->bits);
    self->out += self->bit_count >> 3;
    self->bits >>= self->bit_count & ~7;
    self->bit_count &= 7;
}

static inline void put_symbol(encoder *self, int symbol) {
    put_bits(self, self->codes[symbol].bits, self->codes[symbol].length);
}

/* Huffman codes are written from their highest bit. */
static uint16_t reversed(unsigned code, int length) {
    unsigned bits = 0;
    for (; length--; code >>= 1) bits = bits << 1 | (code & 1);
    return (uint16_t)bits;
}

static void make_fixed_code(encoder *self) {
    static const struct {
        int first_symbol, first_code, length;
    } ranges[] = {{280, 0xc0, 8}, {256, 0x00, 7}, {144, 0x190, 9}, {0, 0x30, 8}};
    for (int symbol = SYMBOL_COUNT - 1, at = 0; symbol >= 0; symbol--) {
        at += symbol < ranges[at].first_symbol;
        unsigned code = (unsigned)(ranges[at].first_code + symbol - ranges[at].first_symbol);
        self->codes[symbol].bits = reversed(code, ranges[at].length);
        self->codes[symbol].length = (uint16_t)ranges[at].length;
    }
}

/* A length or distance is a symbol for its highest bits, and then the others as they are. */
static inline int extra_bits(unsigned value, int highest_bits) {
    return value >> highest_bits ? 32 - __builtin_clz(value) - highest_bits : 0;
}

static inline void put_match(encoder *self, unsigned length, unsigned distance) {
    unsigned value = length - 3;
    int extra = length == LONGEST_MATCH ? 0 : extra_bits(value, 3);
    put_symbol(self, length == LONGEST_MATCH ? SYMBOL_COUNT - 1
                                             : FIRST_LENGTH + 4 * extra + (int)(value >> extra));
    put_bits(self, value & ((1u << extra) - 1), extra);
    extra = extra_bits(value = distance - 1, 2);
    put_bits(self, reversed(2 * (unsigned)extra + (value >> extra), 5), 5);
    put_bits(self, value & ((1u << extra) - 1), extra);
}

static inline uint64_t word_at(const unsigned char *place) {
    uint64_t word;
    memcpy(&word, place, sizeof word);
    return word;
}

/* Reads up to 7 bytes past `most`. */
static inline size_t match_length(const unsigned char *here, const unsigned char *there,
                                  size_t most) {
    size_t length = 0;
    uint64_t difference = 0;
    while (length < most && !(difference = word_at(here + length) ^ word_at(there + length)))
        length += 8;
    length += difference ? (size_t)__builtin_ctzll(difference) / 8 : 0;
    return length < most ? length : most;
}

static uint32_t adler32(const unsigned char *in, size_t size) {
    enum { MODULUS = 65521, STEP = 256 }; /* the sums of a step fit in 32 bits */
    uint64_t low = 1, high = 0;
    for (size_t count; size; in += count, size -= count) {
        uint32_t sum = 0, weighted = 0;
        count = size < STEP ? size : STEP;
        for (size_t index = 0; index < count; index++) {
            sum += in[index];
            weighted += (uint16_t)((uint16_t)(count - index) * in[index]);
        }
        high = (high + count * low + weighted) % MODULUS;
        low = (low + sum) % MODULUS;
    }
    return (uint32_t)(high << 16 | low);
}

size_t xphi_deflate(const unsigned char *in, size_t size, unsigned char *out) {
    encoder self = {.out = out};
    uint32_t latest[1 << HASH_BITS] = {0}; /* where four bytes with that hash were last seen */
    make_fixed_code(&self);
    put_bits(&self, 0x0178, 16);
    put_bits(&self, LAST_FIXED_BLOCK, 3);
    size_t at = 0, end = size > 8 ? size - 8 : 0;
    for (size_t misses = 0; at < end;) {
        uint32_t *seen = &latest[(uint32_t)word_at(in + at) * 0x9E3779B1u >> (32 - HASH_BITS)];
        size_t distance = at - *seen, length = 0;
        *seen = (uint32_t)at;
        if (distance - 1 < WINDOW_BYTES)
            length = match_length(in + at, in + at - distance, end - at);
        if (length < SHORTEST_MATCH) {
            /* In noise the search takes ever longer strides. */
            size_t stride = 1 + misses++ / 32;
            for (; stride && at < end; stride--) put_symbol(&self, in[at++]);
            continue;
        }
        for (size_t part; length >= SHORTEST_MATCH; length -= part, at += part) {
            part = length < LONGEST_MATCH ? length : LONGEST_MATCH;
            put_match(&self, (unsigned)part, (unsigned)distance);
        }
        misses = 0;
    }
    while (at < size) put_symbol(&self, in[at++]);
    put_symbol(&self, END_OF_BLOCK);
    put_bits(&self, 0, -self.bit_count & 7);
    put_bits(&self, __builtin_bswap32(adler32(in, size)), 32);
    return (size_t)(self.out - out);
}
