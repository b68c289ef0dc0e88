#include "lists.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

typedef struct {
    const comd_path *path;
    comd_share_lists *lists;
    const double *positions;
    const comd_cells *cells;
    comd_sorted sorted;
} list_job;

/* Evaluates to 0 if memory is short. Spare capacity is never touched, so it costs no pages. */
#define RESERVE(array, capacity, needed)                                                           \
    ((needed) <= (capacity) ||                                                                     \
     ((array) = grown((array), &(capacity), (needed), sizeof *(array))) != NULL)

static void *grown(void *array, size_t *capacity, size_t needed, size_t element_bytes) {
    *capacity = needed + needed / 4 + 1024;
    void *larger = realloc(array, *capacity * element_bytes);
    if (!larger) {
        free(array);
        *capacity = 0;
    }
    return larger;
}

static void copy_in_cell_order(void *shared, comd_share share) {
    const list_job *job = shared;
    const double *origin = job->cells->grid.origin;
    for (int32_t k = share.first; k < share.end; k++) {
        const int32_t atom = 4 * job->cells->order[k];
        job->sorted.x[k] = (float)(job->positions[atom] - origin[0]);
        job->sorted.y[k] = (float)(job->positions[atom + 1] - origin[1]);
        job->sorted.z[k] = (float)(job->positions[atom + 2] - origin[2]);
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

static int reserve_row(comd_list *list, size_t neighbours) {
    return RESERVE(list->rows, list->row_capacity, list->row_count + 1) &&
           RESERVE(list->listed, list->listed_capacity,
                   list->listed_count + neighbours + COMD_SLACK);
}

static void close_row(comd_list *list, int32_t atom, int32_t neighbours) {
    if (neighbours == 0)
        return;
    list->rows[list->row_count++] = (comd_row){atom, neighbours, 0};
    list->listed_count += (size_t)neighbours;
    if (neighbours > list->longest_row)
        list->longest_row = neighbours;
}

/* Moves the neighbours that lie outside the share from `found` to `outside`, and counts them. */
static int32_t move_outsiders(int32_t *found, int32_t count, comd_share share, int32_t *outside) {
    const uint32_t first = 4 * (uint32_t)share.first, length = 4 * (uint32_t)share.end - first;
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
    comd_share_lists *own = &job->lists[share.number];
    const double *position = job->positions + atom, *origin = job->cells->grid.origin;
    const comd_centre centre = {(float)(position[0] - origin[0]), (float)(position[1] - origin[1]),
                                (float)(position[2] - origin[2]), 4 * share.first, atom};
    int32_t runs[9][2];
    int run_count;
    const size_t candidates = find_runs(job->cells, position, runs, &run_count);
    if (!reserve_row(&own->inner, candidates) || !reserve_row(&own->outer, candidates))
        return 0;
    int32_t *found = own->inner.listed + own->inner.listed_count;
    const int32_t count = job->path->scan(&job->sorted, &centre, runs, run_count, found);
    const int32_t outside =
        move_outsiders(found, count, share, own->outer.listed + own->outer.listed_count);
    close_row(&own->inner, atom, count - outside);
    close_row(&own->outer, atom, outside);
    return 1;
}

static int close_list(comd_list *list) {
    if (!reserve_row(list, 0))
        return 0;
    /* The last row's last vector reads on past it, and must find valid atoms there. */
    memset(list->listed + list->listed_count, 0, COMD_SLACK * sizeof *list->listed);
    const size_t needed = list->listed_count + COMD_SLACK;
    size_t capacity = list->near_capacity;
    return RESERVE(list->near, capacity, needed) &&
           RESERVE(list->density_slopes, list->near_capacity, needed);
}

static void list_share(void *shared, comd_share share) {
    const list_job *job = shared;
    comd_share_lists *own = &job->lists[share.number];
    own->inner.row_count = own->inner.listed_count = 0;
    own->outer.row_count = own->outer.listed_count = 0;
    int fits = 1;
    for (int32_t i = share.first; fits && i < share.end; i++)
        fits = list_atom(job, share, 4 * i);
    own->out_of_memory = !(fits && close_list(&own->inner) && close_list(&own->outer));
}

/* Widened by what single precision can lose on this grid, so that no pair is missed. */
static float single_precision_reach2(const comd_grid *grid) {
    double extent = 0;
    for (int axis = 0; axis < 3; axis++)
        extent = fmax(extent, grid->shape[axis] / grid->per_length[axis]);
    const double reach = grid->reach + 4 * FLT_EPSILON * extent;
    return (float)(reach * reach);
}

/* What the set-up and the lists' first growth have freed is a tenth of all memory. */
static void return_free_pages(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

int comd_build_lists(comd_share_lists *lists, const comd_team *team, const comd_path *path,
                     const double *positions, int32_t owned, int32_t total,
                     const comd_cells *cells) {
    const int is_first_time = lists[0].inner.rows == NULL;
    const size_t length = (size_t)total + COMD_SLACK;
    float *coordinates = calloc(3 * length, sizeof(float));
    int32_t *atoms = calloc(length, sizeof(int32_t));
    int out_of_memory = !coordinates || !atoms;
    if (!out_of_memory) {
        list_job job = {path, lists, positions, cells,
                        {coordinates, coordinates + length, coordinates + 2 * length, atoms,
                         single_precision_reach2(&cells->grid)}};
        comd_team_run(team, total, copy_in_cell_order, &job);
        comd_team_run(team, owned, list_share, &job);
    }
    free(coordinates);
    free(atoms);
    if (is_first_time)
        return_free_pages();
    for (int number = 0; number < team->threads; number++)
        out_of_memory |= lists[number].out_of_memory;
    return out_of_memory ? -1 : 0;
}

static void free_list(comd_list *list) {
    free(list->rows);
    free(list->listed);
    free(list->near);
    free(list->density_slopes);
}

void comd_free_lists(comd_share_lists *lists) {
    free_list(&lists->inner);
    free_list(&lists->outer);
}
