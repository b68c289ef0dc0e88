/* AVX2 with FMA. path_portable.c says what each operation means.
 *
 * Rows are loaded whole and transposed, because gather instructions are slow on AMD processors
 * and, with current microcode, on many of Intel's. */
#include "path.h"

#ifdef COMD_HAS_X86_PATHS

#define TARGET __attribute__((target("avx2,fma,bmi,popcnt")))
#define WIDTH 4

#include "quad_x86.h"

typedef __m256d wide;

#define wide_set quad_set
#define wide_load quad_load
#define wide_store quad_store
#define wide_fma quad_fma

/* For each mask, the permutation that moves the chosen lanes to the front. */
static int32_t front_of_eight[256][8] __attribute__((aligned(32)));
static int32_t front_of_four_doubles[16][8] __attribute__((aligned(32)));

__attribute__((constructor)) static void tabulate_permutations(void) {
    for (int mask = 0; mask < 256; mask++)
        for (int lane = 0, kept = 0; lane < 8; lane++)
            if (mask >> lane & 1)
                front_of_eight[mask][kept++] = lane;
    for (int mask = 0; mask < 16; mask++)
        for (int half = 0; half < 8; half++)
            front_of_four_doubles[mask][half] = 2 * front_of_eight[mask][half / 2] + half % 2;
}

INLINE __m256i load_eight(const int32_t *from) { return _mm256_loadu_si256((const __m256i *)from); }

INLINE double wide_sum(wide value) { return (value[0] + value[1]) + (value[2] + value[3]); }

INLINE wide wide_if_less(wide a, wide b, wide value) {
    return _mm256_and_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ), value);
}

INLINE wide wide_first(ptrdiff_t count, wide value) {
    const wide lanes = _mm256_setr_pd(0, 1, 2, 3);
    return count >= WIDTH ? value : wide_if_less(lanes, wide_set((double)count), value);
}

INLINE void wide_root(wide square, wide *root, wide *per_root) {
    *root = _mm256_sqrt_pd(square);
    *per_root = wide_set(1) / *root;
}

INLINE wide wide_locate(wide steps, wide last, int32_t *offsets) {
    const wide bounded = _mm256_min_pd(steps, last); /* NaN gives `last` */
    const __m128i rows = _mm256_cvttpd_epi32(bounded);
    _mm_storeu_si128((__m128i *)offsets, _mm_slli_epi32(rows, 3));
    return bounded - _mm256_cvtepi32_pd(rows);
}

INLINE wide load_halves(const double *low, const double *high) {
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(low)), _mm_loadu_pd(high), 1);
}

INLINE void wide_columns(const double *const rows[WIDTH], int first, wide columns[4]) {
    for (int column = 0; column < 4; column += 2) {
        const wide even = load_halves(rows[0] + first + column, rows[2] + first + column);
        const wide odd = load_halves(rows[1] + first + column, rows[3] + first + column);
        columns[column] = _mm256_unpacklo_pd(even, odd);
        columns[column + 1] = _mm256_unpackhi_pd(even, odd);
    }
}

INLINE unsigned wide_keep(ptrdiff_t count, wide r2, wide cutoff2, double *distance2) {
    const int mask = _mm256_movemask_pd(_mm256_cmp_pd(r2, cutoff2, _CMP_LE_OQ)) &
                     (count >= WIDTH ? 15 : (1 << count) - 1);
    const __m256i halves = load_eight(front_of_four_doubles[mask]);
    _mm256_storeu_ps((float *)distance2, _mm256_permutevar8x32_ps(_mm256_castpd_ps(r2), halves));
    return (unsigned)mask;
}

typedef __m256 floats;

#define floats_fma _mm256_fmadd_ps

INLINE int floats_keep(ptrdiff_t count, floats r2, float reach2, comd_centre centre,
                       const int32_t *atoms, int32_t *found) {
    const __m256i others = load_eight(atoms);
    const __m256i ours = _mm256_cmpgt_epi32(others, _mm256_set1_epi32(centre.atom)) |
                         _mm256_cmpgt_epi32(_mm256_set1_epi32(centre.share_first), others);
    const floats within = _mm256_cmp_ps(r2, _mm256_set1_ps(reach2), _CMP_LE_OQ);
    const int mask = _mm256_movemask_ps(_mm256_and_ps(within, _mm256_castsi256_ps(ours))) &
                     (count >= 8 ? 255 : (1 << count) - 1);
    const __m256i kept = _mm256_permutevar8x32_epi32(others, load_eight(front_of_eight[mask]));
    _mm256_storeu_si256((__m256i *)found, kept);
    return __builtin_popcount(mask);
}

#include "passes.h"
#include "scan.h"

static int is_supported(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __builtin_cpu_supports("bmi");
}

const comd_path comd_path_avx2 = {"avx2", is_supported, scan, pair_pass, embedding_pass};

#endif
