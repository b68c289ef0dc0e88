/* Reads perf counters on a device that runs Linux, from inside an `omp target` region.
 * It needs only the C library. On any other device it compiles to nothing, and pyxphi then
 * reports the device's counts as unavailable.
 *
 * `block` and `words` are the `address` and `words` of a pyxphi.DeviceCounters:
 *
 *     #pragma omp target map(tofrom: block[0:words])
 *     {
 *         xphi_device_counters_start(block);
 *         ... the kernel, on any number of threads ...
 *         xphi_device_counters_stop(block);
 *     }
 */
#ifndef XPHI_DEVICE_COUNTERS_H
#define XPHI_DEVICE_COUNTERS_H

#include <stdint.h>

#if defined(__linux__) && !defined(__NVPTX__) && !defined(__AMDGCN__) && !defined(__SPIR__)
#define XPHI_DEVICE_RUNS_LINUX 1
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#ifdef _OPENMP
#pragma omp declare target
#endif

/* Word 0 of a block is the number of events, and one of these follows for each. */
typedef struct {
    int64_t type, config, counts_kernel;
    int64_t status; /* 0: counted; positive: an errno value; negative: the device did not try */
    int64_t count, enabled_ns, running_ns;
} xphi_device_event;

#ifdef XPHI_DEVICE_RUNS_LINUX

#ifndef __cplusplus
extern long syscall(long number, ...); /* hidden by a strict -std=c99 */
#endif

enum { XPHI_DEVICE_MAX_COUNTERS = 64, XPHI_DEVICE_MAX_THREADS = 1024 };

/* Opening is slow, so a counter stays open, and later offloads take differences. */
typedef struct {
    int64_t type, config, counts_kernel;
    int error, fd_count;
    int *fds;
} xphi_device_counter;

static xphi_device_counter xphi_device_counters[XPHI_DEVICE_MAX_COUNTERS];
static int xphi_device_counter_count;
static int xphi_device_counters_busy;

static inline void xphi_device_thread_name(int tid, char *name, size_t size) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", tid);
    int fd = open(path, O_RDONLY);
    ssize_t length = fd < 0 ? 0 : read(fd, name, size - 1);
    name[length > 0 ? length : 0] = '\0';
    if (fd >= 0) close(fd);
}

/* A device that shares the host's process also holds pyxphi's own threads, which are left out. */
static inline int xphi_device_list_threads(int *tids) {
    char name[32], process_name[32];
    int count = 0;
    DIR *folder = opendir("/proc/self/task");
    if (!folder) return -errno;
    xphi_device_thread_name((int)getpid(), process_name, sizeof process_name);
    for (struct dirent *entry; count >= 0 && (entry = readdir(folder));) {
        int tid = atoi(entry->d_name);
        if (tid <= 0) continue;
        xphi_device_thread_name(tid, name, sizeof name);
        if (strncmp(name, "pyxphi", 6) == 0 && strcmp(name, process_name) != 0) continue;
        if (count == XPHI_DEVICE_MAX_THREADS)
            count = -EMFILE;
        else
            tids[count++] = tid;
    }
    closedir(folder);
    return count;
}

/* Every thread that exists, and by inheritance every later one: the pool may start at any time. */
static inline void xphi_device_open(xphi_device_counter *counter) {
    enum { WITH_TIMES = 3, INHERIT = 1 << 1, EXCLUDE_KERNEL = 1 << 5, EXCLUDE_HV = 1 << 6 };
    /* The first version of perf_event_attr, which every kernel takes. */
    struct {
        uint32_t type, size;
        uint64_t config, period, sample_type, read_format, flags, unused[2];
    } attr;
    memset(&attr, 0, sizeof attr);
    attr.type = (uint32_t)counter->type;
    attr.size = sizeof attr;
    attr.config = (uint64_t)counter->config;
    attr.read_format = WITH_TIMES;
    attr.flags = INHERIT | EXCLUDE_HV | (counter->counts_kernel ? 0 : EXCLUDE_KERNEL);

    int tids[XPHI_DEVICE_MAX_THREADS];
    int threads = xphi_device_list_threads(tids);
    counter->fds = threads > 0 ? (int *)malloc((size_t)threads * sizeof(int)) : NULL;
    counter->error = threads < 0 ? -threads : counter->fds ? 0 : ENOMEM;
    for (int i = 0; i < threads && !counter->error; i++) {
        int fd = (int)syscall(SYS_perf_event_open, &attr, (long)tids[i], -1L, -1L, 0UL);
        if (fd >= 0)
            fcntl(counter->fds[counter->fd_count++] = fd, F_SETFD, FD_CLOEXEC);
        else if (errno != ESRCH)
            counter->error = errno;
    }
    while (counter->error && counter->fd_count) close(counter->fds[--counter->fd_count]);
}

static inline const xphi_device_counter *xphi_device_counter_for(const xphi_device_event *event) {
    xphi_device_counter *found = NULL;
    while (__sync_lock_test_and_set(&xphi_device_counters_busy, 1)) {}
    for (int i = 0; i < xphi_device_counter_count; i++) {
        xphi_device_counter *counter = &xphi_device_counters[i];
        if (counter->type == event->type && counter->config == event->config &&
            counter->counts_kernel == event->counts_kernel)
            found = counter;
    }
    if (!found && xphi_device_counter_count < XPHI_DEVICE_MAX_COUNTERS) {
        found = &xphi_device_counters[xphi_device_counter_count++];
        found->type = event->type;
        found->config = event->config;
        found->counts_kernel = event->counts_kernel;
        xphi_device_open(found);
    }
    __sync_lock_release(&xphi_device_counters_busy);
    return found;
}

static inline void xphi_device_add_reading(xphi_device_event *event, int sign) {
    const xphi_device_counter *counter = xphi_device_counter_for(event);
    if (!counter || counter->error) event->status = counter ? counter->error : EMFILE;
    for (int i = 0; counter && i < counter->fd_count; i++) {
        int64_t reading[3] = {0, 0, 0};
        if (read(counter->fds[i], reading, sizeof reading) != (ssize_t)sizeof reading)
            event->status = EIO;
        event->count += sign * reading[0];
        event->enabled_ns += sign * reading[1];
        event->running_ns += sign * reading[2];
    }
}

static inline void xphi_device_counters_start(int64_t *block) {
    xphi_device_event *events = (xphi_device_event *)(block + 1);
    for (int64_t i = 0; i < block[0]; i++) xphi_device_counter_for(&events[i]);
    for (int64_t i = 0; i < block[0]; i++) {
        events[i].status = events[i].count = events[i].enabled_ns = events[i].running_ns = 0;
        xphi_device_add_reading(&events[i], -1);
        if (events[i].status == 0) events[i].status = -2; /* until it is stopped */
    }
}

static inline void xphi_device_counters_stop(int64_t *block) {
    xphi_device_event *events = (xphi_device_event *)(block + 1);
    for (int64_t i = 0; i < block[0]; i++) {
        if (events[i].status != -2) continue;
        events[i].status = 0;
        xphi_device_add_reading(&events[i], 1);
    }
}

#else

static inline void xphi_device_counters_start(int64_t *block) { (void)block; }
static inline void xphi_device_counters_stop(int64_t *block) { (void)block; }

#endif

#ifdef _OPENMP
#pragma omp end declare target
#endif

#endif
