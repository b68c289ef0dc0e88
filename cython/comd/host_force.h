/* The force on the host: neighbour lists, the two EAM passes, and Lennard-Jones.
 *
 * Each thread owns a share of the cell-sorted atoms and writes to no other. A pair inside a share
 * is computed once. A pair that leaves it, for a ghost or for another thread's atom, is computed
 * on both sides. So there are no atomics, no private force arrays and no reverse halo. */
#ifndef COMD_HOST_FORCE_H
#define COMD_HOST_FORCE_H

#include "cells.h"
#include "team.h"

/* Interval k of a function is four numbers (t, c, d, e). At the fraction u of that interval the
 * value is t + u(d + uc), and the slope is (d + ue) per_step. Row `last` is constant. */
enum { COMD_T, COMD_C, COMD_D, COMD_E };

typedef struct {
    const double *rows;
    double per_step;
    int32_t last;
} comd_table;

typedef struct {
    double cutoff;
    comd_table pair;      /* a row is φ's four numbers, then ρ's; no rows means Lennard-Jones */
    comd_table embedding; /* F */
    double sigma6, four_epsilon, energy_at_cutoff;
} comd_potential;

typedef struct {
    int64_t listed, near; /* pairs in the lists, and those within the cutoff at the last pass */
    double energy_ev;
    int beyond_table; /* some density has passed the end of F, at any pass so far */
} comd_totals;

typedef struct comd_host comd_host;

/* The name of the index-th vector path that this CPU can run, fastest first; NULL past the end. */
const char *comd_path_name(int index);

/* The team and the tables must outlive the result. NULL if memory is short. */
comd_host *comd_host_new(const comd_team *team, const comd_potential *potential, int path_index);
void comd_host_free(comd_host *host);

/* `positions` holds `owned` atoms, then ghosts up to `total`. Returns -1 if memory is short. */
int comd_host_list(comd_host *host, const double *positions, int32_t owned, int32_t total,
                   const comd_cells *cells);

/* Sets Lennard-Jones's forces. For EAM it begins them, and sets the owned atoms' F' in `slopes`.
 * Without `with_energy` the totals' energy is NaN until the next pass. */
void comd_host_pair_pass(comd_host *host, const double *positions, double *forces, double *slopes,
                         int with_energy);

/* Completes EAM's forces, once `slopes` holds the ghosts' F' too. */
void comd_host_embedding_pass(comd_host *host, const double *positions, double *forces,
                              const double *slopes);

comd_totals comd_host_totals(const comd_host *host);

#endif
