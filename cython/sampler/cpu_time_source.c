#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "parse.h"

enum { MAX_PROCESSES = 4096, MAX_CHILDREN = 512, REPORT_WAIT_MS = 5 };

/* Looking for children costs more than reading all the clocks, so one process is searched at a
 * time, in turn. */
static const int64_t SEARCH_INTERVAL_NS = 40 * 1000 * 1000;

/* Opening a list of children costs ten times as much as reading it. But descriptors count against
 * the program's limit, and a node with many ranks has as many cores to share the cost. */
enum { MOST_OPEN_LISTS = 8 };

typedef struct {
    pid_t pid;
    clockid_t clock;
    int64_t cpu_ns; /* what has been counted already */
    int was_searched;
    int children_fd; /* or -1 */
} process;

typedef struct {
    xphi_source source;
    int listener_fd;
    int64_t total_ns, next_search_ns;
    int count, next_searched;
    process processes[MAX_PROCESSES];
} cpu_time_source;

static int64_t cpu_ns_of(clockid_t clock) {
    struct timespec used;
    if (clock_gettime(clock, &used)) return -1;
    return (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
}

/* Counts a process from the moment when it had used `from_cpu_ns`; -1 means from now. */
static void follow(cpu_time_source *self, pid_t pid, int64_t from_cpu_ns) {
    process added = {.pid = pid, .children_fd = -1};
    for (int i = 0; i < self->count; i++) {
        if (self->processes[i].pid == pid) return;
    }
    if (pid <= 0 || self->count == MAX_PROCESSES || clock_getcpuclockid(pid, &added.clock)) return;
    added.cpu_ns = from_cpu_ns < 0 ? cpu_ns_of(added.clock) : from_cpu_ns;
    if (added.cpu_ns >= 0) self->processes[self->count++] = added;
}

static void close_children_list(process *parent) {
    int fd = parent->children_fd;
    parent->children_fd = -1;
    if (fd >= 0) close(fd);
}

static void read_children_list(process *parent, char *text, size_t size) {
    if (parent->children_fd < 0) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/task/%d/children", parent->pid, parent->pid);
        parent->children_fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = parent->children_fd < 0 ? 0 : pread(parent->children_fd, text, size - 1, 0);
    text[length > 0 ? length : 0] = 0;
}

/* Children found by a rank's first search are older than its recording, and count from now. */
static void follow_children(cpu_time_source *self, int parent) {
    char text[MAX_CHILDREN * 8];
    xphi_value children[MAX_CHILDREN];
    int are_new = self->processes[parent].was_searched;
    self->processes[parent].was_searched = 1;
    read_children_list(&self->processes[parent], text, sizeof text);
    if (parent >= MOST_OPEN_LISTS) close_children_list(&self->processes[parent]);
    int first_added = self->count, count = xphi_parse_integers(text, children, MAX_CHILDREN);
    for (int i = 0; i < count; i++) follow(self, (pid_t)children[i].integer, are_new ? 0 : -1);
    for (int i = first_added; i < self->count; i++) self->processes[i].was_searched = are_new;
}

static void follow_rank(cpu_time_source *self, pid_t pid, int64_t from_cpu_ns) {
    int index = self->count;
    follow(self, pid, from_cpu_ns);
    if (self->count > index) follow_children(self, index);
}

static int is_readable(int fd, int wait_ms) {
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    return poll(&wanted, 1, wait_ms) > 0;
}

/* A rank connects and sends the CPU time that it has used so far. The kernel says who it is. */
static void accept_ranks(cpu_time_source *self) {
    while (self->listener_fd >= 0 && is_readable(self->listener_fd, 0)) {
        int fd = accept4(self->listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) return;
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid()) {
            int64_t cpu_ns;
            int was_sent = is_readable(fd, REPORT_WAIT_MS) &&
                           read(fd, &cpu_ns, sizeof cpu_ns) == sizeof cpu_ns;
            follow_rank(self, peer.pid, was_sent ? cpu_ns : -1);
        }
        close(fd);
    }
}

static void add_up(cpu_time_source *self) {
    for (int i = 0; i < self->count;) {
        process *followed = &self->processes[i];
        int64_t cpu_ns = cpu_ns_of(followed->clock);
        if (cpu_ns < 0) {
            close_children_list(followed); /* it has ended */
            *followed = self->processes[--self->count];
            continue;
        }
        if (cpu_ns > followed->cpu_ns) {
            self->total_ns += cpu_ns - followed->cpu_ns;
            followed->cpu_ns = cpu_ns;
        }
        i++;
    }
}

static void sample(xphi_source *source) {
    cpu_time_source *self = (cpu_time_source *)source;
    xphi_reading reading;
    accept_ranks(self);
    if (self->count && xphi_monotonic_ns() >= self->next_search_ns) {
        self->next_searched = (self->next_searched + 1) % self->count;
        follow_children(self, self->next_searched);
        self->next_search_ns = xphi_monotonic_ns() + SEARCH_INTERVAL_NS;
    }
    xphi_reading_begin(&reading);
    add_up(self);
    reading.values[0].integer = self->total_ns;
    xphi_reading_finish(source, &reading, 0);
}

static void close_files(xphi_source *source) {
    cpu_time_source *self = (cpu_time_source *)source;
    for (int i = 0; i < self->count; i++) close_children_list(&self->processes[i]);
}

xphi_source *xphi_cpu_time_source(int listener_fd) {
    cpu_time_source *self = xphi_source_new(sizeof *self, sample, 1);
    if (!self) return NULL;
    self->source.close = close_files;
    self->listener_fd = listener_fd;
    follow_rank(self, getpid(), -1);
    return &self->source;
}
