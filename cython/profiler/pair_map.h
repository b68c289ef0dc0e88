/* A growing hash map from two words to one. A value of 0 means absent. Start it zeroed. */
#ifndef XPHI_PAIR_MAP_H
#define XPHI_PAIR_MAP_H

#include <stdint.h>
#include <stdlib.h>

typedef struct {
    uint64_t first, second, value;
} xphi_pair;

typedef struct {
    xphi_pair *pairs;
    size_t capacity, count;
} xphi_pair_map;

static inline xphi_pair *xphi_pair_place(const xphi_pair_map *map, uint64_t first,
                                         uint64_t second) {
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t hash = first * odd;
    hash = ((hash ^ hash >> 32) + second) * odd;
    for (size_t at = hash ^ hash >> 32;; at++) {
        xphi_pair *pair = &map->pairs[at & (map->capacity - 1)];
        if (!pair->value || (pair->first == first && pair->second == second)) return pair;
    }
}

static inline uint64_t xphi_pair_get(const xphi_pair_map *map, uint64_t first, uint64_t second) {
    return map->capacity ? xphi_pair_place(map, first, second)->value : 0;
}

/* Returns false if memory has run out. */
static inline int xphi_pair_set(xphi_pair_map *map, uint64_t first, uint64_t second,
                                uint64_t value) {
    if (2 * map->count >= map->capacity) {
        size_t capacity = map->capacity ? 2 * map->capacity : 256;
        xphi_pair_map grown = {calloc(capacity, sizeof(xphi_pair)), capacity, map->count};
        if (!grown.pairs) return 0;
        for (const xphi_pair *old = map->pairs; old < map->pairs + map->capacity; old++)
            if (old->value) *xphi_pair_place(&grown, old->first, old->second) = *old;
        free(map->pairs);
        *map = grown;
    }
    xphi_pair *pair = xphi_pair_place(map, first, second);
    map->count += !pair->value;
    *pair = (xphi_pair){first, second, value};
    return 1;
}

#endif
