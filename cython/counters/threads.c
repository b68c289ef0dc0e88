#define _GNU_SOURCE
#include "threads.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/table.h"

enum { NAME_BYTES = 32 };

pid_t xphi_own_tid(void) { return (pid_t)syscall(SYS_gettid); }

int xphi_thread_exists(pid_t tid) { return syscall(SYS_tgkill, getpid(), tid, 0) == 0; }

int xphi_list_threads(pid_t **tids) {
    *tids = NULL;
    DIR *folder = opendir("/proc/self/task");
    if (!folder) return -errno;
    int count = 0, capacity = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        if (count == capacity) {
            pid_t *grown = realloc(*tids, (size_t)(capacity = 2 * capacity + 64) * sizeof *grown);
            if (!grown) {
                count = -ENOMEM;
                break;
            }
            *tids = grown;
        }
        (*tids)[count++] = (pid_t)atoi(entry->d_name);
    }
    closedir(folder);
    return count;
}

static void read_name(pid_t tid, char name[NAME_BYTES]) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", (int)tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, name, NAME_BYTES - 1);
    name[length > 0 ? length : 0] = '\0';
    if (fd >= 0) close(fd);
}

int xphi_is_side_thread(pid_t tid) {
    char name[NAME_BYTES], process_name[NAME_BYTES];
    read_name(tid, name);
    if (strncmp(name, "pyxphi", strlen("pyxphi"))) return 0;
    /* Under the `pyxphi` command the program's own threads inherit that name. */
    read_name(getpid(), process_name);
    return strcmp(name, process_name) != 0;
}

static void *run_ticker(void *argument) {
    xphi_ticker *ticker = argument;
    int64_t due_ns = xphi_monotonic_ns() + ticker->period_ns;
    pthread_mutex_lock(&ticker->lock);
    while (ticker->running) {
        struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};
        if (pthread_cond_timedwait(&ticker->wake, &ticker->lock, &due) != ETIMEDOUT) continue;
        pthread_mutex_unlock(&ticker->lock);
        ticker->tick(ticker->argument);
        /* Turns that were missed are skipped, not caught up with in a burst. */
        due_ns += ((xphi_monotonic_ns() - due_ns) / ticker->period_ns + 1) * ticker->period_ns;
        pthread_mutex_lock(&ticker->lock);
    }
    pthread_mutex_unlock(&ticker->lock);
    return NULL;
}

int xphi_ticker_start(xphi_ticker *ticker, const char *name, int64_t period_ns,
                      void (*tick)(void *), void *argument) {
    *ticker =
        (xphi_ticker){.running = 1, .period_ns = period_ns, .tick = tick, .argument = argument};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ticker->wake, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&ticker->lock, NULL);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&ticker->thread, NULL, run_ticker, ticker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        ticker->running = 0;
    else
        pthread_setname_np(ticker->thread, name);
    return -error;
}

void xphi_ticker_stop(xphi_ticker *ticker) {
    if (!ticker->running) return;
    pthread_mutex_lock(&ticker->lock);
    ticker->running = 0;
    pthread_cond_signal(&ticker->wake);
    pthread_mutex_unlock(&ticker->lock);
    pthread_join(ticker->thread, NULL);
}
