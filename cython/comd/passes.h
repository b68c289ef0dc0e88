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
/* A block's last row may begin just before the block is full. */
enum { BLOCK_ROOM = COMD_BLOCK_PAIRS + COMD_ROW_PAIRS + WIDTH };

ALWAYS_INLINE void prefetch_ahead(const void *pairs, size_t pair_bytes, int cache_lines) {
    for (int line = 0; line < cache_lines; line++)
        __builtin_prefetch((const char *)pairs + PREFETCH_PAIRS * pair_bytes + 64 * line);
}

/* Stops the compiler from taking a row's base out of a pointer and adding it again at each pair. */
ALWAYS_INLINE double *opaque(const double *pointer) {
    __asm__("" : "+r"(pointer));
    return (double *)pointer;
}

/* A row's terms go to two sums in turn, so that no multiply-add waits for the one before it. */
typedef struct {
    quad next, last;
} row_sums;

ALWAYS_INLINE quad total_of(row_sums sums, quad bias) {
    return quad_add(quad_sub(sums.next, bias), quad_sub(sums.last, bias));
}

/* Adds scale × apart to the row's sums, and with `mutual` takes it from the other atom's. */
ALWAYS_INLINE row_sums add_term(row_sums sums, quad scale, quad apart, quad bias, double *other,
                                int mutual) {
#if HAS_FMA
    if (mutual)
        quad_store(other, quad_fnma(scale, apart, quad_load(other)));
    return (row_sums){sums.last, quad_fma(scale, apart, sums.next)};
#else
    const quad term = quad_sub(quad_fma(scale, apart, bias), bias);
    if (mutual)
        quad_store(other, quad_sub(quad_load(other), term));
    return (row_sums){quad_add(sums.next, term), sums.last};
#endif
}

/* The near pairs of a few rows. They go through several loops, because a processor overlaps those
 * better than one loop with a long chain of dependencies. */
typedef struct {
    _Alignas(64) double distance2[BLOCK_ROOM];
    double fractions[BLOCK_ROOM];
    double pair_forces[BLOCK_ROOM]; /* -φ'(r)/r; until the tables are read, the factor of φ' */
    double densities[BLOCK_ROOM];
    int32_t table_rows[BLOCK_ROOM];
} block;

/* Of the first `count` neighbours, at most a vector, appends the near ones' squared distances to
 * the block and adds them to `kept`. Returns a bit for each near one. */
ALWAYS_INLINE uint64_t keep_vector(const wide own[3], const double *base, const uint16_t *listed,
                                   ptrdiff_t count, wide cutoff2, block *pairs, ptrdiff_t *kept) {
    const double *records[WIDTH];
    for (int lane = 0; lane < WIDTH; lane++)
        records[lane] = base + 4 * (ptrdiff_t)listed[lane];
    wide other[4];
    wide_columns(records, 0, other);
    const wide x = own[0] - other[0], y = own[1] - other[1], z = own[2] - other[2];
    const wide r2 = wide_fma(z, z, wide_fma(y, y, x * x));
    const unsigned lanes = wide_keep(count, r2, cutoff2, pairs->distance2 + *kept);
    *kept += WIDTH > 1 ? (unsigned)__builtin_popcount(lanes) : lanes;
    return lanes;
}

/* Marks the near pairs of rows until the block is full, and moves `next_row` and `next_listed` past
 * those rows. Returns the number of near pairs. */
