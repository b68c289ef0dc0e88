/* The two force passes, written once and compiled by each vector path.
 *
 * The including file defines TARGET, WIDTH, HAS_FMA, and two types with their operations: `wide`
 * holds one quantity of WIDTH pairs, and `quad` holds the record of one atom.
 *
 * Every sum of forces or densities starts from a large bias. Adding to it rounds each term to one
 * fixed power of two, so the order of the terms does not matter, and a trajectory is the same to
 * the last bit on any number of ranks and threads. Only a tie rounds by the order, and the exact
 * product in a fused multiply-add has too many bits to make one; other terms are rounded first. */

#define ALWAYS_INLINE static inline __attribute__((always_inline)) TARGET

/* The lists are streams, but their short rows and 4 KiB pages defeat the hardware's prefetcher. */
enum { PREFETCH_PAIRS = 256 };

ALWAYS_INLINE void prefetch_ahead(const void *pairs, size_t pair_bytes, int cache_lines) {
    for (int line = 0; line < cache_lines; line++)
        __builtin_prefetch((const char *)pairs + PREFETCH_PAIRS * pair_bytes + 64 * line);
}

/* Adds scale × apart to the row's sum, and with `mutual` takes it from the other atom's. */
ALWAYS_INLINE quad add_term(quad sum, quad scale, quad apart, quad bias, double *other,
                            int mutual) {
#if HAS_FMA
    if (mutual)
        quad_store(other, quad_fnma(scale, apart, quad_load(other)));
    return quad_fma(scale, apart, sum);
#else
    const quad term = quad_sub(quad_fma(scale, apart, bias), bias);
    if (mutual)
        quad_store(other, quad_sub(quad_load(other), term));
    return quad_add(sum, term);
#endif
}

/* The near pairs of a few rows. They go through several loops, because a processor overlaps those
 * better than one loop with a long chain of dependencies. */
typedef struct {
    double *distance2;
    double *fractions;
    int32_t *table_rows;
    double *pair_forces; /* -φ'(r)/r; until the tables are read, what φ' will be multiplied by */
    double *densities;
} block;

ALWAYS_INLINE block block_in(const comd_pass *pass) {
    double *const at = pass->scratch;
    const size_t length = pass->scratch_length;
    return (block){at, at + length, (int32_t *)(at + 2 * length), at + 3 * length, at + 4 * length};
}

ALWAYS_INLINE wide distance2_to(const wide own[3], const double *positions, const int32_t *listed) {
    wide other[4];
    wide_columns(positions, listed, other);
    const wide x = own[0] - other[0], y = own[1] - other[1], z = own[2] - other[2];
    return wide_fma(z, z, wide_fma(y, y, x * x));
}

/* Takes rows until the block is full, and moves `next_row` and `next_listed` past them. Returns
 * the number of near pairs. */
ALWAYS_INLINE ptrdiff_t keep_near(const comd_pass *pass, comd_row **next_row, const comd_row *end,
                                  const int32_t **next_listed, int32_t *near, block pairs) {
    const double *const positions = pass->positions;
    const wide cutoff2 = wide_set(pass->potential->cutoff * pass->potential->cutoff);
    const int32_t *listed = *next_listed;
    comd_row *row = *next_row;
    ptrdiff_t kept = 0;
    for (; row < end && kept < COMD_BLOCK_PAIRS; row++) {
        prefetch_ahead(listed, sizeof *listed, 2);
        prefetch_ahead(near + kept, sizeof *near, 2);
        const double *const at = positions + row->atom;
        const wide own[3] = {wide_set(at[0]), wide_set(at[1]), wide_set(at[2])};
        const ptrdiff_t kept_before = kept;
        ptrdiff_t left = row->listed;
        for (; left > WIDTH; left -= WIDTH, listed += WIDTH)
            kept += wide_keep(WIDTH, distance2_to(own, positions, listed), cutoff2, listed,
                              near + kept, pairs.distance2 + kept);
        kept += wide_keep(left, distance2_to(own, positions, listed), cutoff2, listed, near + kept,
                          pairs.distance2 + kept);
        listed += left;
        row->near = (int32_t)(kept - kept_before);
    }
    wide_store(pairs.distance2 + kept, cutoff2); /* harmless for the last vector's idle lanes */
    *next_row = row;
    *next_listed = listed;
    return kept;
}

