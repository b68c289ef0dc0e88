#include "threads.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "descriptors.h"

static const char SIDE_THREAD_PREFIX[] = "pyxphi-";
static _Thread_local pid_t own_tid;

pid_t xphi_own_tid(void) {
    return LIKELY(own_tid) ? own_tid : (own_tid = (pid_t)syscall(SYS_gettid));
}

void xphi_forget_own_tid(void) { own_tid = 0; }

int xphi_thread_exists(pid_t tid) { return syscall(SYS_tgkill, getpid(), tid, 0) == 0; }

char xphi_state_of(pid_t tid) {
    char path[32], status[128];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)tid);
    xphi_read_file(path, status, sizeof status);
    const char *name_end = strrchr(status, ')');
    return name_end && name_end[1] == ' ' ? name_end[2] : 0;
}

int xphi_is_alive(pid_t tid) {
    if (kill(tid, 0) && errno == ESRCH) return 0;
    return xphi_state_of(tid) != 'Z';
}

/* Not readdir, which would use and close the descriptor unchecked. */
int xphi_list_threads(pid_t process, pid_t **tids) {
    _Alignas(struct dirent64) char entries[4096];
    snprintf(entries, sizeof entries, process ? "/proc/%d/task" : "/proc/self/task", (int)process);
    int fd = xphi_fd_open(entries, O_RDONLY | O_DIRECTORY), count = 0;
    *tids = NULL;
    long size;
    while ((size = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0) {
        /* No entry is shorter than 16 bytes. */
        pid_t *grown = realloc(*tids, (size_t)(count + size / 16) * sizeof *grown);
        if (!grown) break;
        *tids = grown;
        const struct dirent64 *entry;
        for (long at = 0; at < size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(entries + at);
            if (entry->d_name[0] != '.') grown[count++] = (pid_t)atoi(entry->d_name);
        }
    }
    xphi_fd_close(fd);
    return fd < 0 ? -EMFILE : size ? -errno : count;
}

int xphi_is_side_thread_name(const char *name) {
    return !strncmp(name, SIDE_THREAD_PREFIX, strlen(SIDE_THREAD_PREFIX));
}

int xphi_is_side_thread(pid_t tid) {
    char path[64], name[32];
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", (int)tid);
    xphi_read_file(path, name, sizeof name);
    return tid != getpid() && xphi_is_side_thread_name(name);
}

int xphi_start_side_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *data) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) pthread_setname_np(*thread, name);
    return error;
}

void xphi_sleep_ns(int64_t duration_ns) {
    struct timespec rest = xphi_timespec(duration_ns);
    while (nanosleep(&rest, &rest) && errno == EINTR) continue;
}

void xphi_ring_bell(xphi_bell *bell) {
    if (!atomic_exchange(bell, 1)) syscall(SYS_futex, bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void xphi_await_bell(xphi_bell *bell, int64_t deadline_ns) {
    struct timespec deadline = xphi_timespec(deadline_ns);
    while (!*bell && xphi_monotonic_ns() < deadline_ns)
        syscall(SYS_futex, bell, FUTEX_WAIT_BITSET, 0, &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
}

static void *run_ticker(void *argument) {
    xphi_ticker *ticker = argument;
    for (int64_t due_ns = xphi_monotonic_ns();;) {
        /* Turns that were missed are skipped, not caught up with in a burst. */
        due_ns += ((xphi_monotonic_ns() - due_ns) / ticker->period_ns + 1) * ticker->period_ns;
        xphi_await_bell(&ticker->stop, due_ns);
        if (ticker->stop || !ticker->tick(ticker->data)) return NULL;
    }
}

int xphi_ticker_start(xphi_ticker *ticker, const char *name, int64_t period_ns,
                      int (*tick)(void *), void *data) {
    *ticker = (xphi_ticker){.period_ns = period_ns, .tick = tick, .data = data};
    int error = xphi_start_side_thread(&ticker->thread, name, run_ticker, ticker);
    ticker->is_started = !error;
    return -error;
}

void xphi_ticker_stop(xphi_ticker *ticker) {
    if (!ticker->is_started) return;
    ticker->is_started = 0;
    xphi_ring_bell(&ticker->stop);
    pthread_join(ticker->thread, NULL);
}
