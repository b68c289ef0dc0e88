#include "lasting.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_BYTES = 64 };

static _Alignas(LINE_BYTES) char nearby[2 << 10];
static _Atomic size_t asked_bytes;

void *allocate_lasting(size_t bytes) {
    bytes = (bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
    size_t offset = atomic_fetch_add(&asked_bytes, bytes);
    if (offset + bytes <= sizeof nearby) return nearby + offset;
    void *memory = aligned_alloc(LINE_BYTES, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}
