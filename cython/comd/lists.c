#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1 /* for mremap */
#endif

#include "lists.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
    const comd_path *path;
    comd_share_lists *shares;
    const double *positions;
    const comd_cells *cells;
    comd_sorted sorted;
} list_job;

/* Evaluates to 0 if memory is short. Spare capacity is never touched, so it costs no pages. */
#define RESERVE(array, capacity, needed)                                                           \
    ((needed) <= (capacity) ||                                                                     \
     ((array) = grown((array), &(capacity), (needed), sizeof *(array))) != NULL)

static void release(void *array, size_t bytes) {
    if (array)
        munmap(array, bytes);
}

/* Moves the array's pages, where realloc might copy them and so hold the array twice. */
static void *grown(void *array, size_t *capacity, size_t needed, size_t element_bytes) {
    const size_t old_bytes = *capacity * element_bytes;
    *capacity = needed + needed / 4 + 1024;
    const size_t bytes = *capacity * element_bytes;
    void *larger =
        array ? mremap(array, old_bytes, bytes, MREMAP_MAYMOVE)
              : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (larger != MAP_FAILED) {
        /* Every pass streams through the lists, and prefetching stops at the end of a page. */
        madvise(larger, bytes, MADV_HUGEPAGE);
        return larger;
    }
    release(array, old_bytes);
    *capacity = 0;
    return NULL;
}

static void copy_in_cell_order(void *shared, comd_share share) {
    const list_job *job = shared;
    const double *origin = job->cells->grid.origin;
    for (int32_t k = share.first; k < share.end; k++) {
        const int32_t atom = job->cells->order[k];
        const double *position = job->positions + 4 * (ptrdiff_t)atom;
        job->sorted.x[k] = (float)(position[0] - origin[0]);
        job->sorted.y[k] = (float)(position[1] - origin[1]);
        job->sorted.z[k] = (float)(position[2] - origin[2]);
        job->sorted.atom[k] = atom;
    }
}

/* Finds the runs of sorted atoms that can hold neighbours. Returns how many atoms they have. */
static size_t find_runs(const comd_cells *cells, const double *position, int32_t runs[9][2],
                        int *run_count) {
    const comd_grid *grid = &cells->grid;
    const int32_t x_first = comd_cell_along(grid, 0, position[0] - grid->reach);
    const int32_t x_last = comd_cell_along(grid, 0, position[0] + grid->reach);
    const int32_t own_y = comd_cell_along(grid, 1, position[1]);
    const int32_t own_z = comd_cell_along(grid, 2, position[2]);
    size_t atoms = 0;
    int count = 0;
    for (int32_t z = own_z - (own_z > 0); z <= own_z + 1 && z < grid->shape[2]; z++)
        for (int32_t y = own_y - (own_y > 0); y <= own_y + 1 && y < grid->shape[1]; y++) {
            const int32_t *line = cells->starts + (z * grid->shape[1] + y) * grid->shape[0];
            runs[count][0] = line[x_first];
            runs[count++][1] = line[x_last + 1];
            atoms += (size_t)(line[x_last + 1] - line[x_first]);
        }
    *run_count = count;
    return atoms;
}

/* Returns how many of the first neighbours fit in one row, and sets the row's base.
 *
 * A row's last vector reads on into the next rows, and must find valid atoms there. The base is
 * therefore as low as it can be: either 0, or so low that any 16 bits stay within the atoms. */
static int32_t fit_row(const int32_t *neighbours, int32_t count, int32_t *base) {
    for (int32_t taken = count < COMD_ROW_PAIRS ? count : COMD_ROW_PAIRS;; taken--) {
        int32_t lowest = INT32_MAX, highest = 0;
        for (int32_t k = 0; k < taken; k++) {
            lowest = neighbours[k] < lowest ? neighbours[k] : lowest;
            highest = neighbours[k] > highest ? neighbours[k] : highest;
        }
        *base = highest > UINT16_MAX ? highest - UINT16_MAX : 0;
        if (lowest >= *base)
            return taken;
    }
}

static int append_rows(comd_list *list, int32_t atom, const int32_t *neighbours, int32_t count) {
    while (count > 0) {
        if (!RESERVE(list->rows, list->row_capacity, list->row_count + 1) ||
            !RESERVE(list->listed, list->listed_capacity,
                     list->listed_count + COMD_ROW_PAIRS + COMD_SLACK))
            return 0;
        int32_t base;
        const int32_t taken = fit_row(neighbours, count, &base);
        uint16_t *listed = list->listed + list->listed_count;
        for (int32_t k = 0; k < taken; k++)
            listed[k] = (uint16_t)(neighbours[k] - base);
        list->rows[list->row_count++] = (comd_row){atom, base, taken, 0};
        list->listed_count += (size_t)taken;
        neighbours += taken;
        count -= taken;
    }
    return 1;
}

