#include "host_force.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "path.h"

static const comd_path *const PATHS[] = {
#ifdef COMD_HAS_X86_PATHS
    &comd_path_avx512,
    &comd_path_avx2,
#endif
    &comd_path_portable,
};

/* One thread's lists and results. */
typedef struct {
    comd_list inner, outer; /* pairs within the share, and pairs that leave it */
    double *scratch;
    size_t scratch_length;
    double energy_ev;
    int beyond_table, out_of_memory;
    char keeps_threads_off_each_others_cache_lines[128];
} share_state;

struct comd_host {
    const comd_team *team;
    const comd_path *path;
    comd_potential potential;
    int32_t owned;
    share_state shares[];
};

static const comd_path *supported_path(int index) {
    for (size_t k = 0; k < sizeof PATHS / sizeof *PATHS; k++)
        if (PATHS[k]->is_supported() && index-- == 0)
            return PATHS[k];
    return NULL;
}

const char *comd_path_name(int index) {
    const comd_path *path = supported_path(index);
    return path ? path->name : NULL;
}

comd_host *comd_host_new(const comd_team *team, const comd_potential *potential, int path_index) {
    comd_host *host = calloc(1, sizeof *host + (size_t)team->threads * sizeof(share_state));
    if (host) {
        host->team = team;
        host->path = supported_path(path_index);
        host->potential = *potential;
    }
    return host;
}

static void free_list(comd_list *list) {
    free(list->rows);
    free(list->listed);
    free(list->near);
    free(list->density_slopes);
}

void comd_host_free(comd_host *host) {
    for (int number = 0; host && number < host->team->threads; number++) {
        free_list(&host->shares[number].inner);
        free_list(&host->shares[number].outer);
        free(host->shares[number].scratch);
    }
    free(host);
}

/* Neighbour lists */

