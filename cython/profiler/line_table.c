/* Reads the line table of a code object of CPython 3.11 and later. */
#include "python_stack.h"

static int signed_varint(const unsigned char *at, const unsigned char *end) {
    unsigned value = 0;
    for (int shift = 0; at < end && shift < 30; shift += 6) {
        value |= (unsigned)(*at & 63) << shift;
        if (!(*at++ & 64)) break;
    }
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

/* Only an entry's first byte has its top bit set. It holds the entry's form and length. */
int xphi_line_at(const unsigned char *line_table, size_t size, int first_line, size_t offset) {
    enum { SAME_LINE = 10, TWO_LINES_ON = 12, NO_COLUMNS = 13, LONG_FORM = 14 };
    const unsigned char *end = line_table + size;
    int line = first_line;
    size_t covered = 0;
    for (const unsigned char *at = line_table; at < end && covered <= offset; at++) {
        if (!(*at & 128)) continue;
        int form = *at >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM) line += signed_varint(at + 1, end);
        if (form >= SAME_LINE && form <= TWO_LINES_ON) line += form - SAME_LINE;
        covered += 2 * (size_t)((*at & 7) + 1);
    }
    return line;
}
