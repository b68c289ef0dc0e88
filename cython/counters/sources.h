/* Groups of events, and the running counters that are opened from them, behind one interface. */
#ifndef XPHI_SOURCES_H
#define XPHI_SOURCES_H

#include "perf.h"

typedef enum {
    XPHI_EACH_THREAD,   /* opened on every thread of the program */
    XPHI_ONCE,          /* opened by the thread that starts counting */
    XPHI_ONCE_NEGATED,  /* the same, and subtracted: another back end counts that thread */
    XPHI_ONCE_UNSAMPLED /* the same, and read in regions only: it may be slow or thread-bound */
} xphi_group_scope;

/* Events that are counted together. Event i adds to the total numbered `slots[i]`. */
typedef struct {
    int uses_papi, papi_multiplexes;
    xphi_group_scope scope;
    /* A hybrid CPU needs one group for each kind of core, and all are enabled for the same time. */
    int repeats_enabled_time;
    int size;
    int slots[XPHI_MAX_EVENTS];
    int papi_codes[XPHI_MAX_EVENTS];
    xphi_perf_event perf_events[XPHI_MAX_EVENTS];
} xphi_group;

typedef struct xphi_source xphi_source;

/* One bit for each slot. */
typedef uint64_t xphi_slot_set;

xphi_slot_set xphi_slots_of(const xphi_group *group);

/* Starts `group` and puts it on the list. Returns 0 or the back end's negative error. */
int xphi_sources_open(xphi_source **list, const xphi_group *group, pid_t tid, int inherit);

void xphi_sources_join(xphi_source **list, xphi_source *tail);

/* Adds `sign` times each source's readings to `totals`. Returns the slots that failed. */
xphi_slot_set xphi_sources_add(const xphi_source *list, int sign, int is_sample,
                               xphi_reading *totals);

/* In a forked child PAPI is left alone, since stopping its sets would stop the parent's. */
void xphi_sources_close(xphi_source **list, int in_forked_child);

#endif
