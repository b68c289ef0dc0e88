#define _GNU_SOURCE
#include <omp.h>
#include <stddef.h>
#include <sys/mman.h>

/* Exactly one page fault for each page. */
void touch(long pages) {
    char *memory = mmap(NULL, pages * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * 4096] = 1;
    munmap(memory, pages * 4096);
}

void touch_on_threads(long pages, int threads) {
#pragma omp parallel num_threads(threads)
    touch(pages);
}

/* Spins, and touches `pages` whenever the steps asked for, [0], pass those done, [1]. */
void touch_when_asked(volatile long *steps, long pages) {
    while (steps[0] >= 0)
        if (steps[0] > steps[1]) {
            touch(pages);
            steps[1]++;
        }
}

double first_loop(long steps, double x) {
    for (long i = 0; i < steps; i++) x = x / 1.0000001 + 0.5; /* first C line */
    return x;
}

double second_loop(long steps, double x) {
    for (long i = 0; i < steps; i++) x = x / 1.0000002 + 0.25; /* second C line */
    return x;
}
