/* AVX-512. path_portable.c says what each operation means. */
#include "path.h"

#ifdef COMD_HAS_X86_PATHS

#define TARGET __attribute__((target("avx512f,avx512vl,avx512dq,avx2,fma,bmi,bmi2,popcnt")))
#define WIDTH 8

#include "quad_x86.h"

typedef __m512d wide;

INLINE wide wide_set(double value) { return _mm512_set1_pd(value); }
INLINE wide wide_load(const double *from) { return _mm512_loadu_pd(from); }
INLINE void wide_store(double *to, wide value) { _mm512_storeu_pd(to, value); }
INLINE wide wide_fma(wide a, wide b, wide c) { return _mm512_fmadd_pd(a, b, c); }
INLINE double wide_sum(wide value) { return _mm512_reduce_add_pd(value); }

INLINE unsigned first_lanes(ptrdiff_t count) { return _bzhi_u32(0xffff, count < 16 ? count : 16); }

INLINE wide wide_first(ptrdiff_t count, wide value) {
    return _mm512_maskz_mov_pd((__mmask8)first_lanes(count), value);
}

INLINE wide wide_if_less(wide a, wide b, wide value) {
    return _mm512_maskz_mov_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), value);
}

/* A 14-bit estimate y, corrected by the series of (1 - e)^(-1/2) with e = 1 - xy². The terms up
 * to e³ leave 2^-54, and cost a third of a square root and a division. */
INLINE void wide_root(wide square, wide *root, wide *per_root) {
    const wide estimate = _mm512_rsqrt14_pd(square);
    const wide e = _mm512_fnmadd_pd(square * estimate, estimate, wide_set(1));
    const wide series = wide_fma(wide_fma(wide_set(5. / 16), e, wide_set(3. / 8)), e, wide_set(.5));
    *per_root = wide_fma(estimate * e, series, estimate);
    *root = square * *per_root;
}

INLINE wide wide_locate(wide steps, wide last, int32_t *offsets) {
    const wide bounded = _mm512_min_pd(steps, last); /* NaN gives `last` */
    _mm256_storeu_si256((__m256i *)offsets, _mm256_slli_epi32(_mm512_cvttpd_epi32(bounded), 3));
    return _mm512_reduce_pd(bounded, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}

INLINE wide load_halves(const double *low, const double *high) {
    return _mm512_insertf64x4(_mm512_castpd256_pd512(quad_load(low)), quad_load(high), 1);
}

INLINE void wide_columns(const double *const rows[WIDTH], int first, wide columns[4]) {
    const wide rows02 = load_halves(rows[0] + first, rows[2] + first);
    const wide rows13 = load_halves(rows[1] + first, rows[3] + first);
    const wide rows46 = load_halves(rows[4] + first, rows[6] + first);
    const wide rows57 = load_halves(rows[5] + first, rows[7] + first);
    const wide even_low = _mm512_unpacklo_pd(rows02, rows13);
    const wide even_high = _mm512_unpacklo_pd(rows46, rows57);
    const wide odd_low = _mm512_unpackhi_pd(rows02, rows13);
    const wide odd_high = _mm512_unpackhi_pd(rows46, rows57);
    columns[0] = _mm512_shuffle_f64x2(even_low, even_high, 0x88);
    columns[1] = _mm512_shuffle_f64x2(odd_low, odd_high, 0x88);
    columns[2] = _mm512_shuffle_f64x2(even_low, even_high, 0xdd);
    columns[3] = _mm512_shuffle_f64x2(odd_low, odd_high, 0xdd);
}

INLINE unsigned wide_keep(ptrdiff_t count, wide r2, wide cutoff2, double *distance2) {
    const __mmask8 mask =
        _mm512_mask_cmp_pd_mask((__mmask8)first_lanes(count), r2, cutoff2, _CMP_LE_OQ);
    /* Compressing straight into memory is microcoded on AMD processors. */
    wide_store(distance2, _mm512_maskz_compress_pd(mask, r2));
    return _cvtmask8_u32(mask);
}

typedef __m512 floats;

#define floats_fma _mm512_fmadd_ps

INLINE int floats_keep(ptrdiff_t count, floats r2, float reach2, comd_centre centre,
                       const int32_t *atoms, int32_t *found) {
    const __m512i others = _mm512_loadu_si512(atoms);
    /* Unsigned, so that atoms before the share wrap round and count as later. */
    const __mmask16 ours = _mm512_mask_cmpgt_epu32_mask(
        (__mmask16)first_lanes(count),
        _mm512_sub_epi32(others, _mm512_set1_epi32(centre.share_first)),
        _mm512_set1_epi32(centre.atom - centre.share_first));
    const __mmask16 mask = _mm512_mask_cmp_ps_mask(ours, r2, _mm512_set1_ps(reach2), _CMP_LE_OQ);
    _mm512_storeu_si512(found, _mm512_maskz_compress_epi32(mask, others));
    return __builtin_popcount(mask);
}

#include "passes.h"
#include "scan.h"

static int is_supported(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("bmi2");
}

const comd_path comd_path_avx512 = {"avx512", is_supported, scan, pair_pass, embedding_pass};

#endif
