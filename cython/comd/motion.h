/* The per-atom updates of a time step, and the packing of halos.
 *
 * Positions and forces are records of `columns` doubles, which is 3 or 4 (see atoms.py). Momenta
 * have three doubles, and anchors three floats. */
#ifndef COMD_MOTION_H
#define COMD_MOTION_H

#include "team.h"

void comd_kick(const comd_team *team, int32_t count, int columns, double *momenta,
               const double *forces, double dt_fs);

/* Returns the largest squared distance of an atom from its anchor; infinity if one is NaN. */
double comd_drift(const comd_team *team, int32_t count, int columns, double *positions,
                  const double *momenta, const float *anchors, double dt_per_mass);

/* The widths differ between a rank on the host and its neighbour on an accelerator. */
void comd_pack_positions(const double *positions, int columns, const int32_t *chosen, int32_t count,
                         const double shift[3], double *packed, int packed_columns);
void comd_pack_slopes(const double *slopes, const int32_t *chosen, int32_t count, double *packed);

#endif
