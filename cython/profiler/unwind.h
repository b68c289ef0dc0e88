/* Walks a thread's native stack from within a signal handler.
 *
 * The usual unwinders take the loader's lock, which the interrupted thread may hold, and trust the
 * stack. This one takes no lock and lets the kernel do its reading, so at worst it stops early. */
#ifndef XPHI_UNWIND_H
#define XPHI_UNWIND_H

#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

typedef struct {
    uintptr_t start, end, file_offset;
    uintptr_t elf_header; /* where its file begins in memory, or 0 */
    const char *name;
    uint32_t name_id; /* 0 until a sample has fallen here */
} xphi_mapping;

/* Says which code is loaded, in the order of its addresses. For one thread at a time. */
void xphi_unwind_within(const xphi_mapping *mappings, size_t count);

uintptr_t xphi_interrupted_address(const ucontext_t *context);

/* Lists an address within each calling instruction, the innermost first, and returns how many.
 * It stops before the first caller in the mapping that holds `boundary`. */
int xphi_unwind(const ucontext_t *context, uintptr_t boundary, uintptr_t *callers, int capacity);

#endif
