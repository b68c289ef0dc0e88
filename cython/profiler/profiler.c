#include "profiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/descriptors.h"
#include "core/ring.h"
#include "core/siblings.h"
#include "profiler/pair_map.h"
#include "profiler/unwind.h"
#include "tables/samples.h"

/* Until the next turn a new thread goes unsampled, and Python may free a code object. But each turn
 * takes the core from the program, so they grow rarer while neither is to be expected. */
static const int64_t TURN_NS = 10 * XPHI_MS, LONGEST_TURN_NS = 100 * XPHI_MS;
/* A library may be unloaded, and another be put at its address. */
enum { TURNS_PER_MAPPING_REFRESH = 100 };
/* Past this many, a sample keeps only the outer callers that have been seen before. */
enum { MOST_NATIVE_STACKS = 1 << 18 };

typedef struct {
    xphi_journal *journal;
    xphi_table *hit_table, *stack_table, *caller_table, *text_table;
    _Atomic int64_t *stack_count;
    xphi_ticker ticker;
    uint64_t turn, mappings_turn;
    int has_run_python; /* many a native program links Python and never runs it */
    xphi_pair_map text_ids, stack_ids, native_stack_ids, codes;
    char *mappings_text;
    xphi_mapping *mappings;
    size_t mapping_count;
} xphi_profiler;

static xphi_profiler *running;
static const xphi_python_reader *python;

typedef struct {
    xphi_code code;
    uint64_t checked_turn;
    uint32_t file, function;
    unsigned char *line_table;
    size_t line_table_bytes;
} known_code;

/* A text's id is its place in the table of texts. Text 0 is empty. */
static uint32_t text_id(xphi_profiler *profiler, const char *text) {
    size_t size = strlen(text) + 1;
    uint64_t hash = xphi_hash(text, size);
    int64_t id = (int64_t)xphi_pair_get(&profiler->text_ids, hash, size);
    if (id) return (uint32_t)id;
    id = xphi_append_rows(profiler->text_table, text, size);
    if (id <= 0 || id > UINT32_MAX) return 0;
    xphi_pair_set(&profiler->text_ids, hash, size, (uint64_t)id);
    return (uint32_t)id;
}

static void read_mappings(xphi_profiler *profiler) {
    profiler->mappings_turn = profiler->turn;
    profiler->mapping_count = 0;
    free(profiler->mappings_text);
    char *rest = profiler->mappings_text = xphi_read_whole_file("/proc/self/maps"), rights[5];
    xphi_mapping file_start = {.name = ""};
    for (char *line; (line = strsep(&rest, "\n"));) {
        xphi_mapping mapping = {0};
        int name_at = 0;
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %" SCNxPTR " %*s %*s %n", &mapping.start,
                   &mapping.end, rights, &mapping.file_offset, &name_at) != 4)
            continue;
        int has_name = name_at && line[name_at];
        mapping.name = has_name ? line + name_at : "[generated]";
        if (has_name && !mapping.file_offset) file_start = mapping;
        if (rights[2] != 'x') continue;
        mapping.elf_header = strcmp(mapping.name, file_start.name) ? 0 : file_start.start;
        xphi_mapping *grown =
            realloc(profiler->mappings, (profiler->mapping_count + 1) * sizeof mapping);
        if (!grown) break;
        profiler->mappings = grown;
        grown[profiler->mapping_count++] = mapping;
    }
    xphi_unwind_within(profiler->mappings, profiler->mapping_count);
}

static xphi_mapping *mapping_at(xphi_profiler *profiler, uintptr_t address) {
    if (profiler->turn - profiler->mappings_turn > TURNS_PER_MAPPING_REFRESH)
        read_mappings(profiler);
    for (size_t i = 0; i < profiler->mapping_count; i++)
        if (profiler->mappings[i].start <= address && address < profiler->mappings[i].end)
            return &profiler->mappings[i];
    if (profiler->mappings_turn == profiler->turn) return NULL;
    read_mappings(profiler);
    return mapping_at(profiler, address);
}

