/* The text that sensors give. Both parsers take a NUL-terminated string and ignore the locale. */
#ifndef XPHI_PARSE_H
#define XPHI_PARSE_H

#include "source.h"

/* Whitespace-separated, non-negative decimal integers; a word of letters after a number is its
 * unit, as in "27725 J". Returns their count, or -1 for other text or more than `most`. */
int xphi_parse_integers(const char *text, xphi_value *values, int most);

/* One finite, non-negative number, bare or with W, watts, mW or kW. Returns 0, or -1. */
int xphi_parse_watts(const char *text, double *watts);

const char *xphi_skip_space(const char *text);

#endif