ALWAYS_INLINE ptrdiff_t keep_near(const comd_pass *pass, comd_row **next_row, const comd_row *end,
                                  const uint16_t **next_listed, block *pairs) {
    const double *const positions = pass->positions;
    const wide cutoff2 = wide_set(pass->potential->cutoff * pass->potential->cutoff);
    const uint16_t *listed = *next_listed;
    comd_row *row = *next_row;
    ptrdiff_t kept = 0;
    for (; row < end && kept < COMD_BLOCK_PAIRS; row++) {
        prefetch_ahead(listed, sizeof *listed, 1);
        const double *const at = positions + 4 * (ptrdiff_t)row->atom;
        const double *const base = opaque(positions + 4 * (ptrdiff_t)row->base);
        const wide own[3] = {wide_set(at[0]), wide_set(at[1]), wide_set(at[2])};
        const ptrdiff_t count = row->listed;
        uint64_t near = 0;
        ptrdiff_t k = 0;
        for (; k + WIDTH < count; k += WIDTH)
            near |= keep_vector(own, base, listed + k, WIDTH, cutoff2, pairs, &kept) << k;
        near |= keep_vector(own, base, listed + k, count - k, cutoff2, pairs, &kept) << k;
        row->near = near;
        listed += count;
    }
    wide_store(pairs->distance2 + kept, cutoff2); /* harmless for the last vector's idle lanes */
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

ALWAYS_INLINE void locate_in_table(comd_table table, block *pairs, ptrdiff_t k) {
    const wide per_step = wide_set(table.per_step), last = wide_set(table.last);
    wide r, per_r;
    wide_root(wide_load(pairs->distance2 + k), &r, &per_r);
    wide_store(pairs->fractions + k, wide_locate(r * per_step, last, pairs->table_rows + k));
    wide_store(pairs->pair_forces + k, -per_step * per_r);
}

/* Roots are taken a few vectors ahead, so that the divider works while the tables are read. */
ALWAYS_INLINE double evaluate_tables(const comd_pass *pass, block *pairs, ptrdiff_t count,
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
        const wide u = wide_load(pairs->fractions + k), scale = wide_load(pairs->pair_forces + k);
        const double *rows[WIDTH];
        for (int lane = 0; lane < WIDTH; lane++)
            rows[lane] = table.rows + pairs->table_rows[k + lane];
        wide phi[4], rho[4];
        wide_columns(rows, 0, phi);
        wide_columns(rows, 4, rho);
        if (with_energy)
            energy += wide_first(count - k, value_at(u, phi));
        wide_store(pairs->densities + k, (value_at(u, rho) + bias) - bias);
        wide_store(pairs->pair_forces + k, slope_at(u, phi) * scale);
        /* CoMD leaves a pair that lies exactly on the cutoff out of the embedding force. */
        const wide r2 = wide_load(pairs->distance2 + k);
        wide_store(density_slopes + k, slope_at(u, rho) * wide_if_less(r2, cutoff2, scale));
    }
    return wide_sum(energy);
}

ALWAYS_INLINE double evaluate_lennard_jones(const comd_potential *potential, block *pairs,
                                            ptrdiff_t count) {
    const wide sigma6 = wide_set(potential->sigma6), depth = wide_set(potential->four_epsilon);
    const wide one = wide_set(1), shift = wide_set(-potential->energy_at_cutoff);
    wide energy = wide_set(0);
    for (ptrdiff_t k = 0; k < count; k += WIDTH) {
        const wide per_r2 = one / wide_load(pairs->distance2 + k);
        const wide power6 = sigma6 * per_r2 * per_r2 * per_r2, scaled = depth * power6;
        energy += wide_first(count - k, wide_fma(scaled, power6 - one, shift));
        wide_store(pairs->pair_forces + k,
                   scaled * per_r2 * wide_fma(wide_set(12), power6, wide_set(-6)));
        wide_store(pairs->densities + k, wide_set(0));
    }
    return wide_sum(energy);
}

ALWAYS_INLINE uint16_t first_marked(const uint16_t *listed, uint64_t marks) {
    return listed[(unsigned)__builtin_ctzll(marks)];
}

/* The fourth lane of a force record gathers the density. That of a separation is set to -1, so
 * the other atom gains the density, and the row's sum has its sign turned at the end. */
