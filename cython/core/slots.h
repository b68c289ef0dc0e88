/* The part of a lane that lies in the journal, where it survives a kill: the regions that are open,
 * and the newest rows of /events.
 *
 * Only its lane writes rows to a slot, so that needs no lock. Whoever holds the lock of the events'
 * ring moves them on. pyxphi/log/journal_format.py reads the same layout. */
#ifndef XPHI_SLOTS_H
#define XPHI_SLOTS_H

#include "journal.h"
#include "tables/regions.h"

enum { XPHI_SLOT_DEPTH = 60, XPHI_SLOT_ROWS = 128 };

typedef struct {
    int64_t start_ticks;
    _Atomic uint32_t path; /* 0 while the entry is free */
    uint16_t thread, flags;
} xphi_open_region;

typedef struct {
    xphi_offset next;
    _Atomic uint32_t head, tail; /* rows [tail, head) are here */
    _Atomic pid_t process;       /* 0 while the slot is free */
    /* A move of the rows up to `moved_tail` is done once the ring's head has become
     * `moved_head`. */
    _Atomic uint64_t moved_head;
    _Atomic uint32_t moved_tail;
    uint32_t thread; /* the number of a thread that had this slot, which a later one may take */
    _Alignas(64) xphi_open_region open[XPHI_SLOT_DEPTH];
    events_row rows[XPHI_SLOT_ROWS];
} xphi_slot;

_Static_assert(sizeof(xphi_slot) == 4096, "the journal's format fixes this");

/* Returns NULL if all are taken. The caller holds the journal's lock. */
xphi_slot *xphi_take_slot(xphi_journal *journal);

/* Moves a slot's rows to the ring, and then adds `row`. Either may be NULL. */
void xphi_flush_slot(xphi_journal *journal, xphi_slot *slot, const events_row *row);
void xphi_flush_slots(xphi_journal *journal);

/* Frees the slots of a process that has ended. Its open regions become rows that last until
 * `end_ticks`. The caller holds the journal's lock. */
void xphi_free_slots_of(xphi_journal *journal, pid_t process, int64_t end_ticks);

#endif
