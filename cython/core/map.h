/* A hash map from 64-bit keys to non-zero 64-bit values. A zeroed map is empty; it has no lock. */
#ifndef XPHI_MAP_H
#define XPHI_MAP_H

#include <stdint.h>
#include <stdlib.h>

typedef struct {
    uint64_t key, value;
} map_slot;

typedef struct {
    map_slot *slots;
    size_t capacity, count;
} map;

/* The finaliser of SplitMix64, a bijection. */
static inline uint64_t scramble(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

static inline uint64_t combine(uint64_t first, uint64_t second) {
    return scramble(scramble(first + 0x9e3779b97f4a7c15u) ^ second);
}

static inline map_slot *map_probe(const map *table, uint64_t key) {
    size_t mask = table->capacity - 1, index = scramble(key) & mask;
    while (table->slots[index].value && table->slots[index].key != key) index = (index + 1) & mask;
    return &table->slots[index];
}

static inline uint64_t map_get(const map *table, uint64_t key) {
    return table->count ? map_probe(table, key)->value : 0;
}

static inline int map_grow(map *table) {
    map larger = {.capacity = table->capacity ? 2 * table->capacity : 64, .count = table->count};
    if (!(larger.slots = calloc(larger.capacity, sizeof(map_slot)))) return 0;
    for (size_t index = 0; index < table->capacity; index++)
        if (table->slots[index].value)
            *map_probe(&larger, table->slots[index].key) = table->slots[index];
    free(table->slots);
    *table = larger;
    return 1;
}

/* Returns 0 if memory ran out. */
static inline int map_put(map *table, uint64_t key, uint64_t value) {
    if (2 * table->count >= table->capacity && !map_grow(table)) return 0;
    map_slot *slot = map_probe(table, key);
    table->count += !slot->value;
    *slot = (map_slot){key, value};
    return 1;
}

/* Removes a key, and returns its value or 0. */
static inline uint64_t map_take(map *table, uint64_t key) {
    if (!table->count) return 0;
    size_t mask = table->capacity - 1, hole = map_probe(table, key) - table->slots;
    uint64_t value = table->slots[hole].value;
    if (!value) return 0;
    for (size_t next = (hole + 1) & mask; table->slots[next].value; next = (next + 1) & mask) {
        size_t home = scramble(table->slots[next].key) & mask;
        if (((next - home) & mask) >= ((next - hole) & mask)) {
            table->slots[hole] = table->slots[next];
            hole = next;
        }
    }
    table->slots[hole].value = 0;
    table->count--;
    return value;
}

static inline void map_clear(map *table) {
    free(table->slots);
    *table = (map){0};
}

#endif
