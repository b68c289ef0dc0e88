#include "motion.h"

#include <math.h>
#include <stddef.h>

/* Each loop is inlined once for each width of record, since a constant stride makes faster code. */
#define SPECIALISED static inline __attribute__((always_inline))

typedef struct {
    int columns;
    double *momenta;
    const double *forces;
    double dt_fs;
} kick_job;

SPECIALISED void kick_records(kick_job kick, comd_share share, int columns) {
    double *restrict momenta = kick.momenta;
    const double *restrict forces = kick.forces;
    for (ptrdiff_t i = share.first; i < share.end; i++)
        for (int axis = 0; axis < 3; axis++)
            momenta[3 * i + axis] += kick.dt_fs * forces[columns * i + axis];
}

static void kick_share(void *job, comd_share share) {
    const kick_job *kick = job;
    if (kick->columns == 4)
        kick_records(*kick, share, 4);
    else
        kick_records(*kick, share, 3);
}

void comd_kick(const comd_team *team, int32_t count, int columns, double *momenta,
               const double *forces, double dt_fs) {
    kick_job job = {columns, momenta, forces, dt_fs};
    comd_team_run(team, count, kick_share, &job);
}

typedef struct {
    int columns;
    double *positions;
    const double *momenta;
    const float *anchors;
    double dt_per_mass;
    double *farthest2; /* per share */
} drift_job;

SPECIALISED void drift_records(drift_job drift, comd_share share, int columns) {
    double *restrict positions = drift.positions;
    double farthest2 = 0;
    for (ptrdiff_t i = share.first; i < share.end; i++) {
        double moved2 = 0;
        for (int axis = 0; axis < 3; axis++) {
            positions[columns * i + axis] += drift.dt_per_mass * drift.momenta[3 * i + axis];
            const double moved = positions[columns * i + axis] - drift.anchors[3 * i + axis];
            moved2 += moved * moved;
        }
        if (!(moved2 <= farthest2))
            farthest2 = isnan(moved2) ? INFINITY : moved2;
    }
    drift.farthest2[share.number] = farthest2;
}

static void drift_share(void *job, comd_share share) {
    const drift_job *drift = job;
    if (drift->columns == 4)
        drift_records(*drift, share, 4);
    else
        drift_records(*drift, share, 3);
}

double comd_drift(const comd_team *team, int32_t count, int columns, double *positions,
                  const double *momenta, const float *anchors, double dt_per_mass) {
    double by_share[team->threads], farthest2 = 0;
    drift_job job = {columns, positions, momenta, anchors, dt_per_mass, by_share};
    comd_team_run(team, count, drift_share, &job);
    for (int share = 0; share < team->threads; share++)
        farthest2 = fmax(farthest2, by_share[share]);
    return farthest2;
}

SPECIALISED void pack_records(const double *positions, int columns, const int32_t *chosen,
                              int32_t count, const double shift[3], double *restrict packed,
                              int packed_columns) {
    const double record_shift[4] = {shift[0], shift[1], shift[2], 0};
    for (ptrdiff_t k = 0; k < count; k++)
        for (int lane = 0; lane < packed_columns; lane++) {
            const ptrdiff_t source = columns * (ptrdiff_t)chosen[k] + lane;
            packed[packed_columns * k + lane] =
                lane < columns ? positions[source] + record_shift[lane] : 0;
        }
}

void comd_pack_positions(const double *positions, int columns, const int32_t *chosen, int32_t count,
                         const double shift[3], double *restrict packed, int packed_columns) {
    if (columns == 4 && packed_columns == 4)
        pack_records(positions, 4, chosen, count, shift, packed, 4);
    else if (columns == 3 && packed_columns == 3)
        pack_records(positions, 3, chosen, count, shift, packed, 3);
    else
        pack_records(positions, columns, chosen, count, shift, packed, packed_columns);
}

void comd_pack_slopes(const double *slopes, const int32_t *chosen, int32_t count,
                      double *restrict packed) {
    for (ptrdiff_t k = 0; k < count; k++)
        packed[k] = slopes[chosen[k]];
}
