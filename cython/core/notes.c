#include "notes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "descriptors.h"
#include "ring.h"
#include "tables/processes.h"

enum { UNSEEN, BEING_WRITTEN, REPORTED, TOLD };

int xphi_notes_create(xphi_journal *journal, size_t ring_bytes) {
    xphi_ring *ring = xphi_ring_create(journal, 1, ring_bytes);
    if (!ring) return 0;
    journal->header->notes = xphi_offset_of(journal, ring);
    journal->notes = xphi_table_of_ring(journal, ring);
    return journal->notes != NULL;
}

uint32_t xphi_notes_offset(const xphi_journal *journal) {
    return xphi_offset_of(journal, (void *)&journal->notes->ring->head);
}

/* A line break also comes first, so that a note that was cut short cannot spoil the next. */
int xphi_note(xphi_journal *journal, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments), is_stored = 0;
    char *line = length < 0 ? NULL : malloc((size_t)length + 2);
    if (line) {
        vsnprintf(line + 1, (size_t)length + 1, format, again);
        line[0] = line[length + 1] = '\n';
        is_stored = xphi_append_rows(journal->notes, line, (size_t)length + 2) >= 0;
    }
    free(line);
    va_end(again);
    va_end(arguments);
    return is_stored;
}

char *xphi_quoted(const char *text, size_t length) {
    char *quoted = malloc(6 * length + 3), *out = quoted;
    if (!quoted) return NULL;
    *out++ = '"';
    for (size_t index = 0; index < length; index++) {
        unsigned char byte = (unsigned char)text[index];
        if (byte < ' ' || byte == '"' || byte == '\\')
            out += sprintf(out, "\\u%04x", byte);
        else
            *out++ = (char)byte;
    }
    strcpy(out, "\"");
    return quoted;
}

static int note_text(xphi_journal *journal, const char *kind, const char *subject, const char *key,
                     const char *text) {
    char *quoted = xphi_quoted(text, strlen(text));
    int is_stored =
        quoted && xphi_note(journal, "[\"%s\", \"%s\", {\"%s\": %s}]", kind, subject, key, quoted);
    free(quoted);
    return is_stored;
}

int xphi_describe(xphi_journal *journal, const char *subject, const char *key, const char *text) {
    return note_text(journal, "attributes", subject, key, text);
}

void xphi_report(xphi_journal *journal, xphi_problem problem, const char *format, ...) {
    xphi_header *header = journal->header;
    int state = UNSEEN;
    if (!atomic_compare_exchange_strong(&header->problems[problem].state, &state, BEING_WRITTEN))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(header->problems[problem].text, sizeof header->problems->text, format, arguments);
    va_end(arguments);
    header->problems[problem].state = REPORTED;
    xphi_ring_bell(&header->flush_bell);
}

int xphi_was_reported(const xphi_journal *journal, xphi_problem problem) {
    return journal->header->problems[problem].state != UNSEEN;
}

void xphi_report_stall(xphi_journal *journal) {
    xphi_report(journal, XPHI_STALLED,
                "a process was stopped while it wrote to the journal; the others go on, "
                "and their rows are dropped and counted until it does");
}

void xphi_tell_problems(xphi_journal *journal) {
    xphi_header *header = journal->header;
    for (int problem = 0; problem < XPHI_PROBLEM_COUNT; problem++) {
        int state = REPORTED;
        if (!atomic_compare_exchange_strong(&header->problems[problem].state, &state, TOLD))
            continue;
        const char *text = header->problems[problem].text;
        char warning[sizeof header->problems->text + 16];
        snprintf(warning, sizeof warning, "warning: %s", text);
        if (problem < XPHI_FIRST_OF_WHOLE_JOB || header->rank == 0) xphi_say(warning);
        if (problem == XPHI_WRONG_LAUNCHER)
            xphi_describe(journal, "/", "launch_problem", text);
        else if (problem == XPHI_NO_CUPTI)
            xphi_describe(journal, "offload", "cupti_problem", text);
        else if (problem != XPHI_UNKNOWN_MPI)
            note_text(journal, "note", PROBLEM_NOTES, "text", text);
    }
}
