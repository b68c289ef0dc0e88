/* The map from the CPU's cycle counter to CLOCK_MONOTONIC: straight lines between readings of
 * both. It never decreases, so converted regions still nest. */
#ifndef XPHI_CALIBRATION_H
#define XPHI_CALIBRATION_H

#include <stddef.h>

#include "tables/clock.h"

typedef clock_calibration_row xphi_clock_point;

xphi_clock_point xphi_read_clock_point(void);

/* Converts one column in place. Needs two points or more. */
void xphi_ticks_to_ns(const xphi_clock_point *points, size_t point_count, char *column,
                      size_t row_count, size_t row_bytes);

#endif