ALWAYS_INLINE void add_pair_terms(const comd_pass *pass, const comd_row *row, const comd_row *end,
                                  const uint16_t *listed, const block *pairs, const int mutual) {
    const double *const positions = pass->positions;
    double *const forces = pass->forces;
    const quad bias = quad_of(pass->force_bias, pass->density_bias);
    for (ptrdiff_t k = 0; row < end; listed += row->listed, row++) {
        const ptrdiff_t atom = 4 * (ptrdiff_t)row->atom, base = 4 * (ptrdiff_t)row->base;
        const double *const other_positions = opaque(positions + base);
        double *const other_forces = opaque(forces + base);
        const quad centre = quad_add(quad_load(positions + atom), quad_of(0, -1));
        row_sums sums = {bias, bias};
        for (uint64_t near = row->near; near; near &= near - 1, k++) {
            const ptrdiff_t other = 4 * (ptrdiff_t)first_marked(listed, near);
            const quad apart = quad_sub(centre, quad_load(other_positions + other));
            const quad scale = quad_of(pairs->pair_forces[k], pairs->densities[k]);
            sums = add_term(sums, scale, apart, bias, other_forces + other, mutual);
        }
        double *const own = forces + atom;
        quad_store(own, quad_fma(total_of(sums, bias), quad_of(1, -1), quad_load(own)));
    }
}

static TARGET double pair_pass(const comd_pass *pass, comd_list *list, int mutual) {
    const comd_potential *potential = pass->potential;
    const uint16_t *listed = list->listed;
    comd_row *row = list->rows, *const end = row + list->row_count;
    block pairs;
    double energy = 0;
    list->near_count = 0;
    while (row < end) {
        const comd_row *const first_row = row;
        const uint16_t *const first_listed = listed;
        const ptrdiff_t count = keep_near(pass, &row, end, &listed, &pairs);
        const size_t done = list->near_count;
        if (!potential->pair.rows)
            energy += evaluate_lennard_jones(potential, &pairs, count);
        else if (pass->with_energy)
            energy += evaluate_tables(pass, &pairs, count, list->density_slopes + done, 1);
        else
            evaluate_tables(pass, &pairs, count, list->density_slopes + done, 0);
        if (mutual)
            add_pair_terms(pass, first_row, row, first_listed, &pairs, 1);
        else
            add_pair_terms(pass, first_row, row, first_listed, &pairs, 0);
        list->near_count += (size_t)count;
    }
    return energy;
}

ALWAYS_INLINE void add_embedding_terms(const comd_pass *pass, const comd_list *list,
                                       const int mutual) {
    const double *const positions = pass->positions, *const slopes = pass->slopes;
    const double *density_slope = list->density_slopes;
    const uint16_t *listed = list->listed;
    double *const forces = pass->forces;
    const quad bias = quad_set(pass->force_bias);
    const comd_row *const end = list->rows + list->row_count;
    for (const comd_row *row = list->rows; row < end; listed += row->listed, row++) {
        const ptrdiff_t atom = row->atom, base = row->base;
        const double *const other_positions = opaque(positions + 4 * base);
        const double *const other_slopes = opaque(slopes + base);
        double *const other_forces = opaque(forces + 4 * base);
        const quad centre = quad_load(positions + 4 * atom), own_slope = quad_set(slopes[atom]);
        prefetch_ahead(listed, sizeof *listed, 1);
        prefetch_ahead(density_slope, sizeof *density_slope, 3);
        row_sums sums = {bias, bias};
#pragma GCC unroll 4
        for (uint64_t near = row->near; near; near &= near - 1, density_slope++) {
            const ptrdiff_t other = first_marked(listed, near);
            const quad apart = quad_sub(centre, quad_load(other_positions + 4 * other));
            const quad both_slopes = quad_add(own_slope, quad_set(other_slopes[other]));
            const quad scale = quad_mul(both_slopes, quad_set(*density_slope));
            sums = add_term(sums, scale, apart, bias, other_forces + 4 * other, mutual);
        }
        double *const own = forces + 4 * atom;
        quad_store(own, quad_add(total_of(sums, bias), quad_load(own)));
    }
}

static TARGET void embedding_pass(const comd_pass *pass, const comd_list *list, int mutual) {
    if (mutual)
        add_embedding_terms(pass, list, 1);
    else
        add_embedding_terms(pass, list, 0);
}
