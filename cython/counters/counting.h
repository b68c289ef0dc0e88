/* Writes a tally to the log: at the edges of regions, and periodically for the process. */
#ifndef XPHI_COUNTING_H
#define XPHI_COUNTING_H

#include "recorder/probe.h"
#include "recorder/table.h"
#include "tally.h"
#include "threads.h"

typedef struct {
    xphi_probe probe;
    xphi_tally tally;
    xphi_ticker ticker;
    xphi_table *region_table;
    xphi_table *process_table; /* NULL: the process is not sampled */
    xphi_slot_set counted_in_regions; /* offloads count every slot */
    int64_t next_search_ns, tid_sum;
    int searches_due;
    /* Guarded by the GIL. */
    int open_regions;
    uint64_t overlaps;
} xphi_counting;

/* The caller has set the tables and `counted_in_regions`, and has initialised the tally. */
int xphi_counting_start(xphi_counting *counting, int64_t period_ns, int *group_statuses);
void xphi_counting_stop(xphi_counting *counting);

#endif
