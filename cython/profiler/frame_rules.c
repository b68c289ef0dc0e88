/* The formats are those of DWARF's call frame information and of the Linux Standard Base. */
#include "frame_rules.h"

#include <elf.h>
#include <stddef.h>

#include "peek.h"

#if defined(__aarch64__)
enum { FP_REGISTER = 29, SP_REGISTER = 31 };
#else
enum { FP_REGISTER = 6, SP_REGISTER = 7 };
#endif

enum {
    NOP, ADVANCE_1 = 2, ADVANCE_2, ADVANCE_4, OFFSET_EXTENDED, RESTORE_EXTENDED, UNDEFINED,
    SAME_VALUE, REGISTER, REMEMBER_STATE, RESTORE_STATE, DEF_CFA, DEF_CFA_REGISTER, DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION, EXPRESSION, OFFSET_EXTENDED_SIGNED, DEF_CFA_SIGNED, DEF_CFA_OFFSET_SIGNED,
    VALUE_EXPRESSION = 0x16, NEGATE_RETURN_STATE = 0x2d, ARGUMENTS_SIZE,
    ADVANCE = 0x40, OFFSET = 0x80, RESTORE = 0xc0, /* with an operand in the low six bits */
};
enum { OP_DEREFERENCE = 0x06, OP_FROM_REGISTER = 0x70, PLT_EXPRESSION_BYTES = 11 };
/* Version 1, and a table of pairs of 32-bit offsets: the only index that linkers write. */
enum { INDEX_FORMAT = 0x3b031b01 };
enum { MOST_SEGMENTS = 64, MOST_SAVED_STATES = 8, MOST_STEPS = 20000, WORD_BYTES = 8 };

typedef struct {
    int kind;
    int64_t offset;
} saved_value;

typedef struct {
    int cfa;
    int64_t cfa_offset;
    saved_value fp, return_address;
} frame_state;

typedef struct {
    xphi_cursor cursor;
    uint64_t code_factor, return_register;
    int64_t data_factor;
    int address_bytes;
    uintptr_t location, instruction;
    frame_state now, initial, saved[MOST_SAVED_STATES];
    int saved_count;
} machine;

static uint64_t next_leb128(xphi_cursor *cursor, int is_signed) {
    uint64_t number = 0;
    for (int shift = 7; shift < 64; shift += 7) {
        unsigned byte = xphi_next_byte(cursor);
        number |= (uint64_t)(byte & 127) << (shift - 7);
        if (!(byte & 128)) return is_signed && byte & 64 ? number | ~UINT64_C(0) << shift : number;
    }
    return cursor->has_failed = 1, 0;
}

static uint64_t next_unsigned(xphi_cursor *cursor) { return next_leb128(cursor, 0); }
static int64_t next_signed(xphi_cursor *cursor) { return (int64_t)next_leb128(cursor, 1); }

/* Returns the address of the file's .eh_frame_hdr, or 0. */
static uintptr_t index_of(xphi_cursor *cursor, uintptr_t header) {
    if (xphi_number_at(cursor, header, 5) != UINT64_C(0x02464c457f)) return 0;
    uintptr_t segment = header + xphi_number_at(cursor, header + offsetof(Elf64_Ehdr, e_phoff), 8);
    uint64_t count = xphi_number_at(cursor, header + offsetof(Elf64_Ehdr, e_phnum), 2);
    uintptr_t first_address = UINTPTR_MAX, index_address = 0;
    for (; count && count <= MOST_SEGMENTS; count--, segment += sizeof(Elf64_Phdr)) {
        uint64_t type = xphi_number_at(cursor, segment, 4);
        uint64_t offset = xphi_number_at(cursor, segment + offsetof(Elf64_Phdr, p_offset), 8);
        uint64_t address = xphi_next_number(cursor, 8);
        if (type == PT_LOAD && first_address == UINTPTR_MAX) first_address = address - offset;
        if (type == PT_GNU_EH_FRAME) index_address = address;
    }
    return index_address ? header - first_address + index_address : 0;
}

/* Returns the entry of the last function that begins up to the instruction, and sets its start. */
static uintptr_t find_entry(machine *self, uintptr_t index) {
    xphi_cursor *cursor = &self->cursor;
    if (!index || xphi_number_at(cursor, index, 4) != INDEX_FORMAT) return 0;
    uintptr_t entry = 0;
    for (uint64_t low = 0, high = xphi_number_at(cursor, index + 8, 4); low < high;) {
        uint64_t middle = (low + high) / 2;
        uintptr_t start = index + (int32_t)xphi_number_at(cursor, index + 12 + 8 * middle, 4);
        if (start > self->instruction) {
            high = middle;
        } else {
            low = middle + 1;
            self->location = start;
            entry = index + (int32_t)xphi_next_number(cursor, 4);
        }
    }
    return entry;
}

