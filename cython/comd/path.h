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
    COMD_SCRATCH_ARRAYS = 5,
};

/* Lists name an atom by its offset in the positions, 4 × index, which saves a shift per pair. */
typedef struct {
    int32_t atom;
    int32_t listed, near;
} comd_row;

typedef struct {
    comd_row *rows;
    int32_t *listed; /* the neighbours of each row in turn */
    int32_t *near;   /* those of them within the cutoff, left by the pair pass */
    double *density_slopes; /* -ρ'(r)/r of each near pair: the second pass needs no table */
    size_t row_count, listed_count, near_count;
    size_t row_capacity, listed_capacity, near_capacity;
    int32_t longest_row;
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
    double *scratch; /* COMD_SCRATCH_ARRAYS arrays of `scratch_length` */
    size_t scratch_length;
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
