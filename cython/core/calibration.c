#include "calibration.h"

#include <string.h>

#include "clock.h"

enum { BRACKET_ATTEMPTS = 5 };

/* Past the last point, the rate comes from at least this span, as a short one is noisy. */
static const int64_t EXTRAPOLATION_BASE_NS = 500000000;

xphi_clock_point xphi_read_clock_point(void) {
    xphi_clock_point best = {0, 0};
    int64_t narrowest = INT64_MAX;
    for (int attempt = 0; attempt < BRACKET_ATTEMPTS; attempt++) {
        int64_t before_ns = xphi_monotonic_ns();
        int64_t ticks = xphi_read_ticks(1);
        int64_t width_ns = xphi_monotonic_ns() - before_ns;
        if (width_ns < narrowest) {
            narrowest = width_ns;
            best = (xphi_clock_point){ticks, before_ns + width_ns / 2};
        }
    }
    return best;
}

typedef struct {
    int64_t first_ticks, end_ticks; /* where it holds */
    xphi_clock_point origin;
    double ns_per_tick;
} line;

static double slope(xphi_clock_point from, xphi_clock_point to) {
    return (double)(to.monotonic_ns - from.monotonic_ns) / (double)(to.ticks - from.ticks);
}

static line line_at(const xphi_clock_point *points, size_t count, int64_t ticks) {
    size_t low = 0, high = count - 1;
    if (ticks >= points[high].ticks) {
        size_t base = high - 1;
        while (base > 0 &&
               points[high].monotonic_ns - points[base].monotonic_ns < EXTRAPOLATION_BASE_NS)
            base--;
        return (line){points[high].ticks, INT64_MAX, points[high],
                      slope(points[base], points[high])};
    }
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (points[middle].ticks <= ticks) low = middle;
        else high = middle;
    }
    return (line){low ? points[low].ticks : INT64_MIN, points[high].ticks, points[low],
                  slope(points[low], points[high])};
}

void xphi_ticks_to_ns(const xphi_clock_point *points, size_t point_count, char *column,
                      size_t row_count, size_t row_bytes) {
    line current = {0};
    for (size_t row = 0; row < row_count; row++, column += row_bytes) {
        int64_t stamp;
        memcpy(&stamp, column, sizeof stamp);
        if (stamp < current.first_ticks || stamp >= current.end_ticks)
            current = line_at(points, point_count, stamp);
        stamp = current.origin.monotonic_ns +
                (int64_t)((double)(stamp - current.origin.ticks) * current.ns_per_tick);
        memcpy(column, &stamp, sizeof stamp);
    }
}
