#define _GNU_SOURCE
#include <sys/mman.h>

#include "xphi_device_counters.h"

void kernel(int64_t *block, long words, long pages, int counts) {
#pragma omp target map(tofrom : block[0 : words])
    {
        if (counts) xphi_device_counters_start(block);
#pragma omp parallel num_threads(3)
        {
            char *memory = mmap(0, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
            for (long page = 0; page < pages; page++) memory[page * 4096] = 1;
            munmap(memory, pages * 4096);
        }
        if (counts) xphi_device_counters_stop(block);
    }
}
