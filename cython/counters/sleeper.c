#include "sleeper.h"

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/descriptors.h"

/* Older headers lack PERF_RECORD_SWITCH. No record that is asked for is longer than the margin. */
enum { SWITCH_RECORD = 14, MARGIN_BYTES = 64 };

struct xphi_sleeper {
    struct perf_event_mmap_page *log; /* followed by one page of records, which wrap */
    size_t page_bytes;
    atomic_flag is_in_use;
    int may_have_children; /* their counts add to the thread's, and their switches are not logged */
    int is_asleep;
    uint64_t head; /* of the log, just before `last` was read */
    xphi_reading last[];
};

xphi_sleeper *xphi_sleeper_open(pid_t tid, int group_size) {
    int fd = xphi_perf_open_switch_log(tid);
    if (fd < 0) return NULL;
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    /* The mapping keeps the event alive. Being read-only, it is overwritten and never fills up. */
    void *log = mmap(NULL, 2 * page_bytes, PROT_READ, MAP_SHARED, fd, 0);
    xphi_fd_close(fd);
    if (log == MAP_FAILED) return NULL;
    xphi_sleeper *sleeper = calloc(1, sizeof *sleeper + (size_t)group_size * sizeof(xphi_reading));
    if (!sleeper) {
        munmap(log, 2 * page_bytes);
        return NULL;
    }
    sleeper->log = log;
    sleeper->page_bytes = page_bytes;
    sleeper->last[0].enabled_ns = -1; /* unlike any first reading */
    return sleeper;
}

static uint64_t head_of(const xphi_sleeper *sleeper) {
    return __atomic_load_n(&sleeper->log->data_head, __ATOMIC_ACQUIRE);
}

/* False too if some of the new records were overwritten before they could be looked at. */
static int has_only_switched(const xphi_sleeper *sleeper, uint64_t head) {
    const char *records = (const char *)sleeper->log + sleeper->page_bytes;
    size_t intact_bytes = sleeper->page_bytes - MARGIN_BYTES;
    if (head - sleeper->head > intact_bytes) return 0;
    for (uint64_t at = sleeper->head; at < head; at += sizeof(struct perf_event_header)) {
        const volatile struct perf_event_header *header =
            (const void *)(records + at % sleeper->page_bytes);
        if (header->type != SWITCH_RECORD) return 0;
    }
    atomic_thread_fence(memory_order_acquire);
    return head_of(sleeper) - sleeper->head <= intact_bytes;
}

static int read_unless_asleep(xphi_sleeper *sleeper, int fd, int size, xphi_reading *readings) {
    size_t bytes = (size_t)size * sizeof *readings;
    uint64_t head = head_of(sleeper);
    int has_switched = head != sleeper->head;
    if (sleeper->is_asleep && !has_switched) {
        memcpy(readings, sleeper->last, bytes);
        return 0;
    }
    int status = xphi_perf_read_group(fd, size, readings);
    if (status || sleeper->may_have_children) return status;
    sleeper->may_have_children = has_switched && !has_only_switched(sleeper, head);
    /* A thread that runs without a switch logs nothing either, but its enabled time grows. */
    sleeper->is_asleep = !has_switched && memcmp(readings, sleeper->last, bytes) == 0;
    sleeper->head = head;
    memcpy(sleeper->last, readings, bytes);
    return 0;
}

int xphi_sleeper_read(xphi_sleeper *sleeper, int leader_fd, int size, xphi_reading *readings) {
    if (!sleeper || atomic_flag_test_and_set(&sleeper->is_in_use))
        return xphi_perf_read_group(leader_fd, size, readings);
    int status = read_unless_asleep(sleeper, leader_fd, size, readings);
    atomic_flag_clear(&sleeper->is_in_use);
    return status;
}

void xphi_sleeper_close(xphi_sleeper *sleeper, int in_forked_child) {
    /* A child does not inherit the mapping, and may have something else at its address. */
    if (sleeper && !in_forked_child) munmap(sleeper->log, 2 * sleeper->page_bytes);
    free(sleeper);
}
