#include "unwind.h"

#include <stdatomic.h>

#include "frame_rules.h"
#include "peek.h"

enum { MOST_MAPPINGS = 4096, CACHED_RULES = 8192, WORD_BYTES = 8 };

typedef struct {
    uintptr_t instruction, sp, fp, link;
} registers;

static struct {
    _Atomic uint64_t version; /* odd while the mappings change */
    _Atomic size_t count;
    struct {
        _Atomic uintptr_t start, end, elf_header;
    } mappings[MOST_MAPPINGS];
    /* `check` is the key xor the rule, so an entry that two threads have mixed up matches none. */
    struct {
        _Atomic uint64_t check, rule;
    } cache[CACHED_RULES];
} loaded;

static registers registers_of(const ucontext_t *context) {
    const mcontext_t *machine = &context->uc_mcontext;
#if defined(__x86_64__)
    return (registers){machine->gregs[REG_RIP], machine->gregs[REG_RSP], machine->gregs[REG_RBP]};
#elif defined(__aarch64__)
    return (registers){machine->pc, machine->sp, machine->regs[29], machine->regs[30]};
#else
    return (registers){0};
#endif
}

uintptr_t xphi_interrupted_address(const ucontext_t *context) {
    return registers_of(context).instruction;
}

void xphi_unwind_within(const xphi_mapping *mappings, size_t count) {
    if (count > MOST_MAPPINGS) count = MOST_MAPPINGS;
    size_t same = 0;
    while (same < count && loaded.mappings[same].start == mappings[same].start &&
           loaded.mappings[same].end == mappings[same].end)
        same++;
    /* A fork may have come in the middle of a change. */
    if (same == count && count == loaded.count && loaded.version % 2 == 0) return;
    loaded.version |= 1;
    for (size_t i = 0; i < count; i++) {
        loaded.mappings[i].start = mappings[i].start;
        loaded.mappings[i].end = mappings[i].end;
        loaded.mappings[i].elf_header = mappings[i].elf_header;
    }
    loaded.count = count;
    loaded.version++;
}

/* Returns the number of the mapping that holds an address, or -1. */
static int mapping_of(uintptr_t address) {
    for (size_t low = 0, high = loaded.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (address < loaded.mappings[middle].start) high = middle;
        else if (address >= loaded.mappings[middle].end) low = middle + 1;
        else return (int)middle;
    }
    return -1;
}

static xphi_frame_rule rule_at(int mapping, uintptr_t instruction, uint64_t version) {
    uint64_t key = (instruction ^ version << 48) * UINT64_C(0x9E3779B97F4A7C15);
    size_t place = (key >> 32) % CACHED_RULES;
    xphi_frame_rule rule = {.word = loaded.cache[place].rule};
    if ((loaded.cache[place].check ^ rule.word) == key) return rule;
    rule = xphi_frame_rule_at(loaded.mappings[mapping].elf_header, instruction);
    loaded.cache[place].rule = rule.word;
    loaded.cache[place].check = key ^ rule.word;
    return rule;
}

static uintptr_t callers_value(xphi_cursor *stack, int kind, int slot, uintptr_t in_register,
                               uintptr_t cfa, uintptr_t fp) {
    if (kind == VALUE_LOST) return 0;
    if (kind == VALUE_IN_REGISTER) return in_register;
    return xphi_number_at(stack, (kind == VALUE_AT_CFA ? cfa : fp) + slot * WORD_BYTES, WORD_BYTES);
}

/* Moves the registers to the caller's frame. Returns 0 if there is none to be found. */
static int step_out(registers *frame, xphi_frame_rule rule, xphi_cursor *stack) {
    if (rule.cfa == CFA_UNKNOWN) return 0;
    uintptr_t cfa = (rule.cfa == CFA_FROM_SP ? frame->sp : frame->fp) + rule.cfa_offset;
    if (rule.cfa == CFA_STORED_AT_FP) cfa = xphi_number_at(stack, cfa, WORD_BYTES);
    if (cfa < frame->sp) return 0;
    uintptr_t fp = callers_value(stack, rule.fp, rule.fp_slot, frame->fp, cfa, frame->fp);
    uintptr_t back =
        callers_value(stack, rule.return_address, rule.return_slot, frame->link, cfa, frame->fp);
    back &= (UINT64_C(1) << 48) - 1; /* On aarch64 the upper bits may hold a signature. */
    /* The return address may be the first of another line or function. */
    *frame = (registers){back - 1, cfa, fp};
    return back && !stack->has_failed;
}

int xphi_unwind(const ucontext_t *context, uintptr_t boundary, uintptr_t *callers, int capacity) {
    uint64_t version = loaded.version;
    registers frame = registers_of(context);
    xphi_cursor stack;
    stack.has_block = stack.has_failed = 0;
    int count = 0, mapping = mapping_of(frame.instruction), last = mapping_of(boundary);
    while (mapping >= 0 && mapping != last && count < capacity &&
           step_out(&frame, rule_at(mapping, frame.instruction, version), &stack)) {
        /* A caller in no known mapping is listed too, so that the mappings are read again. */
        mapping = mapping_of(frame.instruction);
        if (mapping < 0 || mapping != last) callers[count++] = frame.instruction;
    }
    return version % 2 == 0 && version == loaded.version ? count : 0;
}
