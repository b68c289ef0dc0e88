/* Adds up the CPU time of processes and their descendants. A living one's clock is read. What one
 * has used before it was found, or after its last reading, turns up in its parent's account of the
 * children that it has waited for. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "source.h"

enum { MAX_PROCESSES = 4096, REPORT_WAIT_MS = 5 };

/* A search reads a file for each thread. It is made only if the node has started a process since
 * the last, and is followed by a rest in proportion to what it took. */
static const int64_t SHORTEST_REST_NS = 40 * XPHI_MS, LONGEST_REST_NS = 1000 * XPHI_MS;
static const int64_t REST_PER_SEARCH_TIME = 100;

typedef struct {
    pid_t pid, parent;
    clockid_t clock;
    int64_t cpu_ns;      /* its own, as far as it has been counted */
    int64_t children_ns; /* the same for its children that have ended */
    int64_t waited_for_ns;
    int is_older;        /* than the recording, and not searched yet: its children count from now */
} process;

typedef struct {
    xphi_source source;
    int listener_fd;
    int64_t total_ns, next_search_ns, latest_search_ns;
    long newest_pid;
    int count, has_lost_one;
    process processes[MAX_PROCESSES];
} cpu_time_source;

static process *find(cpu_time_source *self, pid_t pid) {
    for (int i = 0; i < self->count; i++)
        if (self->processes[i].pid == pid) return &self->processes[i];
    return NULL;
}

/* The CPU time of the children that a process has waited for, in whole ticks. */
static int64_t waited_for_ns(pid_t pid) {
    char path[32], text[1024];
    long long user = 0, system = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    xphi_read_file(path, text, sizeof text);
    const char *fields = strrchr(text, ')');
    if (fields)
        sscanf(fields, ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %lld %lld", &user,
               &system);
    return (user + system) * (1000 * XPHI_MS / sysconf(_SC_CLK_TCK));
}

/* Counts a process from the moment when it had used `from_cpu_ns`; -1 means from now. */
static void follow(cpu_time_source *self, pid_t pid, pid_t parent, int64_t from_cpu_ns) {
    process added = {.pid = pid, .parent = parent, .is_older = from_cpu_ns != 0};
    if (pid <= 0 || self->count == MAX_PROCESSES || find(self, pid)) return;
    if (clock_getcpuclockid(pid, &added.clock)) return;
    added.cpu_ns = from_cpu_ns < 0 ? xphi_clock_ns(added.clock) : from_cpu_ns;
    added.children_ns = added.is_older ? waited_for_ns(pid) : 0;
    if (added.cpu_ns >= 0) self->processes[self->count++] = added;
}

/* The kernel lists a child under the thread that started it. */
static void follow_children(cpu_time_source *self, process *parent) {
    pid_t *tids;
    for (int i = xphi_list_threads(parent->pid, &tids) - 1; i >= 0; i--) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/task/%d/children", (int)parent->pid, (int)tids[i]);
        char *text = xphi_read_whole_file(path), *rest = text;
        for (long child; text && (child = strtol(rest, &rest, 10)) > 0;)
            follow(self, (pid_t)child, parent->pid, parent->is_older ? -1 : 0);
        free(text);
    }
    free(tids);
    parent->is_older = 0;
}

static void follow_rank(cpu_time_source *self, pid_t pid, int64_t from_cpu_ns) {
    int index = self->count;
    follow(self, pid, 0, from_cpu_ns);
    for (; index < self->count; index++) follow_children(self, &self->processes[index]);
}

static int is_readable(int fd, int wait_ms) {
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    return poll(&wanted, 1, wait_ms) > 0;
}

/* A rank connects and sends the CPU time that it has used so far. The kernel says who it is. */
static void accept_ranks(cpu_time_source *self) {
    while (xphi_fd(self->listener_fd) >= 0 && is_readable(self->listener_fd, 0)) {
        int fd =
            xphi_fd_adopt(accept4(self->listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (fd < 0) return;
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && peer.uid == geteuid()) {
            int64_t cpu_ns;
            int was_sent = is_readable(fd, REPORT_WAIT_MS) &&
                           read(fd, &cpu_ns, sizeof cpu_ns) == sizeof cpu_ns;
            follow_rank(self, peer.pid, was_sent ? cpu_ns : -1);
        }
        xphi_fd_close(fd);
    }
}

static void add_up(cpu_time_source *self) {
    for (int i = self->count - 1; i >= 0; i--) {
        process *followed = &self->processes[i];
        int64_t cpu_ns = xphi_clock_ns(followed->clock);
        if (cpu_ns > followed->cpu_ns) {
            self->total_ns += cpu_ns - followed->cpu_ns;
            followed->cpu_ns = cpu_ns;
        }
        if (cpu_ns >= 0) continue;
        /* It has gone. Children stand behind their parents, so a whole family is passed upward. */
        process *parent = find(self, followed->parent);
        if (parent) parent->children_ns += followed->cpu_ns + followed->children_ns;
        memmove(followed, followed + 1, (size_t)(--self->count - i) * sizeof *followed);
        self->has_lost_one = 1;
    }
}

static void search(cpu_time_source *self) {
    for (int i = 0; i < self->count; i++) {
        follow_children(self, &self->processes[i]);
        self->processes[i].waited_for_ns = waited_for_ns(self->processes[i].pid);
    }
    /* Only now, so that each child in those accounts is known to have gone. */
    add_up(self);
    for (process *each = self->processes; each < self->processes + self->count; each++) {
        if (each->waited_for_ns <= each->children_ns) continue;
        self->total_ns += each->waited_for_ns - each->children_ns;
        each->children_ns = each->waited_for_ns;
    }
}

static void search_if_due(cpu_time_source *self) {
    int64_t now_ns = xphi_monotonic_ns();
    if (now_ns < self->next_search_ns) return;
    int64_t cpu_ns = xphi_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    char load[128];
    xphi_read_file("/proc/loadavg", load, sizeof load);
    long newest_pid = strrchr(load, ' ') ? atol(strrchr(load, ' ')) : 0;
    if (newest_pid != self->newest_pid || self->has_lost_one ||
        now_ns - self->latest_search_ns > LONGEST_REST_NS) {
        self->newest_pid = newest_pid;
        self->latest_search_ns = now_ns;
        self->has_lost_one = 0;
        search(self);
    }
    int64_t rest_ns = REST_PER_SEARCH_TIME * (xphi_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    rest_ns = rest_ns < LONGEST_REST_NS ? rest_ns : LONGEST_REST_NS;
    self->next_search_ns = now_ns + (rest_ns > SHORTEST_REST_NS ? rest_ns : SHORTEST_REST_NS);
}

static void sample(xphi_source *source) {
    cpu_time_source *self = (cpu_time_source *)source;
    xphi_reading reading;
    accept_ranks(self);
    search_if_due(self);
    xphi_reading_begin(&reading);
    add_up(self);
    reading.values[0].integer = self->total_ns;
    xphi_reading_finish(source, &reading, 0);
}

xphi_source *xphi_cpu_time_source(int listener_fd) {
    cpu_time_source *self = xphi_source_new(sizeof *self, sample, 1);
    if (!self) return NULL;
    self->listener_fd = listener_fd;
    follow_rank(self, getpid(), -1);
    return &self->source;
}