ALWAYS_INLINE wide value_at(wide u, const wide row[4]) {
    return wide_fma(u, wide_fma(u, row[COMD_C], row[COMD_D]), row[COMD_T]);
}

ALWAYS_INLINE wide slope_at(wide u, const wide row[4]) {
    return wide_fma(u, row[COMD_E], row[COMD_D]);
}

ALWAYS_INLINE void locate_in_table(comd_table table, block pairs, ptrdiff_t k) {
    const wide per_step = wide_set(table.per_step), last = wide_set(table.last);
    wide r, per_r;
    wide_root(wide_load(pairs.distance2 + k), &r, &per_r);
    wide_store(pairs.fractions + k, wide_locate(r * per_step, last, pairs.table_rows + k));
    wide_store(pairs.pair_forces + k, -per_step * per_r);
}

/* Roots are taken a few vectors ahead, so that the divider works while the tables are read. */
ALWAYS_INLINE double evaluate_tables(const comd_pass *pass, block pairs, ptrdiff_t count,
                                     double *density_slopes, const int with_energy) {
    enum { AHEAD = 4 * WIDTH };
    const comd_potential *potential = pass->potential;
    const comd_table table = potential->pair;
    const wide bias = wide_set(pass->density_bias);
    const wide cutoff2 = wide_set(potential->cutoff * potential->cutoff);
    wide energy = wide_set(0);
    for (ptrdiff_t k = 0; k < count && k < AHEAD; k += WIDTH)
        locate_in_table(table, pairs, k);
    for (ptrdiff_t k = 0; k < count; k += WIDTH) {
        prefetch_ahead(density_slopes + k, sizeof *density_slopes, WIDTH > 1);
        if (k + AHEAD < count)
            locate_in_table(table, pairs, k + AHEAD);
        const wide u = wide_load(pairs.fractions + k), scale = wide_load(pairs.pair_forces + k);
        wide phi[4], rho[4];
        wide_columns(table.rows, pairs.table_rows + k, phi);
        wide_columns(table.rows + 4, pairs.table_rows + k, rho);
        if (with_energy)
            energy += wide_first(count - k, value_at(u, phi));
        wide_store(pairs.densities + k, (value_at(u, rho) + bias) - bias);
        wide_store(pairs.pair_forces + k, slope_at(u, phi) * scale);
        /* CoMD leaves a pair that lies exactly on the cutoff out of the embedding force. */
        const wide r2 = wide_load(pairs.distance2 + k);
        wide_store(density_slopes + k, slope_at(u, rho) * wide_if_less(r2, cutoff2, scale));
    }
    return wide_sum(energy);
}

ALWAYS_INLINE double evaluate_lennard_jones(const comd_potential *potential, block pairs,
                                            ptrdiff_t count) {
    const wide sigma6 = wide_set(potential->sigma6), depth = wide_set(potential->four_epsilon);
    const wide one = wide_set(1), shift = wide_set(-potential->energy_at_cutoff);
    wide energy = wide_set(0);
    for (ptrdiff_t k = 0; k < count; k += WIDTH) {
        const wide per_r2 = one / wide_load(pairs.distance2 + k);
        const wide power6 = sigma6 * per_r2 * per_r2 * per_r2, scaled = depth * power6;
        energy += wide_first(count - k, wide_fma(scaled, power6 - one, shift));
        wide_store(pairs.pair_forces + k,
                   scaled * per_r2 * wide_fma(wide_set(12), power6, wide_set(-6)));
        wide_store(pairs.densities + k, wide_set(0));
    }
    return wide_sum(energy);
}

/* The fourth lane of a force record gathers the density. That of a separation is set to -1, so
 * the other atom gains the density, and the row's sum has its sign turned at the end. */
