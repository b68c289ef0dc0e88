/* What the OpenMP tool writes: rows of the log and lines of OFFLOAD_REPORT. */
#ifndef XPHI_OPENMP_RECORD_H
#define XPHI_OPENMP_RECORD_H

#include <stdint.h>

/* The row, the numbers and their meanings are those of pyxphi/log/tables/offload.py. */
typedef struct {
    int64_t launch_ticks, start_ns, end_ns, clock_offset_ns, bytes;
    uint32_t path, site, track;
    uint8_t activity, timing;
    uint16_t missing;
} work_row;

enum { FIRST_OPENMP_TRACK = 1 << 16 };
enum { KERNEL, TO_DEVICE, FROM_DEVICE, COPY, CONSTRUCT };
enum { TIMING_HOST = 2, TIMING_OPENMP = 3, TIMING_NONE = 6 };
enum { MISSING_OPENMP_COPIES = 1, MISSING_OPENMP_NOWAIT = 2 };

typedef struct {
    int64_t kernel_ns, bytes_to_device, bytes_from_device, device, deferred;
} work_totals;

#pragma GCC visibility push(hidden)
int is_recording(void);
int64_t read_ticks(void);
void write_row(const work_row *row);

void add_device(int device, const char *type);
int runs_on_host_cores(int device);

/* The number of the construct of `kind` (0: a call of the API) in the function around `code`. */
uint32_t site_of(const void *code, int kind);
void report_construct(const void *code, int64_t host_ns, const work_totals *totals);
#pragma GCC visibility pop

#endif