/* The size of a pointer in one of the encodings of .eh_frame. */
static int bytes_of(xphi_cursor *cursor, unsigned encoding) {
    static const int bytes[8] = {8, 0, 2, 4, 8};
    cursor->has_failed |= !bytes[encoding & 7];
    return bytes[encoding & 7];
}

/* Reads what the functions of a compilation share, up to its instructions. Returns their end. */
static uintptr_t read_common_entry(machine *self, uintptr_t entry) {
    xphi_cursor *cursor = &self->cursor;
    uintptr_t end = entry + 4 + xphi_number_at(cursor, entry, 4);
    uint64_t version = xphi_number_at(cursor, entry + 8, 1);
    char letters[8] = {0};
    for (int count = 0; count < 7 && (letters[count] = (char)xphi_next_byte(cursor));) count++;
    self->code_factor = next_unsigned(cursor);
    self->data_factor = next_signed(cursor);
    self->return_register = version == 1 ? xphi_next_byte(cursor) : next_unsigned(cursor);
    uint64_t extra_bytes = next_unsigned(cursor);
    uintptr_t instructions = cursor->at + extra_bytes;
    /* An 'S' marks a signal's frame, whose caller's registers lie in no fixed place. */
    for (const char *letter = letters + 1; *letter; letter++) {
        if (*letter == 'R') self->address_bytes = bytes_of(cursor, xphi_next_byte(cursor));
        else if (*letter == 'P') xphi_next_number(cursor, bytes_of(cursor, xphi_next_byte(cursor)));
        else if (*letter == 'L') cursor->at++;
        else if (*letter != 'B') cursor->has_failed = 1;
    }
    cursor->has_failed |= letters[0] != 'z' || !self->address_bytes;
    cursor->at = instructions;
    return end;
}

static void set_value(machine *self, uint64_t number, saved_value value) {
    if (number == FP_REGISTER) self->now.fp = value;
    if (number == self->return_register) self->now.return_address = value;
}

static void save_at_cfa(machine *self, uint64_t number, int is_signed) {
    uint64_t offset = next_leb128(&self->cursor, is_signed) * (uint64_t)self->data_factor;
    set_value(self, number, (saved_value){VALUE_AT_CFA, (int64_t)offset});
}

static void restore(machine *self, uint64_t number) {
    const frame_state *initial = &self->initial;
    set_value(self, number, number == FP_REGISTER ? initial->fp : initial->return_address);
}

static int cfa_from(uint64_t number) {
    return number == SP_REGISTER ? CFA_FROM_SP : number == FP_REGISTER ? CFA_FROM_FP : CFA_UNKNOWN;
}

/* Expressions are known in the forms of a realigned stack and of a stub in the PLT. Each begins
 * with a register and an offset. */
typedef struct {
    uint64_t bytes, base, bytes_after_offset, next_operation;
    int64_t offset;
} expression;

static expression next_expression(xphi_cursor *cursor) {
    expression found = {.bytes = next_unsigned(cursor)};
    uintptr_t end = cursor->at + found.bytes;
    found.base = (uint64_t)xphi_next_byte(cursor) - OP_FROM_REGISTER;
    found.offset = next_signed(cursor);
    found.bytes_after_offset = end - cursor->at;
    found.next_operation = xphi_next_byte(cursor);
    cursor->at = end;
    return found;
}

static void define_cfa_by_expression(machine *self) {
    expression it = next_expression(&self->cursor);
    int is_stored = it.bytes_after_offset == 1 && it.next_operation == OP_DEREFERENCE;
    self->now.cfa_offset = it.offset;
    self->now.cfa = it.base == FP_REGISTER && is_stored                          ? CFA_STORED_AT_FP
                    : it.base == SP_REGISTER && it.bytes == PLT_EXPRESSION_BYTES ? CFA_FROM_SP
                                                                                 : CFA_UNKNOWN;
}

static void save_by_expression(machine *self, int gives_address) {
    uint64_t number = next_unsigned(&self->cursor);
    expression it = next_expression(&self->cursor);
    int is_known = gives_address && it.base == FP_REGISTER && !it.bytes_after_offset;
    set_value(self, number, (saved_value){is_known ? VALUE_AT_FP : VALUE_LOST, it.offset});
}

