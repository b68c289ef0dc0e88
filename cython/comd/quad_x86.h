/* An atom's record as one 256-bit vector, for the AVX2 and AVX-512 paths. */
#include <immintrin.h>

#define HAS_FMA 1
#define INLINE static inline TARGET

typedef __m256d quad;

INLINE quad quad_set(double value) { return _mm256_set1_pd(value); }
INLINE quad quad_of(double xyz, double w) { return _mm256_blend_pd(quad_set(xyz), quad_set(w), 8); }
INLINE quad quad_load(const double *from) { return _mm256_loadu_pd(from); }
INLINE void quad_store(double *to, quad value) { _mm256_storeu_pd(to, value); }
INLINE quad quad_add(quad a, quad b) { return _mm256_add_pd(a, b); }
INLINE quad quad_sub(quad a, quad b) { return _mm256_sub_pd(a, b); }
INLINE quad quad_mul(quad a, quad b) { return _mm256_mul_pd(a, b); }
INLINE quad quad_fma(quad a, quad b, quad c) { return _mm256_fmadd_pd(a, b, c); }
INLINE quad quad_fnma(quad a, quad b, quad c) { return _mm256_fnmadd_pd(a, b, c); }
