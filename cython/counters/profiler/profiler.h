/* Turns queued samples into rows of the log, on a side thread that never needs the GIL. */
#ifndef XPHI_PROFILER_H
#define XPHI_PROFILER_H

#include "profiler/alarms.h"
#include "profiler/pair_map.h"
#include "recorder/table.h"
#include "threads.h"

typedef struct {
    uintptr_t start, end, file_offset;
    uint32_t name;
} xphi_mapping;

typedef struct {
    xphi_table *hit_table, *stack_table, *text_table;
    /* Texts end in NUL, and a text's id is its offset. */
    char *texts;
    size_t text_bytes;
    /* What wants symbols and source text at the end: (library, offset) and (file, line). */
    xphi_pair_map native_places, python_lines;

    xphi_ticker ticker;
    uint64_t turn, mappings_turn;
    xphi_pair_map text_ids, stack_ids, codes;
    xphi_mapping *mappings;
    size_t mapping_count;
} xphi_profiler;

/* The profiler starts zeroed but for its tables. Returns 0 or a negative errno value. */
int xphi_profiler_start(xphi_profiler *profiler, const xphi_alarm_settings *settings);
xphi_alarm_losses xphi_profiler_stop(xphi_profiler *profiler);
void xphi_profiler_free(xphi_profiler *profiler);

#endif
