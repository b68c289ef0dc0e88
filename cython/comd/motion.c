#include "motion.h"

#include <math.h>
#include <stddef.h>

typedef struct {
    double *momenta;
    const double *forces;
    double dt_fs;
} kick_job;

static void kick_share(void *job, comd_share share) {
    const kick_job kick = *(const kick_job *)job;
    double *restrict momenta = kick.momenta;
    const double *restrict forces = kick.forces;
    for (ptrdiff_t i = share.first; i < share.end; i++)
        for (int axis = 0; axis < 3; axis++)
            momenta[3 * i + axis] += kick.dt_fs * forces[4 * i + axis];
}

void comd_kick(const comd_team *team, int32_t count, double *momenta, const double *forces,
               double dt_fs) {
    kick_job job = {momenta, forces, dt_fs};
    comd_team_run(team, count, kick_share, &job);
}

typedef struct {
    double *positions;
    const double *momenta, *anchors;
    double dt_per_mass;
    double *farthest2; /* per share */
} drift_job;

static void drift_share(void *job, comd_share share) {
    const drift_job drift = *(const drift_job *)job;
    double *restrict positions = drift.positions;
    double farthest2 = 0;
    for (ptrdiff_t i = share.first; i < share.end; i++) {
        double moved2 = 0;
        for (int axis = 0; axis < 3; axis++) {
            positions[4 * i + axis] += drift.dt_per_mass * drift.momenta[3 * i + axis];
            const double moved = positions[4 * i + axis] - drift.anchors[3 * i + axis];
            moved2 += moved * moved;
        }
        if (!(moved2 <= farthest2))
            farthest2 = isnan(moved2) ? INFINITY : moved2;
    }
    drift.farthest2[share.number] = farthest2;
}

double comd_drift(const comd_team *team, int32_t count, double *positions, const double *momenta,
                  const double *anchors, double dt_per_mass) {
    double by_share[team->threads], farthest2 = 0;
    drift_job job = {positions, momenta, anchors, dt_per_mass, by_share};
    comd_team_run(team, count, drift_share, &job);
    for (int share = 0; share < team->threads; share++)
        farthest2 = fmax(farthest2, by_share[share]);
    return farthest2;
}

void comd_pack_positions(const double *positions, const int32_t *chosen, int32_t count,
                         const double shift[3], double *restrict packed) {
    const double record_shift[4] = {shift[0], shift[1], shift[2], 0};
    for (ptrdiff_t k = 0; k < count; k++)
        for (int lane = 0; lane < 4; lane++)
            packed[4 * k + lane] = positions[4 * (ptrdiff_t)chosen[k] + lane] + record_shift[lane];
}

void comd_pack_slopes(const double *slopes, const int32_t *chosen, int32_t count,
                      double *restrict packed) {
    for (ptrdiff_t k = 0; k < count; k++)
        packed[k] = slopes[chosen[k]];
}
