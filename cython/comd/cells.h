/* Link cells. x runs fastest, so a stretch of cells along x is one run of sorted atoms. */
#ifndef COMD_CELLS_H
#define COMD_CELLS_H

#include <stdint.h>

typedef struct {
    double origin[3];
    double per_length[3]; /* cells per Å; along y and z a cell is at least `reach` wide */
    int32_t shape[3];
    double reach; /* cutoff plus skin, Å */
} comd_grid;

typedef struct {
    comd_grid grid;
    const int32_t *starts; /* per cell, and one more: where its atoms begin in `order` */
    const int32_t *order;
} comd_cells;

static inline int32_t comd_cell_along(const comd_grid *grid, int axis, double coordinate) {
    const double cell = (coordinate - grid->origin[axis]) * grid->per_length[axis];
    const int32_t last = grid->shape[axis] - 1;
    return cell >= last ? last : cell > 0 ? (int32_t)cell : 0;
}

/* A stable counting sort. */
void comd_sort_into_cells(const comd_grid *grid, const double *positions, int columns,
                          int32_t count, int32_t *starts, int32_t *order);

#endif