typedef struct {
    comd_host *host;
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
    share_state *state = &job->host->shares[share.number];
    const double *position = job->positions + atom, *origin = job->cells->grid.origin;
    const comd_centre centre = {(float)(position[0] - origin[0]), (float)(position[1] - origin[1]),
                                (float)(position[2] - origin[2]), 4 * share.first, atom};
    int32_t runs[9][2];
    int run_count;
    const size_t candidates = find_runs(job->cells, position, runs, &run_count);
    if (!reserve_row(&state->inner, candidates) || !reserve_row(&state->outer, candidates))
        return 0;
    int32_t *found = state->inner.listed + state->inner.listed_count;
    const int32_t count = job->host->path->scan(&job->sorted, &centre, runs, run_count, found);
    const int32_t outside =
        move_outsiders(found, count, share, state->outer.listed + state->outer.listed_count);
    close_row(&state->inner, atom, count - outside);
    close_row(&state->outer, atom, outside);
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

static int reserve_scratch(share_state *state) {
    const size_t longest_rows = (size_t)state->inner.longest_row + (size_t)state->outer.longest_row;
    const size_t length = (COMD_BLOCK_PAIRS + longest_rows + COMD_SLACK) / 8 * 8;
    if (length > state->scratch_length) {
        free(state->scratch);
        state->scratch = aligned_alloc(64, COMD_SCRATCH_ARRAYS * length * sizeof(double));
        state->scratch_length = state->scratch ? length : 0;
    }
    return state->scratch != NULL;
}

static void list_share(void *shared, comd_share share) {
    const list_job *job = shared;
    share_state *state = &job->host->shares[share.number];
    state->inner.row_count = state->inner.listed_count = 0;
    state->outer.row_count = state->outer.listed_count = 0;
    int fits = 1;
    for (int32_t i = share.first; fits && i < share.end; i++)
        fits = list_atom(job, share, 4 * i);
    state->out_of_memory =
        !(fits && close_list(&state->inner) && close_list(&state->outer) && reserve_scratch(state));
}

/* Widened by what single precision can lose on this grid, so that no pair is missed. */
static float single_precision_reach2(const comd_grid *grid) {
    double extent = 0;
    for (int axis = 0; axis < 3; axis++)
        extent = fmax(extent, grid->shape[axis] / grid->per_length[axis]);
    const double reach = grid->reach + 4 * FLT_EPSILON * extent;
    return (float)(reach * reach);
}

int comd_host_list(comd_host *host, const double *positions, int32_t owned, int32_t total,
                   const comd_cells *cells) {
    const size_t length = (size_t)total + COMD_SLACK;
    float *coordinates = calloc(3 * length, sizeof(float));
    int32_t *atoms = calloc(length, sizeof(int32_t));
    int out_of_memory = !coordinates || !atoms;
    if (!out_of_memory) {
        list_job job = {host, positions, cells,
                        {coordinates, coordinates + length, coordinates + 2 * length, atoms,
                         single_precision_reach2(&cells->grid)}};
        comd_team_run(host->team, total, copy_in_cell_order, &job);
        comd_team_run(host->team, owned, list_share, &job);
    }
    free(coordinates);
    free(atoms);
    for (int number = 0; number < host->team->threads; number++)
        out_of_memory |= host->shares[number].out_of_memory;
    host->owned = owned;
    return out_of_memory ? -1 : 0;
}

/* Force passes */

typedef struct {
    comd_host *host;
    const double *positions;
    double *forces, *slopes;
} pass_job;

/* All sums within ±bound of the result have one exponent, and so one last place, of about 2^-51 of
 * the bound: no coarser than the rounding that the positions already carry. */
static double bias_for(double bound) {
    int exponent;
    frexp(bound, &exponent);
    return ldexp(3, exponent);
}

static comd_pass pass_of(const pass_job *job, const share_state *state) {
    static const double LARGEST_EXACT_FORCE = 63; /* eV/Å; two copper atoms at about 1 Å */
    const comd_potential *potential = &job->host->potential;
    const comd_table *embedding = &potential->embedding;
    return (comd_pass){
        .potential = potential,
        .positions = job->positions,
        .slopes = job->slopes,
        .forces = job->forces,
        .scratch = state->scratch,
        .scratch_length = state->scratch_length,
        .force_bias = bias_for(LARGEST_EXACT_FORCE),
        .density_bias = embedding->rows ? bias_for(embedding->last / embedding->per_step) : 0,
    };
}

static void set_to_bias(const comd_pass *pass, comd_share share) {
    const double force = pass->force_bias, bias[4] = {force, force, force, pass->density_bias};
    for (ptrdiff_t i = share.first; i < share.end; i++)
        memcpy(pass->forces + 4 * i, bias, sizeof bias);
}

static void remove_bias(const comd_pass *pass, comd_share share) {
    const double bias = pass->force_bias;
    for (ptrdiff_t k = 4 * (ptrdiff_t)share.first; k < 4 * (ptrdiff_t)share.end; k++)
        pass->forces[k] -= bias;
}

static void embed(const pass_job *job, comd_share share, share_state *state, double bias) {
    const comd_table table = job->host->potential.embedding;
    double energy = 0, highest = 0;
    for (ptrdiff_t i = share.first; i < share.end; i++) {
        const double density = job->forces[4 * i + 3] - bias, steps = density * table.per_step;
        const double bounded = steps >= table.last ? table.last : steps > 0 ? steps : 0;
        const int32_t interval = (int32_t)bounded;
        const double u = bounded - interval, *row = table.rows + 4 * (ptrdiff_t)interval;
        job->slopes[i] = (row[1] + u * row[3]) * table.per_step;
        highest = bounded > highest ? bounded : highest;
        energy += row[0] + u * (row[1] + u * row[2]);
        if (i % 1024 == 0) { /* one long sum of like terms would err in the printed digits */
            state->energy_ev += energy;
            energy = 0;
        }
    }
    state->energy_ev += energy;
    state->beyond_table |= highest >= table.last;
}

static void pair_pass_share(void *shared, comd_share share) {
    const pass_job *job = shared;
    const comd_path *path = job->host->path;
    share_state *state = &job->host->shares[share.number];
    const comd_pass pass = pass_of(job, state);
    set_to_bias(&pass, share);
    state->energy_ev = path->pair_pass(&pass, &state->inner, 1);
    state->energy_ev += path->pair_pass(&pass, &state->outer, 0) / 2;
    if (pass.potential->embedding.rows)
        embed(job, share, state, pass.density_bias);
    else
        remove_bias(&pass, share);
}

void comd_host_pair_pass(comd_host *host, const double *positions, double *forces, double *slopes) {
    pass_job job = {host, positions, forces, slopes};
    comd_team_run(host->team, host->owned, pair_pass_share, &job);
}

static void embedding_pass_share(void *shared, comd_share share) {
    const pass_job *job = shared;
    const share_state *state = &job->host->shares[share.number];
    const comd_pass pass = pass_of(job, state);
    job->host->path->embedding_pass(&pass, &state->inner, 1);
    job->host->path->embedding_pass(&pass, &state->outer, 0);
    remove_bias(&pass, share);
}

void comd_host_embedding_pass(comd_host *host, const double *positions, double *forces,
                              const double *slopes) {
    pass_job job = {host, positions, forces, (double *)slopes};
    comd_team_run(host->team, host->owned, embedding_pass_share, &job);
}

comd_totals comd_host_totals(const comd_host *host) {
    comd_totals totals = {0, 0, 0, 0};
    for (int number = 0; number < host->team->threads; number++) {
        const share_state *state = &host->shares[number];
        totals.listed += (int64_t)(state->inner.listed_count + state->outer.listed_count);
        totals.near += (int64_t)(state->inner.near_count + state->outer.near_count);
        totals.energy_ev += state->energy_ev;
        totals.beyond_table |= state->beyond_table;
    }
    return totals;
}
