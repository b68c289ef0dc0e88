/* Stands for an accelerator's library: it has memory of its own, and every call waits. */
#include <stdlib.h>
#include <string.h>

static double *memory;

int upload(const double *values, size_t count) {
    free(memory);
    if (!(memory = malloc(count * sizeof *memory))) return -1;
    memcpy(memory, values, count * sizeof *memory);
    return 0;
}

/* Iterates the logistic map: three floating-point operations for each value and round. */
void iterate(size_t count, int rounds) {
    for (int round = 0; round < rounds; round++)
        for (size_t i = 0; i < count; i++) memory[i] = 2.5 * memory[i] * (1 - memory[i]);
}

void download(double *values, size_t count) { memcpy(values, memory, count * sizeof *values); }
