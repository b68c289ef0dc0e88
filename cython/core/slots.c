#include "slots.h"

#include <unistd.h>

#include "notes.h"
#include "ring.h"

enum { MOST_SLOTS = 2048 };

#define FOR_EACH_SLOT(slot, journal)                                  \
    for (xphi_slot *slot = xphi_at(journal, journal->header->slots); slot; \
         slot = xphi_at(journal, slot->next))

xphi_slot *xphi_take_slot(xphi_journal *journal) {
    xphi_header *header = journal->header;
    FOR_EACH_SLOT(slot, journal) {
        if (slot->process) continue;
        slot->process = getpid();
        return slot;
    }
    xphi_slot *slot = header->slot_count < MOST_SLOTS ? xphi_allocate(journal, sizeof *slot) : NULL;
    if (!slot) return NULL;
    header->slot_count++;
    slot->process = getpid();
    slot->next = header->slots;
    header->slots = xphi_offset_of(journal, slot);
    return slot;
}

/* A kill may fall between the ring's taking the rows and the slot's giving them up. */
static void finish_interrupted_move(xphi_journal *journal) {
    xphi_slot *slot = xphi_at(journal, journal->header->moving_slot);
    if (LIKELY(!slot)) return;
    if (slot->moved_head > journal->events->ring->head) {
        slot->moved_tail = slot->tail;
        slot->moved_head = 0;
    }
    slot->tail = slot->moved_tail;
    journal->header->moving_slot = 0;
}

static void move_rows(xphi_journal *journal, xphi_slot *slot) {
    xphi_table *events = journal->events;
    for (uint32_t head = slot->head, tail = slot->tail; head - tail - 1 < XPHI_SLOT_ROWS;) {
        uint32_t first = tail % XPHI_SLOT_ROWS;
        uint32_t count =
            head - tail < XPHI_SLOT_ROWS - first ? head - tail : XPHI_SLOT_ROWS - first;
        size_t stored = xphi_ring_put(events, &slot->rows[first], count);
        journal->header->moving_slot = xphi_offset_of(journal, slot);
        slot->moved_head = events->ring->head + stored;
        slot->moved_tail = tail += count;
        xphi_ring_commit(events, stored);
        if (UNLIKELY(stored < count)) events->ring->dropped += count - stored;
        finish_interrupted_move(journal);
    }
}

void xphi_flush_slot(xphi_journal *journal, xphi_slot *slot, const events_row *row) {
    xphi_table *events = journal->events;
    size_t stored = 0;
    if (!journal->header->is_open) return;
    if (xphi_take(&events->ring->producer_lock)) {
        finish_interrupted_move(journal);
        if (slot) move_rows(journal, slot);
        if (row) xphi_ring_commit(events, stored = xphi_ring_put(events, row, 1));
        xphi_release(&events->ring->producer_lock);
    } else {
        xphi_report_stall(journal);
    }
    if (row && !stored) events->ring->dropped++;
}

void xphi_flush_slots(xphi_journal *journal) {
    FOR_EACH_SLOT(slot, journal)
        if (slot->head != slot->tail) xphi_flush_slot(journal, slot, NULL);
}

/* A kill may also fall between storing a region's row and freeing its entry. */
static int has_ended(const xphi_journal *journal, const xphi_open_region *open, pid_t process) {
    FOR_EACH_SLOT(slot, journal) {
        const events_row *last = &slot->rows[(slot->head - 1) % XPHI_SLOT_ROWS];
        if (slot->process == process && last->start_ticks == open->start_ticks &&
            last->path == open->path && last->thread == open->thread)
            return 1;
    }
    return 0;
}

static xphi_open_region *latest_open_region(const xphi_journal *journal, pid_t process) {
    xphi_open_region *latest = NULL;
    FOR_EACH_SLOT(slot, journal)
        for (int depth = 0; slot->process == process && depth < XPHI_SLOT_DEPTH; depth++) {
            xphi_open_region *open = &slot->open[depth];
            if (open->path && (!latest || open->start_ticks >= latest->start_ticks)) latest = open;
        }
    return latest;
}

void xphi_free_slots_of(xphi_journal *journal, pid_t process, int64_t end_ticks) {
    FOR_EACH_SLOT(slot, journal) {
        if (slot->process != process) continue;
        int64_t last_ticks = slot->rows[(slot->head - 1) % XPHI_SLOT_ROWS].end_ticks;
        if (last_ticks > end_ticks) end_ticks = last_ticks;
        xphi_flush_slot(journal, slot, NULL);
    }
    for (xphi_open_region *open; (open = latest_open_region(journal, process)); open->path = 0) {
        if (open->start_ticks > end_ticks) end_ticks = open->start_ticks;
        events_row row = {open->start_ticks, end_ticks, open->path, open->thread,
                          open->flags | EVENT_OPEN};
        if (!has_ended(journal, open, process)) xphi_flush_slot(journal, NULL, &row);
    }
    FOR_EACH_SLOT(slot, journal)
        if (slot->process == process) slot->process = 0;
}
