#include "parse.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char DIGITS[] = "0123456789";
static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

static int is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

const char *xphi_skip_space(const char *text) {
    while (is_space(*text)) text++;
    return text;
}

static const char *parse_integer(const char *text, int64_t *value) {
    if (*text < '0' || *text > '9') return NULL;
    for (*value = 0; *text >= '0' && *text <= '9'; text++) {
        if (__builtin_mul_overflow(*value, 10, value)) return NULL;
        if (__builtin_add_overflow(*value, *text - '0', value)) return NULL;
    }
    return text;
}

int xphi_parse_integers(const char *text, xphi_value *values, int most) {
    int count = 0;
    for (text = xphi_skip_space(text); *text; text = xphi_skip_space(text)) {
        if (count == most) return -1;
        text = parse_integer(text, &values[count++].integer);
        if (!text || (*text && !is_space(*text))) return -1;
        text = xphi_skip_space(text);
        if (*text > '9') {
            text += strspn(text, LETTERS);
            if (*text && !is_space(*text)) return -1;
        }
    }
    return count;
}

static locale_t c_locale;
static void make_c_locale(void) { c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

static double watts_per_unit(const char *unit, size_t length) {
    static const struct {
        const char *name;
        double watts;
    } UNITS[] = {{"", 1},     {"W", 1},     {"w", 1},     {"watt", 1}, {"Watt", 1},
                 {"watts", 1}, {"Watts", 1}, {"mW", 1e-3}, {"kW", 1e3}};
    for (size_t i = 0; i < sizeof UNITS / sizeof *UNITS; i++) {
        if (strlen(UNITS[i].name) == length && !memcmp(UNITS[i].name, unit, length)) {
            return UNITS[i].watts;
        }
    }
    return NAN;
}

int xphi_parse_watts(const char *text, double *watts) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    if (!strncmp(text, BYTE_ORDER_MARK, 3)) text += 3;
    text = xphi_skip_space(text);
    text += *text == '+'; /* bench meters print "+1.2345E+02" */
    /* strtod alone would also take "nan", a sign and hexadecimal. */
    if (!c_locale || !strspn(text + (*text == '.'), DIGITS) || strpbrk(text, "xX")) return -1;
    char *end;
    double number = strtod_l(text, &end, c_locale);
    const char *unit = xphi_skip_space(end);
    size_t unit_length = strspn(unit, LETTERS);
    number *= watts_per_unit(unit, unit_length);
    if (*xphi_skip_space(unit + unit_length) || !isfinite(number)) return -1;
    *watts = number;
    return 0;
}
