/* The search for an atom's neighbours, written once and compiled by each vector path.
 *
 * The including file defines TARGET, and the type `floats` with its operations. */
#include <string.h>

static inline TARGET floats floats_load(const float *from) {
    floats loaded;
    memcpy(&loaded, from, sizeof loaded);
    return loaded;
}

static TARGET int32_t scan(const comd_sorted *all, const comd_centre *own, int32_t runs[][2],
                           int run_count, int32_t *restrict found) {
    const comd_sorted sorted = *all;
    const comd_centre centre = *own;
    ptrdiff_t count = 0;
    for (int run = 0; run < run_count; run++)
        for (ptrdiff_t k = runs[run][0], end = runs[run][1]; k < end;
             k += sizeof(floats) / sizeof(float)) {
            const floats x = floats_load(sorted.x + k) - centre.x;
            const floats y = floats_load(sorted.y + k) - centre.y;
            const floats z = floats_load(sorted.z + k) - centre.z;
            const floats r2 = floats_fma(z, z, floats_fma(y, y, x * x));
            count +=
                floats_keep(end - k, r2, sorted.reach2, centre, sorted.atom + k, found + count);
        }
    return (int32_t)count;
}