static void learn_code(xphi_profiler *profiler, known_code *known, const xphi_code *code) {
    char *file = python->read_text(code->file_name);
    char *function = python->read_text(code->function_name);
    free(known->line_table);
    known->line_table =
        file && function ? python->read_bytes(code->line_table, &known->line_table_bytes) : NULL;
    known->code = known->line_table ? *code : (xphi_code){0};
    if (known->line_table) {
        known->file = text_id(profiler, file);
        known->function = text_id(profiler, function);
    }
    free(file);
    free(function);
}

static const known_code *code_at(xphi_profiler *profiler, uintptr_t address) {
    known_code *known = (known_code *)(uintptr_t)xphi_pair_get(&profiler->codes, address, 0);
    xphi_code code;
    if (known && known->checked_turn == profiler->turn) return known;
    if (!python->read_code(address, &code)) return known;
    if (!known) {
        known = calloc(1, sizeof *known);
        if (!known || !xphi_pair_set(&profiler->codes, address, 0, (uintptr_t)known)) {
            free(known);
            return NULL;
        }
    }
    if (memcmp(&code, &known->code, sizeof code)) learn_code(profiler, known, &code);
    known->checked_turn = profiler->turn;
    return known;
}

/* Extends the stack `parent` by a frame, unless that cannot be read any more. */
static uint32_t stack_with(xphi_profiler *profiler, uint32_t parent, xphi_python_frame frame) {
    const known_code *known = code_at(profiler, frame.code);
    if (!known || !known->line_table) return parent;
    const xphi_code *code = &known->code;
    /* A frame that has not begun points just before its first instruction. */
    if (frame.instruction + 2 < code->bytecode || frame.instruction >= code->bytecode_end)
        return parent;
    size_t offset = frame.instruction < code->bytecode ? 0 : frame.instruction - code->bytecode;
    int line =
        xphi_line_at(known->line_table, known->line_table_bytes, (int)code->first_line, offset);
    samples_stacks_row row = {0, parent, known->file, known->function,
                              line > 0 ? (uint32_t)line : 0};
    uint64_t first = (uint64_t)parent << 32 | row.line;
    uint64_t second = (uint64_t)row.file << 32 | row.function;
    row.stack = (uint32_t)xphi_pair_get(&profiler->stack_ids, first, second);
    if (row.stack) return row.stack;
    row.stack = (uint32_t)++*profiler->stack_count;
    if (!xphi_pair_set(&profiler->stack_ids, first, second, row.stack)) return parent;
    xphi_append(profiler->stack_table, &row);
    return row.stack;
}

/* Returns an instruction's library and offset in it, or zeros. */
static samples_callers_row place_of(xphi_profiler *profiler, uintptr_t address) {
    xphi_mapping *mapping = mapping_at(profiler, address);
    if (!mapping) return (samples_callers_row){0};
    if (!mapping->name_id) mapping->name_id = text_id(profiler, mapping->name);
    return (samples_callers_row){address - mapping->start + mapping->file_offset, mapping->name_id};
}

static uint32_t stack_with_caller(xphi_profiler *profiler, uint32_t parent, uintptr_t address) {
    xphi_pair_map *ids = &profiler->native_stack_ids;
    samples_callers_row row = place_of(profiler, address);
    uint64_t first = (uint64_t)parent << 32 | row.library;
    row.parent = parent;
    row.stack = (uint32_t)xphi_pair_get(ids, first, row.offset);
    if (row.stack) return row.stack;
    if (!row.library || ids->count == MOST_NATIVE_STACKS) return parent;
    row.stack = (uint32_t)++*profiler->stack_count;
    if (!xphi_pair_set(ids, first, row.offset, row.stack)) return parent;
    xphi_append(profiler->caller_table, &row);
    return row.stack;
}

/* Recursion is folded into its outermost call, or nearly every sample would have a new stack. */
static uint32_t stack_with_callers(xphi_profiler *profiler, uint32_t stack, const xphi_hit *hit) {
    for (int outer = hit->caller_count; outer--;) {
        for (int inner = 0; inner < outer; inner++)
            if (hit->callers[inner] == hit->callers[outer]) outer = inner;
        stack = stack_with_caller(profiler, stack, hit->callers[outer]);
    }
    return stack;
}

