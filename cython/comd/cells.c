#include "cells.h"

#include <stddef.h>
#include <string.h>

static inline int32_t cell_of(const comd_grid *grid, const double *position) {
    int32_t cell = 0;
    for (int axis = 2; axis >= 0; axis--)
        cell = cell * grid->shape[axis] + comd_cell_along(grid, axis, position[axis]);
    return cell;
}

void comd_sort_into_cells(const comd_grid *grid, const double *positions, int columns,
                          int32_t count, int32_t *restrict starts, int32_t *restrict order) {
    const int32_t cells = grid->shape[0] * grid->shape[1] * grid->shape[2];
    memset(starts, 0, ((size_t)cells + 1) * sizeof *starts);
    for (ptrdiff_t i = 0; i < count; i++)
        starts[cell_of(grid, positions + columns * i)]++;
    for (int32_t cell = 1; cell <= cells; cell++)
        starts[cell] += starts[cell - 1];
    /* Each entry now marks its cell's end; filling backwards leaves it at the start. */
    for (ptrdiff_t i = count - 1; i >= 0; i--)
        order[--starts[cell_of(grid, positions + columns * i)]] = (int32_t)i;
}
