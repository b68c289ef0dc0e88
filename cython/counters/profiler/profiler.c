#define _GNU_SOURCE
#include "profiler.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Short: until the next turn a new thread goes unsampled, and a code object may be freed. */
static const int64_t TURN_NS = 10000000;
/* A library may be unloaded, and another be put at its address. */
enum { TURNS_PER_MAPPING_REFRESH = 100 };

/* The rows of log/tables/samples.py. */
typedef struct {
    int64_t time_ns, weight;
    uint64_t offset;
    uint32_t library, stack, tid, flags;
} hit_row;

typedef struct {
    uint32_t stack, parent, file, function, line;
} stack_row;

typedef struct {
    xphi_code code;
    uint64_t checked_turn;
    uint32_t file, function;
    unsigned char *line_table;
    size_t line_table_bytes;
} known_code;

static uint32_t text_id(xphi_profiler *profiler, const char *text) {
    size_t size = strlen(text) + 1;
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (const char *at = text; *at; at++) hash = (hash ^ (unsigned char)*at) * 0x100000001B3;
    uint64_t id_plus_one = xphi_pair_get(&profiler->text_ids, hash, size);
    if (id_plus_one) return (uint32_t)(id_plus_one - 1);
    size_t id = profiler->text_bytes;
    char *grown = id + size < UINT32_MAX ? realloc(profiler->texts, id + size) : NULL;
    if (!grown) return 0;
    profiler->texts = grown;
    profiler->text_bytes += size;
    memcpy(grown + id, text, size);
    xphi_pair_set(&profiler->text_ids, hash, size, id + 1);
    profiler->text_table->append(profiler->text_table, text, size);
    return (uint32_t)id;
}

static void read_mappings(xphi_profiler *profiler) {
    profiler->mappings_turn = profiler->turn;
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) return;
    char *line = NULL, rights[5];
    size_t line_capacity = 0;
    profiler->mapping_count = 0;
    while (getline(&line, &line_capacity, maps) > 0) {
        xphi_mapping mapping;
        int name_at = 0;
        line[strcspn(line, "\n")] = '\0';
        if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %" SCNxPTR " %*s %*s %n", &mapping.start,
                   &mapping.end, rights, &mapping.file_offset, &name_at) != 4 ||
            rights[2] != 'x')
            continue;
        mapping.name = text_id(profiler, name_at && line[name_at] ? line + name_at : "[generated]");
        xphi_mapping *grown =
            realloc(profiler->mappings, (profiler->mapping_count + 1) * sizeof mapping);
        if (!grown) break;
        profiler->mappings = grown;
        grown[profiler->mapping_count++] = mapping;
    }
    free(line);
    fclose(maps);
}

static const xphi_mapping *mapping_at(xphi_profiler *profiler, uintptr_t address) {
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
    char *file = xphi_read_text(code->file_name), *function = xphi_read_text(code->function_name);
    free(known->line_table);
    known->line_table =
        file && function ? xphi_read_bytes(code->line_table, &known->line_table_bytes) : NULL;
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
    if (!xphi_read_code(address, &code)) return known;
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
static uint32_t stack_with(xphi_profiler *profiler, uint32_t parent, xphi_frame frame) {
    const known_code *known = code_at(profiler, frame.code);
    if (!known || !known->line_table) return parent;
    const xphi_code *code = &known->code;
    /* A frame that has not begun points just before its first instruction. */
    if (frame.instruction + 2 < code->bytecode || frame.instruction >= code->bytecode_end)
        return parent;
    size_t offset = frame.instruction < code->bytecode ? 0 : frame.instruction - code->bytecode;
    int line =
        xphi_line_at(known->line_table, known->line_table_bytes, (int)code->first_line, offset);
    stack_row row = {0, parent, known->file, known->function, line > 0 ? (uint32_t)line : 0};
    uint64_t first = (uint64_t)parent << 32 | row.line;
    uint64_t second = (uint64_t)row.file << 32 | row.function;
    row.stack = (uint32_t)xphi_pair_get(&profiler->stack_ids, first, second);
    if (row.stack) return row.stack;
    row.stack = (uint32_t)profiler->stack_ids.count + 1;
    if (!xphi_pair_set(&profiler->stack_ids, first, second, row.stack)) return parent;
    xphi_pair_set(&profiler->python_lines, row.file, row.line, 1);
    xphi_append(profiler->stack_table, &row);
    return row.stack;
}

static void write_hit(void *taker, const xphi_hit *hit) {
    xphi_profiler *profiler = taker;
    hit_row row = {
        .time_ns = hit->time_ns, .weight = hit->weight, .tid = hit->tid, .flags = hit->flags};
    for (int depth = hit->depth; depth--;)
        row.stack = stack_with(profiler, row.stack, hit->frames[depth]);
    const xphi_mapping *mapping = mapping_at(profiler, hit->address);
    if (mapping) {
        row.library = mapping->name;
        row.offset = hit->address - mapping->start + mapping->file_offset;
        xphi_pair_set(&profiler->native_places, row.library, row.offset, 1);
    }
    xphi_append(profiler->hit_table, &row);
}

static void take_turn(void *argument) {
    xphi_profiler *profiler = argument;
    profiler->turn++;
    xphi_alarms_follow_threads();
    xphi_alarms_drain(write_hit, profiler);
}

int xphi_profiler_start(xphi_profiler *profiler, const xphi_alarm_settings *settings) {
    int status = xphi_alarms_start(settings);
    if (status) return status;
    text_id(profiler, "");
    xphi_alarms_follow_threads();
    status = xphi_ticker_start(&profiler->ticker, "pyxphi-profiler", TURN_NS, take_turn, profiler);
    if (status) xphi_profiler_stop(profiler);
    return status;
}

xphi_alarm_losses xphi_profiler_stop(xphi_profiler *profiler) {
    xphi_ticker_stop(&profiler->ticker);
    xphi_alarm_losses losses = xphi_alarms_stop();
    take_turn(profiler);
    return losses;
}

void xphi_profiler_free(xphi_profiler *profiler) {
    for (size_t i = 0; i < profiler->codes.capacity; i++) {
        known_code *known = (known_code *)(uintptr_t)profiler->codes.pairs[i].value;
        if (known) free(known->line_table);
        free(known);
    }
    free(profiler->codes.pairs);
    free(profiler->text_ids.pairs);
    free(profiler->stack_ids.pairs);
    free(profiler->native_places.pairs);
    free(profiler->python_lines.pairs);
    free(profiler->mappings);
    free(profiler->texts);
}