/* Moves the neighbours that lie outside the share from `found` to `outside`, and counts them. */
static int32_t move_outsiders(int32_t *found, int32_t count, comd_share share, int32_t *outside) {
    const uint32_t first = (uint32_t)share.first, length = (uint32_t)share.end - first;
    int any = 0;
    for (int32_t k = 0; k < count; k++)
        any |= (uint32_t)found[k] - first >= length;
    int32_t moved = 0;
    for (int32_t k = 0; any && k < count; k++) {
        const int32_t other = found[k];
        found[k - moved] = outside[moved] = other;
        moved += (uint32_t)other - first >= length;
    }
    return moved;
}

static int list_atom(const list_job *job, comd_share share, int32_t atom) {
    comd_share_lists *own = &job->shares[share.number];
    const double *position = job->positions + 4 * (ptrdiff_t)atom;
    const double *origin = job->cells->grid.origin;
    const comd_centre centre = {(float)(position[0] - origin[0]), (float)(position[1] - origin[1]),
                                (float)(position[2] - origin[2]), share.first, atom};
    int32_t runs[9][2];
    int run_count;
    const size_t room = find_runs(job->cells, position, runs, &run_count) + COMD_SLACK;
    if (!RESERVE(own->found, own->found_capacity, 2 * room))
        return 0;
    int32_t *found = own->found, *outsiders = found + room;
    const int32_t count = job->path->scan(&job->sorted, &centre, runs, run_count, found);
    const int32_t outside = move_outsiders(found, count, share, outsiders);
    return append_rows(&own->inner, atom, found, count - outside) &&
           append_rows(&own->outer, atom, outsiders, outside);
}

/* The last row's last vector reads on past it, where an older list may have left invalid atoms. */
static void close_list(comd_list *list) {
    if (list->listed)
        memset(list->listed + list->listed_count, 0, COMD_SLACK * sizeof *list->listed);
}

static void list_share(void *shared, comd_share share) {
    const list_job *job = shared;
    comd_share_lists *own = &job->shares[share.number];
    own->inner.row_count = own->inner.listed_count = 0;
    own->outer.row_count = own->outer.listed_count = 0;
    int fits = 1;
    for (int32_t i = share.first; fits && i < share.end; i++)
        fits = list_atom(job, share, i);
    close_list(&own->inner);
    close_list(&own->outer);
    own->out_of_memory = !fits;
}

/* Widened by what single precision can lose on this grid, so that no pair is missed. */
static float single_precision_reach2(const comd_grid *grid) {
    double extent = 0;
    for (int axis = 0; axis < 3; axis++)
        extent = fmax(extent, grid->shape[axis] / grid->per_length[axis]);
    const double reach = grid->reach + 4 * FLT_EPSILON * extent;
    return (float)(reach * reach);
}

int comd_build_lists(comd_lists *lists, const comd_team *team, const comd_path *path,
                     const double *positions, int32_t owned, int32_t total,
                     const comd_cells *cells) {
    const size_t length = (size_t)total + COMD_SLACK;
    if (total > 1 << COMD_INDEX_BITS ||
        !RESERVE(lists->workspace, lists->workspace_capacity, 2 * length))
        return -1;
    float *x = (float *)lists->workspace, *y = x + length, *z = y + length;
    list_job job = {path, lists->shares, positions, cells,
                    {x, y, z, (int32_t *)(z + length), single_precision_reach2(&cells->grid)}};
    comd_team_run(team, total, copy_in_cell_order, &job);
    comd_team_run(team, owned, list_share, &job);
    for (int number = 0; number < team->threads; number++)
        if (lists->shares[number].out_of_memory)
            return -1;
    return 0;
}

/* Room for every listed pair, in whole cache lines. Only the near pairs' pages are touched. */
static size_t slope_room(const comd_list *list) {
    return (list->listed_count + COMD_SLACK) / 8 * 8;
}

int comd_reserve_density_slopes(comd_lists *lists, const comd_team *team) {
    comd_share_lists *const end = lists->shares + team->threads;
    size_t needed = 0;
    for (const comd_share_lists *share = lists->shares; share < end; share++)
        needed += slope_room(&share->inner) + slope_room(&share->outer);
    if (!RESERVE(lists->workspace, lists->workspace_capacity, needed))
        return -1;
    double *next = lists->workspace;
    for (comd_share_lists *share = lists->shares; share < end; share++) {
        /* The short list goes first, so that a rebuild moves each onto few new pages. */
        share->outer.density_slopes = next;
        share->inner.density_slopes = next + slope_room(&share->outer);
        next = share->inner.density_slopes + slope_room(&share->inner);
    }
    return 0;
}

static void free_list(comd_list *list) {
    release(list->rows, list->row_capacity * sizeof *list->rows);
    release(list->listed, list->listed_capacity * sizeof *list->listed);
}

void comd_free_lists(comd_lists *lists, const comd_team *team) {
    for (int number = 0; number < team->threads; number++) {
        comd_share_lists *share = &lists->shares[number];
        free_list(&share->inner);
        free_list(&share->outer);
        release(share->found, share->found_capacity * sizeof *share->found);
    }
    release(lists->workspace, lists->workspace_capacity * sizeof *lists->workspace);
    free(lists->shares);
}
