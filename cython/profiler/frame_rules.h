/* Finds out how to get from a frame to its caller's, from a loaded file's .eh_frame.
 *
 * It follows the stack pointer, the frame pointer and the return address, which is all that
 * compilers need. It takes no lock and allocates nothing, so a signal handler may call it. */
#ifndef XPHI_FRAME_RULES_H
#define XPHI_FRAME_RULES_H

#include <stdint.h>

/* The canonical frame address, CFA, is the caller's stack pointer. */
enum { CFA_UNKNOWN, CFA_FROM_SP, CFA_FROM_FP, CFA_STORED_AT_FP };
enum { VALUE_IN_REGISTER, VALUE_AT_CFA, VALUE_AT_FP, VALUE_LOST };

/* One word, so that threads can share a cache of them. Slots count words from their base. */
typedef union {
    struct {
        int64_t cfa_offset : 26, fp_slot : 16, return_slot : 16;
        uint64_t cfa : 2, fp : 2, return_address : 2;
    };
    uint64_t word;
} xphi_frame_rule;

/* `elf_header` is where the file that holds the instruction begins in memory. Where that has no
 * rule, or one beyond these forms, the result's `cfa` is CFA_UNKNOWN. */
xphi_frame_rule xphi_frame_rule_at(uintptr_t elf_header, uintptr_t instruction);

#endif
