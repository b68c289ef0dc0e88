#include "host_force.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "lists.h"

static const comd_path *const PATHS[] = {
#ifdef COMD_HAS_X86_PATHS
    &comd_path_avx512,
    &comd_path_avx2,
#endif
    &comd_path_portable,
};

typedef struct {
    double energy_ev;
    int beyond_table;
    char keeps_threads_off_each_others_cache_lines[128];
} share_state;

struct comd_host {
    const comd_team *team;
    const comd_path *path;
    comd_potential potential;
    int32_t owned;
    comd_lists lists;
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
    const size_t shares = (size_t)team->threads;
    comd_host *host = calloc(1, sizeof *host + shares * sizeof(share_state));
    if (!host || !(host->lists.shares = calloc(shares, sizeof(comd_share_lists)))) {
        free(host);
        return NULL;
    }
    host->team = team;
    host->path = supported_path(path_index);
    host->potential = *potential;
    return host;
}

void comd_host_free(comd_host *host) {
    if (!host)
        return;
    comd_free_lists(&host->lists, host->team);
    free(host);
}

/* The set-up's temporary arrays leave holes in the heap, which would stay resident. */
static void return_free_pages(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

int comd_host_list(comd_host *host, const double *positions, int32_t owned, int32_t total,
                   const comd_cells *cells) {
    if (!host->lists.workspace)
        return_free_pages();
    host->owned = owned;
    if (comd_build_lists(&host->lists, host->team, host->path, positions, owned, total, cells))
        return -1;
    return host->potential.pair.rows ? comd_reserve_density_slopes(&host->lists, host->team) : 0;
}

typedef struct {
    comd_host *host;
    const double *positions;
    double *forces, *slopes;
    int with_energy;
} pass_job;

/* All sums within ±bound of the result have one exponent, and so one last place, of about 2^-51 of
 * the bound: no coarser than the rounding that the positions already carry. */
static double bias_for(double bound) {
    int exponent;
    frexp(bound, &exponent);
    return ldexp(3, exponent);
}

static comd_pass pass_of(const pass_job *job) {
    static const double LARGEST_EXACT_FORCE = 63; /* eV/Å; two copper atoms at about 1 Å */
    const comd_potential *potential = &job->host->potential;
    const comd_table *embedding = &potential->embedding;
    return (comd_pass){
        .potential = potential,
        .positions = job->positions,
        .slopes = job->slopes,
        .forces = job->forces,
        .force_bias = bias_for(LARGEST_EXACT_FORCE),
        .density_bias = embedding->rows ? bias_for(embedding->last / embedding->per_step) : 0,
        .with_energy = job->with_energy,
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
        job->slopes[i] = (row[COMD_D] + u * row[COMD_E]) * table.per_step;
        highest = bounded > highest ? bounded : highest;
        energy += row[COMD_T] + u * (row[COMD_D] + u * row[COMD_C]);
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
    const comd_pass pass = pass_of(job);
    comd_share_lists *lists = &job->host->lists.shares[share.number];
    set_to_bias(&pass, share);
    state->energy_ev = path->pair_pass(&pass, &lists->inner, 1);
    state->energy_ev += path->pair_pass(&pass, &lists->outer, 0) / 2;
    if (pass.potential->embedding.rows)
        embed(job, share, state, pass.density_bias);
    else
        remove_bias(&pass, share);
    if (!job->with_energy)
        state->energy_ev = NAN;
}

void comd_host_pair_pass(comd_host *host, const double *positions, double *forces, double *slopes,
                         int with_energy) {
    pass_job job = {host, positions, forces, slopes, with_energy};
    comd_team_run(host->team, host->owned, pair_pass_share, &job);
}

static void embedding_pass_share(void *shared, comd_share share) {
    const pass_job *job = shared;
    const comd_share_lists *lists = &job->host->lists.shares[share.number];
    const comd_pass pass = pass_of(job);
    job->host->path->embedding_pass(&pass, &lists->inner, 1);
    job->host->path->embedding_pass(&pass, &lists->outer, 0);
    remove_bias(&pass, share);
}

void comd_host_embedding_pass(comd_host *host, const double *positions, double *forces,
                              const double *slopes) {
    pass_job job = {host, positions, forces, (double *)slopes, 0};
    comd_team_run(host->team, host->owned, embedding_pass_share, &job);
}

comd_totals comd_host_totals(const comd_host *host) {
    comd_totals totals = {0, 0, 0, 0};
    for (int number = 0; number < host->team->threads; number++) {
        const share_state *state = &host->shares[number];
        const comd_share_lists *lists = &host->lists.shares[number];
        totals.listed += (int64_t)(lists->inner.listed_count + lists->outer.listed_count);
        totals.near += (int64_t)(lists->inner.near_count + lists->outer.near_count);
        totals.energy_ev += state->energy_ev;
        totals.beyond_table |= state->beyond_table;
    }
    return totals;
}
