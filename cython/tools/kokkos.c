/* Turns Kokkos's regions and kernels into regions. Kokkos finds these functions by name in the
 * library that KOKKOS_TOOLS_LIBS names. */
#include <stdint.h>
#include <stdio.h>

#include "core/xphi.h"

/* The highest byte of a device's id is its back end. */
enum { SERIAL = 0, OPENMP = 1, HPX = 5, THREADS = 6, BACK_END_SHIFT = 24 };

void kokkosp_push_profile_region(const char *name) { xphi_begin(name); }
void kokkosp_pop_profile_region(void) { xphi_end(NULL); }

static void begin_kernel(const char *name, uint32_t device) {
    uint32_t back_end = device >> BACK_END_SHIFT;
    if (back_end == SERIAL || back_end == OPENMP || back_end == HPX || back_end == THREADS)
        return xphi_begin(name);
    char launch[1024];
    snprintf(launch, sizeof launch, "%.1000s (launch)", name);
    xphi_begin(launch);
}

#define KERNEL_HOOKS(pattern)                                                                  \
    void kokkosp_begin_parallel_##pattern(const char *name, uint32_t device, uint64_t *id) {   \
        *id = 0;                                                                               \
        begin_kernel(name, device);                                                            \
    }                                                                                          \
    void kokkosp_end_parallel_##pattern(uint64_t id) { (void)id, xphi_end(NULL); }

KERNEL_HOOKS(for)
KERNEL_HOOKS(reduce)
KERNEL_HOOKS(scan)

/* Unless told otherwise, Kokkos waits for the device around each kernel once a tool is loaded. */
void kokkosp_request_tool_settings(uint32_t count, _Bool *requires_global_fencing) {
    if (count) *requires_global_fencing = 0;
}
