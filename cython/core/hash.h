/* Hashes names. It is inline, since each region of a C program hashes its name twice. */
#ifndef XPHI_HASH_H
#define XPHI_HASH_H

#include <stdint.h>
#include <string.h>

static inline uint64_t xphi_hash(const char *text, size_t length) {
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t hash = length * odd, word = 0;
    if (length < sizeof word) {
        while (length--) word = word << 8 | (unsigned char)text[length];
        return (hash ^ word) * odd;
    }
    /* The last word may overlap the one before it. */
    const char *last = text + length - sizeof word;
    for (; text < last; text += sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = (hash ^ word) * odd;
        hash ^= hash >> 32;
    }
    memcpy(&word, last, sizeof word);
    return (hash ^ word) * odd;
}

#endif
