/* Plain C for any processor. The compiler vectorises the four-lane records where it can. */
#include <math.h>

#include "path.h"

#define TARGET
#define WIDTH 1
#ifdef FP_FAST_FMA
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

typedef double wide;

static inline wide wide_set(double value) { return value; }
static inline wide wide_load(const double *from) { return *from; }
static inline void wide_store(double *to, wide value) { *to = value; }
static inline double wide_sum(wide value) { return value; }
static inline wide wide_if_less(wide a, wide b, wide value) { return a < b ? value : 0; }
static inline wide wide_first(ptrdiff_t count, wide value) { return count > 0 ? value : 0; }

static inline wide wide_fma(wide a, wide b, wide c) { return HAS_FMA ? fma(a, b, c) : a * b + c; }

static inline void wide_root(wide square, wide *root, wide *per_root) {
    *root = sqrt(square);
    *per_root = 1 / *root;
}

/* Stores the offset of the table row that holds `steps`, and returns the fraction beyond it. */
static inline wide wide_locate(wide steps, wide last, int32_t *offset) {
    const wide bounded = steps < last ? steps : last;
    const int32_t row = (int32_t)bounded;
    *offset = 8 * row;
    return bounded - row;
}

/* Transposes four numbers of each row, from its column `first` on. */
static inline void wide_columns(const double *const rows[WIDTH], int first, wide columns[4]) {
    for (int column = 0; column < 4; column++)
        columns[column] = rows[0][first + column];
}

/* Packs those of the first `count` distances that are within the cutoff. Returns a bit for each. */
static inline unsigned wide_keep(ptrdiff_t count, wide r2, wide cutoff2, double *distance2) {
    *distance2 = r2;
    return count > 0 && r2 <= cutoff2;
}

typedef struct {
    double x, y, z, w;
} quad;

static inline quad quad_of(double xyz, double w) { return (quad){xyz, xyz, xyz, w}; }
static inline quad quad_set(double value) { return quad_of(value, value); }

static inline quad quad_load(const double *from) {
    return (quad){from[0], from[1], from[2], from[3]};
}

static inline quad quad_add(quad a, quad b) {
    return (quad){a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

static inline quad quad_sub(quad a, quad b) {
    return (quad){a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w};
}

static inline quad quad_mul(quad a, quad b) {
    return (quad){a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}

static inline void quad_store(double *to, quad value) {
    to[0] = value.x, to[1] = value.y, to[2] = value.z, to[3] = value.w;
}

static inline quad quad_fma(quad a, quad b, quad c) {
    return (quad){wide_fma(a.x, b.x, c.x), wide_fma(a.y, b.y, c.y), wide_fma(a.z, b.z, c.z),
                  wide_fma(a.w, b.w, c.w)};
}

static inline quad quad_fnma(quad a, quad b, quad c) {
    return quad_fma(quad_mul(a, quad_set(-1)), b, c);
}

typedef float floats;

static inline floats floats_fma(floats a, floats b, floats c) { return a * b + c; }

/* Packs those of the first `count` atoms that are within reach and are the centre's to list. */
static inline int floats_keep(ptrdiff_t count, floats r2, float reach2, comd_centre centre,
                              const int32_t *atoms, int32_t *found) {
    *found = *atoms;
    return (count > 0) & (r2 <= reach2) & ((*atoms > centre.atom) | (*atoms < centre.share_first));
}

#include "passes.h"
#include "scan.h"

static int is_supported(void) { return 1; }

const comd_path comd_path_portable = {"portable", is_supported, scan, pair_pass, embedding_pass};