ALWAYS_INLINE void add_pair_terms(const comd_pass *pass, const comd_row *row, const comd_row *end,
                                  const int32_t *near, block pairs, const int mutual) {
    const double *const positions = pass->positions;
    double *const forces = pass->forces;
    const quad bias = quad_of(pass->force_bias, pass->density_bias);
    for (ptrdiff_t k = 0; row < end; row++) {
        const quad centre = quad_add(quad_load(positions + row->atom), quad_of(0, -1));
        quad sum = bias;
        for (const ptrdiff_t row_end = k + row->near; k < row_end; k++) {
            const ptrdiff_t other = near[k];
            const quad apart = quad_sub(centre, quad_load(positions + other));
            const quad scale = quad_of(pairs.pair_forces[k], pairs.densities[k]);
            sum = add_term(sum, scale, apart, bias, forces + other, mutual);
        }
        double *const own = forces + row->atom;
        quad_store(own, quad_fma(quad_sub(sum, bias), quad_of(1, -1), quad_load(own)));
    }
}

static TARGET double pair_pass(const comd_pass *pass, comd_list *list, int mutual) {
    const comd_potential *potential = pass->potential;
    const block pairs = block_in(pass);
    const int32_t *listed = list->listed;
    comd_row *row = list->rows, *const end = row + list->row_count;
    double energy = 0;
    list->near_count = 0;
    while (row < end) {
        /* Lennard-Jones has no second pass, so its blocks all use the same few cache lines. */
        const size_t offset = potential->pair.rows ? list->near_count : 0;
        int32_t *const near = list->near + offset;
        comd_row *const first = row;
        const ptrdiff_t count = keep_near(pass, &row, end, &listed, near, pairs);
        if (!potential->pair.rows)
            energy += evaluate_lennard_jones(potential, pairs, count);
        else if (pass->with_energy)
            energy += evaluate_tables(pass, pairs, count, list->density_slopes + offset, 1);
        else
            evaluate_tables(pass, pairs, count, list->density_slopes + offset, 0);
        if (mutual)
            add_pair_terms(pass, first, row, near, pairs, 1);
        else
            add_pair_terms(pass, first, row, near, pairs, 0);
        list->near_count += (size_t)count;
    }
    return energy;
}

/* slopes[atom / 4], in a form that needs no instruction beside the load. */
ALWAYS_INLINE double slope_of(const double *slopes, ptrdiff_t atom) {
    return *(const double *)((const char *)slopes + 2 * atom);
}

ALWAYS_INLINE void add_embedding_terms(const comd_pass *pass, const comd_list *list,
                                       const int mutual) {
    const double *const positions = pass->positions, *const slopes = pass->slopes;
    const double *const density_slopes = list->density_slopes;
    const int32_t *const near = list->near;
    double *const forces = pass->forces;
    const quad bias = quad_set(pass->force_bias);
    ptrdiff_t k = 0;
    for (const comd_row *row = list->rows, *end = row + list->row_count; row < end; row++) {
        const quad centre = quad_load(positions + row->atom);
        const quad own_slope = quad_set(slope_of(slopes, row->atom));
        prefetch_ahead(near + k, sizeof *near, 2);
        prefetch_ahead(density_slopes + k, sizeof *density_slopes, 3);
        quad sum = bias;
        for (const ptrdiff_t row_end = k + row->near; k < row_end; k++) {
            const ptrdiff_t other = near[k];
            const quad apart = quad_sub(centre, quad_load(positions + other));
            const quad both_slopes = quad_add(own_slope, quad_set(slope_of(slopes, other)));
            const quad scale = quad_mul(both_slopes, quad_set(density_slopes[k]));
            sum = add_term(sum, scale, apart, bias, forces + other, mutual);
        }
        double *const own = forces + row->atom;
        quad_store(own, quad_add(quad_sub(sum, bias), quad_load(own)));
    }
}

static TARGET void embedding_pass(const comd_pass *pass, const comd_list *list, int mutual) {
    if (mutual)
        add_embedding_terms(pass, list, 1);
    else
        add_embedding_terms(pass, list, 0);
}