static void write_hit(void *taker, const xphi_hit *hit) {
    xphi_profiler *profiler = taker;
    samples_hits_row row = {
        .time_ns = hit->time_ns, .weight = hit->weight, .tid = hit->tid, .flags = hit->flags};
    profiler->has_run_python |= hit->depth > 0;
    for (int depth = hit->depth; depth--;)
        row.stack = stack_with(profiler, row.stack, hit->frames[depth]);
    row.stack = stack_with_callers(profiler, row.stack, hit);
    samples_callers_row place = place_of(profiler, hit->address);
    row.library = place.library;
    row.offset = place.offset;
    xphi_append(profiler->hit_table, &row);
}

/* A guest may outlive the recording. */
static int take_turn(void *argument) {
    xphi_profiler *profiler = argument;
    if (!profiler->journal->header->is_open) return xphi_alarms_stop(), 0;
    profiler->turn++;
    int is_crowded = xphi_alarms_queued() > XPHI_QUEUE_SLOTS / 4;
    int has_new_threads = xphi_alarms_follow_threads();
    xphi_alarms_drain(write_hit, profiler);
    int64_t longer_ns = profiler->ticker.period_ns * 9 / 8;
    if (has_new_threads || profiler->has_run_python || is_crowded)
        profiler->ticker.period_ns = TURN_NS;
    else if (longer_ns <= LONGEST_TURN_NS) profiler->ticker.period_ns = longer_ns;
    return 1;
}

xphi_sampling *xphi_sampling_of(xphi_journal *journal, const xphi_sampling *initial) {
    return journal ? xphi_shared(journal, "sampling", initial, initial ? sizeof *initial : 0)
                   : NULL;
}

int xphi_profiler_try(xphi_sampling *sampling) {
    int status = xphi_alarms_start(sampling, NULL, NULL);
    if (!status) xphi_alarms_stop();
    return status;
}

int xphi_can_read_python(void) {
    void *library = !python && dlsym(RTLD_DEFAULT, "Py_Version")
                        ? xphi_open_sibling("libxphi_python_stack.so")
                        : NULL;
    const xphi_python_reader *reader = library ? dlsym(library, "xphi_python") : NULL;
    dlerror();
    if (reader && reader->can_read()) python = reader;
    return python != NULL;
}

int xphi_profiler_prepare(xphi_journal *journal) {
    if (!xphi_sampling_of(journal, NULL)) return 0;
    if (!journal->was_forked) xphi_can_read_python();
    return 1;
}

int xphi_profiler_start(xphi_journal *journal) {
    xphi_sampling *sampling = xphi_sampling_of(journal, NULL);
    if (!sampling || running) return 0;
    xphi_profiler *profiler = malloc(sizeof *profiler);
    if (!profiler) return -ENOMEM;
    *profiler = (xphi_profiler){
        journal, xphi_table_named(journal, TABLE_SAMPLES_HITS),
        xphi_table_named(journal, TABLE_SAMPLES_STACKS),
        xphi_table_named(journal, TABLE_SAMPLES_CALLERS),
        xphi_table_named(journal, TABLE_SAMPLES_TEXTS), xphi_number(journal, "stack count"),
    };
    int status = xphi_alarms_start(sampling, journal, python);
    if (status) {
        sampling->lost_the_signal |= status == -EBUSY;
        sampling->missed_threads += status != -EBUSY;
        free(profiler);
        return status;
    }
    running = profiler;
    read_mappings(profiler);
    xphi_alarms_follow_threads();
    status = xphi_ticker_start(&profiler->ticker, "pyxphi-profiler", TURN_NS, take_turn, profiler);
    if (status) xphi_profiler_stop();
    return status;
}

void xphi_profiler_stop(void) {
    xphi_profiler *profiler = running;
    if (!profiler) return;
    running = NULL;
    xphi_ticker_stop(&profiler->ticker);
    xphi_alarms_stop();
    profiler->turn++;
    xphi_alarms_drain(write_hit, profiler);
    for (size_t i = 0; i < profiler->codes.capacity; i++) {
        known_code *known = (known_code *)(uintptr_t)profiler->codes.pairs[i].value;
        if (known) free(known->line_table);
        free(known);
    }
    free(profiler->codes.pairs);
    free(profiler->text_ids.pairs);
    free(profiler->stack_ids.pairs);
    free(profiler->native_stack_ids.pairs);
    free(profiler->mappings);
    free(profiler->mappings_text);
    free(profiler);
}

void xphi_profiler_forget(void) {
    running = NULL;
    xphi_alarms_forget();
}