static void run_instruction(machine *self) {
    xphi_cursor *cursor = &self->cursor;
    frame_state *now = &self->now;
    unsigned code = xphi_next_byte(cursor), operand = code & 63;
    switch (code > 63 ? code - operand : code) {
    case ADVANCE: self->location += operand * self->code_factor; break;
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4:
        self->location += xphi_next_number(cursor, 1 << (code - ADVANCE_1)) * self->code_factor;
        break;
    case OFFSET: save_at_cfa(self, operand, 0); break;
    case OFFSET_EXTENDED: save_at_cfa(self, next_unsigned(cursor), 0); break;
    case OFFSET_EXTENDED_SIGNED: save_at_cfa(self, next_unsigned(cursor), 1); break;
    case RESTORE: restore(self, operand); break;
    case RESTORE_EXTENDED: restore(self, next_unsigned(cursor)); break;
    case SAME_VALUE:
        set_value(self, next_unsigned(cursor), (saved_value){VALUE_IN_REGISTER});
        break;
    case UNDEFINED:
    case REGISTER:
        set_value(self, next_unsigned(cursor), (saved_value){VALUE_LOST});
        if (code == REGISTER) next_unsigned(cursor);
        break;
    case EXPRESSION:
    case VALUE_EXPRESSION: save_by_expression(self, code == EXPRESSION); break;
    case REMEMBER_STATE:
        if (self->saved_count < MOST_SAVED_STATES) self->saved[self->saved_count++] = *now;
        else cursor->has_failed = 1;
        break;
    case RESTORE_STATE:
        if (self->saved_count) *now = self->saved[--self->saved_count];
        else cursor->has_failed = 1;
        break;
    case DEF_CFA_REGISTER: now->cfa = cfa_from(next_unsigned(cursor)); break;
    case DEF_CFA: now->cfa = cfa_from(next_unsigned(cursor)); /* falls through */
    case DEF_CFA_OFFSET: now->cfa_offset = (int64_t)next_unsigned(cursor); break;
    case DEF_CFA_SIGNED: now->cfa = cfa_from(next_unsigned(cursor)); /* falls through */
    case DEF_CFA_OFFSET_SIGNED:
        now->cfa_offset = (int64_t)(next_leb128(cursor, 1) * (uint64_t)self->data_factor);
        break;
    case DEF_CFA_EXPRESSION: define_cfa_by_expression(self); break;
    case ARGUMENTS_SIZE: next_unsigned(cursor); break;
    case NOP:
    case NEGATE_RETURN_STATE: break;
    default: cursor->has_failed = 1;
    }
}

static void run_until(machine *self, uintptr_t end) {
    xphi_cursor *cursor = &self->cursor;
    for (int step = 0; cursor->at < end && self->location <= self->instruction; step++) {
        if ((cursor->has_failed |= step == MOST_STEPS)) return;
        run_instruction(self);
    }
}

static xphi_frame_rule packed(const frame_state *state) {
    xphi_frame_rule rule = {.word = 0};
    rule.cfa_offset = state->cfa_offset;
    rule.fp_slot = state->fp.offset / WORD_BYTES;
    rule.return_slot = state->return_address.offset / WORD_BYTES;
    rule.fp = (uint64_t)state->fp.kind;
    rule.return_address = (uint64_t)state->return_address.kind;
    int fits = rule.cfa_offset == state->cfa_offset &&
               rule.fp_slot * WORD_BYTES == state->fp.offset &&
               rule.return_slot * WORD_BYTES == state->return_address.offset;
    rule.cfa = fits ? (uint64_t)state->cfa : CFA_UNKNOWN;
    return rule;
}

xphi_frame_rule xphi_frame_rule_at(uintptr_t elf_header, uintptr_t instruction) {
    const xphi_frame_rule unknown = {.word = 0};
    machine self = {.instruction = instruction};
    xphi_cursor *cursor = &self.cursor;
    uintptr_t entry = find_entry(&self, index_of(cursor, elf_header)), start = self.location;
    if (!entry) return unknown;
    uintptr_t end = entry + 4 + xphi_number_at(cursor, entry, 4);
    run_until(&self, read_common_entry(&self, entry + 4 - xphi_next_number(cursor, 4)));
    self.initial = self.now;
    uint64_t length = xphi_number_at(cursor, entry + 8 + self.address_bytes, self.address_bytes);
    if (instruction - start >= length) return unknown;
    uint64_t extra_bytes = next_unsigned(cursor);
    cursor->at += extra_bytes;
    run_until(&self, end);
    return cursor->has_failed ? unknown : packed(&self.now);
}
