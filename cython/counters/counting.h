/* Writes a process's counts to the log: at the edges of regions, and periodically as its part of
 * the rank's totals. */
#ifndef XPHI_COUNTING_H
#define XPHI_COUNTING_H

#include "core/journal.h"
#include "papi_calls.h"
#include "sources.h"

/* What the host has decided, for all processes of the rank. */
typedef struct {
    int slot_count, group_count;
    xphi_slot_set counted_in_regions; /* offloads count every slot */
    int64_t period_ns;
    int is_default; /* nobody has named an event, so short helpers are spared */

    xphi_lock lock; /* of the next two */
    pid_t busiest;  /* the process that last had something to add */
    xphi_reading totals[XPHI_MAX_EVENTS];

    /* PAPI's codes hold within one process, so each looks these names up. They go by slot. */
    char papi_library[XPHI_PAPI_NAME_BYTES], papi_names[XPHI_MAX_EVENTS][128];
    xphi_group groups[];
} xphi_counting_plan;

void xphi_counting_share(xphi_journal *journal, const xphi_counting_plan *plan);

/* Starts this process's counters. `statuses[i]` becomes 0, or the error that made group i
 * unusable. Returns 0 or a negative errno value. */
int xphi_counting_start(xphi_journal *journal, int *statuses);
/* The same for a guest, which calls it at its start and, if that returns true, again `is_later`. */
int xphi_counting_join(xphi_journal *journal, int is_later);
void xphi_counting_stop(void);
void xphi_counting_forget(void); /* in a forked child */

#endif
