/* Reads this process's memory through the kernel, so that a bad address is an error and no crash.
 * All of it is safe in a signal handler. */
#ifndef XPHI_PEEK_H
#define XPHI_PEEK_H

#include <stdint.h>
#include <sys/uio.h>
#include <unistd.h>

static inline int xphi_peek(void *target, uintptr_t address, size_t size) {
    struct iovec here = {target, size}, there = {(void *)address, size};
    return process_vm_readv(getpid(), &here, 1, &there, 1, 0) == (ssize_t)size;
}

/* Reads on from `at`, an aligned block at a time. After a failure it gives zeros. */
typedef struct {
    uintptr_t at, block_start;
    int has_block, has_failed;
    unsigned char block[1024];
} xphi_cursor;

static inline unsigned xphi_next_byte(xphi_cursor *cursor) {
    uintptr_t within = cursor->at % sizeof cursor->block, start = cursor->at++ - within;
    if (!cursor->has_failed && (!cursor->has_block || start != cursor->block_start)) {
        cursor->has_block = xphi_peek(cursor->block, start, sizeof cursor->block);
        cursor->has_failed = !cursor->has_block;
        cursor->block_start = start;
    }
    return cursor->has_failed ? 0 : cursor->block[within];
}

/* Reads a little-endian number of up to eight bytes. */
static inline uint64_t xphi_next_number(xphi_cursor *cursor, int bytes) {
    uint64_t number = 0;
    for (int byte = 0; byte < bytes; byte++) number |= (uint64_t)xphi_next_byte(cursor) << 8 * byte;
    return number;
}

static inline uint64_t xphi_number_at(xphi_cursor *cursor, uintptr_t address, int bytes) {
    cursor->at = address;
    return xphi_next_number(cursor, bytes);
}

#endif
