/* Sensors that another process prints, a line at a time: a command's watts, or the remote agent,
 * whose protocol is described in pyxphi/sensors/agent.c. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "parse.h"

enum { LINE_BYTES = 1024, FIRST_PINGS = 32, FLOOD_LINES = 64 };
static const int64_t FLOOD_PAUSE_NS = 10 * 1000 * 1000;
static const int64_t PING_INTERVAL_NS = 100 * 1000 * 1000;

/* Printed by pyxphi/sensors/supervisor.py after each run of the command. */
static const char ENDED[] = "pyxphi-ended ";
static const char GREETING[] = "pyxphi-agent 1";

typedef struct stream_source stream_source;
struct stream_source {
    xphi_source source;
    void (*take_line)(stream_source *self, const char *line, xphi_reading *reading);
    char line[LINE_BYTES];
    size_t line_length;
    int line_is_bad, drops_floods;
    int64_t paused_until_ns;

    /* The agent's alone. */
    int input_fd, pings_answered;
    int64_t connection, period_ns, next_ping_ns;
    xphi_table *pings;
};

static void publish_failure(stream_source *self, xphi_reading *reading, int status) {
    memset(reading->values, 0xff, sizeof reading->values);
    reading->status = status;
    xphi_source_publish(&self->source, reading);
}

static void take_whole_line(stream_source *self, int64_t arrival_ns) {
    xphi_reading reading;
    xphi_reading_begin(&reading);
    reading.time_ns = arrival_ns;
    self->line[self->line_length] = 0;
    if (self->line_is_bad) {
        publish_failure(self, &reading, EBADMSG);
    } else if (*xphi_skip_space(self->line)) {
        self->take_line(self, self->line, &reading);
    }
}

/* A command that prints without pause must fill neither a core nor the log. So only the first
 * lines of such a flood are taken, and then its full pipe holds the command back. */
static void take_lines(xphi_source *source) {
    stream_source *self = (stream_source *)source;
    char text[4096];
    if (xphi_monotonic_ns() < self->paused_until_ns) return;
    ssize_t length = read(xphi_fd(source->stream_fd), text, sizeof text);
    int64_t arrival_ns = xphi_monotonic_ns();
    int line_count = 0;
    for (ssize_t i = 0; i < length; i++) {
        if (text[i] == '\n' || text[i] == '\r') {
            int is_dropped = ++line_count > FLOOD_LINES && self->drops_floods;
            if (!is_dropped) take_whole_line(self, arrival_ns);
            self->line_length = 0;
            self->line_is_bad = 0;
        } else if (text[i] && self->line_length < LINE_BYTES - 1) {
            self->line[self->line_length++] = text[i];
        } else {
            self->line_is_bad = 1;
        }
    }
    if (line_count > FLOOD_LINES) self->paused_until_ns = arrival_ns + FLOOD_PAUSE_NS;
}

static int starts_with(const char *line, const char *start) {
    return !strncmp(line, start, strlen(start));
}

static void take_watts(stream_source *self, const char *line, xphi_reading *reading) {
    if (starts_with(line, ENDED)) {
        if (strcmp(line + strlen(ENDED), "0")) publish_failure(self, reading, EPIPE);
    } else if (xphi_parse_watts(line, &reading->values[0].real)) {
        publish_failure(self, reading, EBADMSG);
    } else {
        xphi_source_publish(&self->source, reading);
    }
}

xphi_source *xphi_watts_source(int output_fd) {
    stream_source *self = xphi_source_new(sizeof *self, take_lines, 1);
    if (!self) return NULL;
    self->source.stream_fd = output_fd;
    self->take_line = take_watts;
    self->drops_floods = 1;
    return &self->source;
}

static void send_ping(stream_source *self) {
    char line[64];
    int64_t now_ns = xphi_monotonic_ns();
    int length = snprintf(line, sizeof line, "%" PRId64 " %" PRId64 "\n", now_ns, self->period_ns);
    self->next_ping_ns = now_ns + PING_INTERVAL_NS;
    /* A full pipe means that the link is down, which the readings show. */
    if (write(xphi_fd(self->input_fd), line, (size_t)length) < 0) return;
}

static void take_answer(stream_source *self, const char *numbers, int64_t arrival_ns) {
    xphi_value stamps_ns[2];
    if (xphi_parse_integers(numbers, stamps_ns, 2) != 2) return;
    int64_t sent_ns = stamps_ns[0].integer;
    int64_t row[] = {sent_ns, arrival_ns - sent_ns, stamps_ns[1].integer, self->connection};
    xphi_append(self->pings, row);
    if (++self->pings_answered < FIRST_PINGS) send_ping(self);
}

static void take_sample(stream_source *self, const char *numbers, xphi_reading *reading) {
    enum { STAMP, STATUS, VALUES };
    xphi_value fields[VALUES + XPHI_MAX_VALUES];
    int wanted = self->source.value_count - 2;
    int count = xphi_parse_integers(numbers, fields, VALUES + wanted);
    if (count >= VALUES && fields[STATUS].integer) {
        publish_failure(self, reading, (int)fields[STATUS].integer);
    } else if (count != VALUES + wanted) {
        publish_failure(self, reading, EBADMSG);
    } else {
        memcpy(reading->values, &fields[VALUES], (size_t)wanted * sizeof *fields);
        reading->values[wanted] = fields[STAMP];
        reading->values[wanted + 1].integer = self->connection;
        xphi_source_publish(&self->source, reading);
    }
}

/* Other lines, such as a login banner, are passed over. */
static void take_agent_line(stream_source *self, const char *line, xphi_reading *reading) {
    if (!strcmp(line, GREETING)) {
        self->connection++;
        self->pings_answered = 0;
        send_ping(self);
    } else if (starts_with(line, ENDED)) {
        publish_failure(self, reading, ENOLINK);
    } else if (self->connection && starts_with(line, "P ")) {
        take_answer(self, line + 2, reading->time_ns);
    } else if (self->connection && starts_with(line, "S ")) {
        take_sample(self, line + 2, reading);
    }
}

static void serve_agent(xphi_source *source) {
    stream_source *self = (stream_source *)source;
    take_lines(source);
    if (self->connection && xphi_monotonic_ns() >= self->next_ping_ns) send_ping(self);
}

xphi_source *xphi_agent_source(int output_fd, int input_fd, int count, int64_t period_ns,
                               xphi_table *pings) {
    if (count < 1 || count + 2 > XPHI_MAX_VALUES) {
        errno = EINVAL;
        return NULL;
    }
    stream_source *self = xphi_source_new(sizeof *self, serve_agent, count + 2);
    if (!self) return NULL;
    self->source.stream_fd = output_fd;
    self->take_line = take_agent_line;
    self->input_fd = input_fd;
    self->period_ns = period_ns;
    self->pings = pings;
    return &self->source;
}
