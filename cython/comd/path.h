/* What the rest of the host's force shares with the vector paths (path_*.c). */
#ifndef COMD_PATH_H
#define COMD_PATH_H

#include <stddef.h>

#include "host_force.h"

#if defined(__x86_64__) && defined(__GNUC__) && !defined(__MIC__)
#define COMD_HAS_X86_PATHS 1
#endif

enum {
    COMD_SLACK = 16,        /* spare elements after an array, where a whole vector may reach */
    COMD_BLOCK_PAIRS = 256, /* pairs taken through the stages together: they stay in L1 */
    COMD_ROW_PAIRS = 64,    /* the most that one row holds, with a bit of `near` for each */
    COMD_INDEX_BITS = 28,   /* of an atom's index; resources.py refuses a rank with more atoms */
};

/* Some of one atom's neighbours, usually all. Atoms are sorted by cell, so neighbours have close
 * indices, and each is listed in 16 bits as its index less `base`. An atom has several rows if its
 * neighbours are too many or too far apart for one. */
typedef struct {
    uint64_t atom : COMD_INDEX_BITS, base : COMD_INDEX_BITS, listed : 8;
    uint64_t near; /* a bit for each pair that was within the cutoff at the last pair pass */
} comd_row;

typedef struct {
    comd_row *rows;
    uint16_t *listed;       /* the neighbours of each row in turn */
    double *density_slopes; /* -ρ'(r)/r of each near pair: the second pass needs no table */
    size_t row_count, listed_count, near_count;
    size_t row_capacity, listed_capacity;
} comd_list;

/* All atoms in cell order, in single precision and relative to the grid's origin. */
typedef struct {
    float *x, *y, *z;
    int32_t *atom;
    float reach2;
} comd_sorted;

typedef struct {
    float x, y, z;
    int32_t share_first, atom; /* neighbours in this closed range list the pair themselves */
} comd_centre;

typedef struct {
    const comd_potential *potential;
    const double *positions, *slopes;
    double *forces;
    double force_bias, density_bias; /* what `forces` holds before any term is added */
    int with_energy;
} comd_pass;

/* With `mutual` a pair acts on both of its atoms; without, only on the row's. */
typedef struct {
    const char *name;
    int (*is_supported)(void);
    int32_t (*scan)(const comd_sorted *sorted, const comd_centre *centre, int32_t runs[][2],
                    int run_count, int32_t *found);
    double (*pair_pass)(const comd_pass *pass, comd_list *list, int mutual); /* returns Σφ */
    void (*embedding_pass)(const comd_pass *pass, const comd_list *list, int mutual);
} comd_path;

extern const comd_path comd_path_portable, comd_path_avx2, comd_path_avx512;

#endif
