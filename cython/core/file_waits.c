#include "file_waits.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "descriptors.h"
#include "ring.h"
#include "tables/resources.h"
#include "threads.h"

/* Probes are frequent only for a while after one has found a wait. Otherwise they are somewhat
 * more frequent than the flush thread's heartbeat, so that each of its turns has one. */
static const int64_t USUAL_GAP_NS = 80 * XPHI_MS, ALERT_GAP_NS = 10 * XPHI_MS;
static const int64_t ALERT_NS = 1000 * XPHI_MS;

static int is_file(pid_t pid, int fd) {
    char path[48], target[16] = {0};
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)pid, fd);
    return readlink(path, target, sizeof target - 1) > 0 && *target == '/' &&
           strncmp(target, "/dev/", strlen("/dev/")) != 0;
}

static int waits_for_file(pid_t pid) {
    char path[32], text[256];
    long call;
    unsigned long first_argument;
    snprintf(path, sizeof path, "/proc/%d/syscall", (int)pid);
    xphi_read_file(path, text, sizeof text);
    if (sscanf(text, "%ld %lx", &call, &first_argument) != 2) return 0; /* It is running. */
    switch (call) {
    case -1: /* Outside a system call, it waits for a page or else has been stopped. */
        return xphi_state_of(pid) == 'D';
    case SYS_read: case SYS_readv: case SYS_pread64: case SYS_preadv:
    case SYS_write: case SYS_writev: case SYS_pwrite64: case SYS_pwritev: case SYS_sendfile:
        return is_file(pid, (int)first_argument);
#ifdef SYS_open /* aarch64 has only the calls that end in "at". */
    case SYS_open: case SYS_stat: case SYS_lstat: case SYS_unlink: case SYS_rename: case SYS_mkdir:
#endif
    case SYS_openat: case SYS_newfstatat: case SYS_unlinkat: case SYS_renameat: case SYS_mkdirat:
    case SYS_close: case SYS_getdents64: case SYS_ftruncate: case SYS_fallocate:
    case SYS_fsync: case SYS_fdatasync: case SYS_msync: case SYS_sync: case SYS_syncfs:
        return 1;
    }
    return 0;
}

int64_t xphi_probe_file_wait(xphi_journal *journal, xphi_file_watch *watch, pid_t pid) {
    int64_t now_ns = xphi_monotonic_ns();
    if (now_ns >= watch->due_ns) {
        if (pid && watch->latest_probe_ns && waits_for_file(pid)) {
            xphi_append(xphi_table_named(journal, TABLE_RESOURCES_FILE_WAITS),
                        &(resources_file_waits_row){watch->latest_probe_ns, now_ns});
            watch->alert_until_ns = now_ns + ALERT_NS;
        }
        watch->latest_probe_ns = now_ns;
        /* The clock's lowest digits vary the gap, so that it cannot fall in step with a loop. */
        int64_t varied_gap_ns = ALERT_GAP_NS / 2 + now_ns % 1000 * (ALERT_GAP_NS / 1000);
        watch->due_ns = now_ns + (now_ns < watch->alert_until_ns ? varied_gap_ns : USUAL_GAP_NS);
    }
    return now_ns < watch->alert_until_ns ? watch->due_ns - now_ns : INT64_MAX;
}
