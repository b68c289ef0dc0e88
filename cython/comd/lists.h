/* The host's neighbour lists. Each share of the atoms has its own, which grow as needed. */
#ifndef COMD_LISTS_H
#define COMD_LISTS_H

#include "path.h"

typedef struct {
    comd_list inner, outer; /* pairs within the share, and pairs that leave it */
    int32_t *found;         /* one atom's neighbours, before they are put in rows */
    size_t found_capacity;
    int out_of_memory;
    char keeps_threads_off_each_others_cache_lines[128];
} comd_share_lists;

typedef struct {
    comd_share_lists *shares; /* one for each thread, from calloc */
    /* Holds the sorted atoms while lists are built, and the density slopes between builds. */
    double *workspace;
    size_t workspace_capacity;
} comd_lists;

/* Returns -1 if memory is short. */
int comd_build_lists(comd_lists *lists, const comd_team *team, const comd_path *path,
                     const double *positions, int32_t owned, int32_t total,
                     const comd_cells *cells);

/* Sets each list's `density_slopes`, as EAM needs after a build. Returns -1 if memory is short. */
int comd_reserve_density_slopes(comd_lists *lists, const comd_team *team);

void comd_free_lists(comd_lists *lists, const comd_team *team);

#endif
