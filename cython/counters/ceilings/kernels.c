#include "kernels.h"

#include "core/clock.h"

enum { STEPS = 20000 };

/* Enough independent sums to fill every pipeline, and few enough to stay in registers. */
#define TWELVE(F, p) \
    F(p##0) F(p##1) F(p##2) F(p##3) F(p##4) F(p##5) F(p##6) F(p##7) F(p##8) F(p##9) F(p##a) F(p##b)
#ifdef __aarch64__
#define EACH_SUM(F) TWELVE(F, x) TWELVE(F, y)
#else
#define EACH_SUM(F) TWELVE(F, x)
#endif

/* Volatile, so that the compiler can neither merge the sums nor drop them. */
static volatile double seed = 0.5, sink;

#define DECLARE(sum) vector sum = zero + seed;
#define ADVANCE(sum) sum = sum * factor + addend;
#define COLLECT(sum) zero += sum;
#define COUNT(sum) +1

#define DEFINE_KERNELS(name, bytes, attributes)                                       \
    attributes static double multiply_add_##name(void) {                              \
        typedef double vector __attribute__((vector_size(bytes)));                    \
        vector zero = {0}, factor = zero + seed, addend = zero + seed;                \
        EACH_SUM(DECLARE)                                                             \
        for (int step = 0; step < STEPS; step++) { EACH_SUM(ADVANCE) }                \
        EACH_SUM(COLLECT)                                                             \
        for (size_t lane = 0; lane < bytes / sizeof(double); lane++) sink = zero[lane]; \
        return 2.0 * STEPS * (0 EACH_SUM(COUNT)) * (bytes / sizeof(double));          \
    }                                                                                 \
    attributes static void triad_##name(char *a, const char *b, const char *c) {      \
        typedef double vector __attribute__((vector_size(bytes)));                    \
        double factor = seed;                                                         \
        for (size_t i = 0; i < XPHI_BLOCK_BYTES / bytes; i++)                         \
            ((vector *)a)[i] = ((const vector *)b)[i] + factor * ((const vector *)c)[i]; \
    }

typedef struct {
    const char *name;
    double (*multiply_add)(void);
    void (*triad)(char *a, const char *b, const char *c);
} kernel_set;

DEFINE_KERNELS(plain, 16, )
#ifdef __x86_64__
DEFINE_KERNELS(avx, 32, __attribute__((target("avx"))))
DEFINE_KERNELS(fma, 32, __attribute__((target("avx,fma"))))
DEFINE_KERNELS(avx512, 64, __attribute__((target("avx512f"))))
#endif

static kernel_set widest_kernels(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return (kernel_set){"AVX-512", multiply_add_avx512, triad_avx512};
    if (__builtin_cpu_supports("fma")) return (kernel_set){"AVX+FMA", multiply_add_fma, triad_fma};
    if (__builtin_cpu_supports("avx")) return (kernel_set){"AVX", multiply_add_avx, triad_avx};
#endif
    return (kernel_set){"128-bit vectors", multiply_add_plain, triad_plain};
}

const char *xphi_instruction_set(void) { return widest_kernels().name; }

double xphi_multiply_add(int64_t deadline_ns) {
    kernel_set kernels = widest_kernels();
    double flops = 0;
    do flops += kernels.multiply_add();
    while (xphi_monotonic_ns() < deadline_ns);
    return flops;
}

double xphi_triad(void *memory, size_t blocks_per_array, int in_place, int64_t deadline_ns) {
    kernel_set kernels = widest_kernels();
    size_t stride_bytes = blocks_per_array * XPHI_BLOCK_BYTES + XPHI_GAP_BYTES, blocks = 0;
    /* Whole passes, or the next call would begin on blocks that are still in the cache. */
    do {
        for (size_t block = 0; block < blocks_per_array; block++, blocks++) {
            char *a = (char *)memory + block * XPHI_BLOCK_BYTES;
            kernels.triad(a, in_place ? a : a + stride_bytes, a + 2 * stride_bytes);
        }
    } while (xphi_monotonic_ns() < deadline_ns);
    return 3.0 * (double)blocks * XPHI_BLOCK_BYTES;
}
