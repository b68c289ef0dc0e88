# cython: boundscheck=False, wraparound=False
"""Splits the lines of a Paraver trace into numbers. Traces run to gigabytes."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memchr

cdef enum:
    STATE_FIELDS = 8
    EVENT_HEAD_FIELDS = 6
    MESSAGE_FIELDS = 15


cdef struct Cursor:
    const unsigned char *place
    const unsigned char *end


cdef inline bint read_field(Cursor *line, int64_t *field) noexcept:
    """Event values may be addresses above 2**63, and wrap."""
    cdef uint64_t value = 0
    cdef bint is_negative = line.place < line.end and line.place[0] == c'-'
    line.place += is_negative
    cdef const unsigned char *first = line.place
    while line.place < line.end and c'0' <= line.place[0] <= c'9':
        value = 10 * value + (line.place[0] - c'0')
        line.place += 1
    field[0] = -value if is_negative else value
    if line.place == first or (line.place < line.end and line.place[0] != c':'):
        return False
    line.place += 1
    return True


cdef inline bint read_fields(Cursor *line, int64_t *fields, int count) noexcept:
    cdef int index
    for index in range(count):
        if not read_field(line, fields + index):
            return False
    return True


cdef class Splitter:
    """Fills rows of task, thread, and then: for `states`, begin, end and state; for `events`,
    time, type and value; for `messages`, the 12 fields from the sender's task on."""

    cdef int64_t[:, ::1] states, events, messages
    cdef const int64_t[::1] wanted_types
    cdef readonly Py_ssize_t state_count, event_count, message_count
    cdef readonly list other_lines

    def __init__(self, states, events, messages, wanted_types):
        self.states, self.events, self.messages = states, events, messages
        self.wanted_types = wanted_types
        self.other_lines = []

    def split(self, bytes text):
        """Returns the offset of the first line that is malformed, or -1."""
        cdef const unsigned char *first = text
        cdef const unsigned char *start = first
        cdef const unsigned char *end = first + len(text)
        cdef const unsigned char *line_end
        cdef Cursor line
        while start < end:
            line_end = <const unsigned char *>memchr(start, c'\n', end - start)
            if line_end == NULL:
                line_end = end
            line = Cursor(start, line_end)
            while line.end > line.place and (line.end - 1)[0] <= c' ':
                line.end -= 1
            if line.place < line.end and not self.split_line(&line):
                return start - first
            start = line_end + 1
        return -1

    cdef bint split_line(self, Cursor *line) except -1:
        cdef int64_t fields[MESSAGE_FIELDS]
        cdef unsigned char kind = line.place[0]
        if kind == c'1' and self.state_count < self.states.shape[0]:
            if not read_fields(line, fields, STATE_FIELDS) or fields[0] != 1:
                return False
            copy(fields + 3, &self.states[self.state_count, 0], 5)
            self.state_count += 1
            return line.place > line.end
        if kind == c'2':
            return read_fields(line, fields, EVENT_HEAD_FIELDS) and self.split_events(line, fields)
        if kind == c'3' and self.message_count < self.messages.shape[0]:
            if not read_fields(line, fields, MESSAGE_FIELDS) or fields[0] != 3:
                return False
            copy(fields + 3, &self.messages[self.message_count, 0], 12)
            self.message_count += 1
            return line.place > line.end
        if kind == c'c':
            self.other_lines.append(line.place[:line.end - line.place])
        # Comments, intercommunicators, and the old summaries of collectives.
        return kind in b"c#i4"

    cdef bint split_events(self, Cursor *line, int64_t *fields) noexcept:
        cdef Py_ssize_t index
        while line.place < line.end:
            if not read_fields(line, fields + EVENT_HEAD_FIELDS, 2):
                return False
            for index in range(self.wanted_types.shape[0]):
                if self.wanted_types[index] == fields[EVENT_HEAD_FIELDS]:
                    if self.event_count == self.events.shape[0]:
                        return False
                    copy(fields + 3, &self.events[self.event_count, 0], 5)
                    self.event_count += 1
        return True


cdef inline void copy(const int64_t *source, int64_t *target, int count) noexcept:
    cdef int index
    for index in range(count):
        target[index] = source[index]
