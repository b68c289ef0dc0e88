/* The host's neighbour lists. Each share of the atoms has its own, which grow as needed. */
#ifndef COMD_LISTS_H
#define COMD_LISTS_H

#include "path.h"

typedef struct {
    comd_list inner, outer; /* pairs within the share, and pairs that leave it */
    int out_of_memory;
    char keeps_threads_off_each_others_cache_lines[128];
} comd_share_lists;

/* `lists` has an entry for each thread, at first zeroed. Returns -1 if memory is short. */
int comd_build_lists(comd_share_lists *lists, const comd_team *team, const comd_path *path,
                     const double *positions, int32_t owned, int32_t total,
                     const comd_cells *cells);

void comd_free_lists(comd_share_lists *lists);

#endif
