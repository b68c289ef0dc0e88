#include "perf.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/descriptors.h"

enum { READ_ATTEMPTS = 100, TRIAL_STEPS = 20000 };

static struct perf_event_attr attributes_of(const xphi_perf_event *event) {
    struct perf_event_attr attr;
    memset(&attr, 0, sizeof attr);
    attr.size = sizeof attr;
    attr.type = event->type;
    attr.config = event->config;
    attr.config1 = event->config1;
    attr.config2 = event->config2;
    attr.exclude_user = !event->counts_user;
    attr.exclude_kernel = !event->counts_kernel;
    attr.exclude_hv = 1;
    return attr;
}

/* Older headers lack these names. INHERIT_THREAD (Linux 5.13) leaves child processes out. */
typedef enum { CONTEXT_SWITCH = 26, INHERIT_THREAD = 35 } flag_position;

static void set_flag(struct perf_event_attr *attr, flag_position position, int on) {
    const uint64_t bit = UINT64_C(1) << position;
    unsigned char *place = (unsigned char *)&attr->read_format + sizeof attr->read_format;
    uint64_t flags;
    memcpy(&flags, place, sizeof flags);
    flags = on ? flags | bit : flags & ~bit;
    memcpy(place, &flags, sizeof flags);
}

static int open_event(struct perf_event_attr *attr, pid_t tid, int leader_fd) {
    int fd = (int)syscall(SYS_perf_event_open, attr, tid, -1, leader_fd, PERF_FLAG_FD_CLOEXEC);
    return (fd = xphi_fd_adopt(fd)) < 0 ? -errno : fd;
}

int xphi_perf_open_group(const xphi_perf_event *events, int size, pid_t tid, int inherit,
                         int *fds) {
    for (int i = 0; i < size; i++) {
        struct perf_event_attr attr = attributes_of(&events[i]);
        attr.read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        /* A member that joins a running leader misses events until the next context switch. */
        attr.disabled = i == 0;
        attr.inherit = inherit != 0;
        set_flag(&attr, INHERIT_THREAD, inherit);
        int fd = open_event(&attr, tid, i ? fds[0] : -1);
        if (fd == -EINVAL && inherit) {
            set_flag(&attr, INHERIT_THREAD, 0);
            fd = open_event(&attr, tid, i ? fds[0] : -1);
        }
        if (fd < 0) {
            xphi_perf_close_group(fds, i);
            return fd;
        }
        fds[i] = fd;
    }
    if (ioctl(fds[0], PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP) == 0) return 0;
    int error = errno;
    xphi_perf_close_group(fds, size);
    return -error;
}

int xphi_perf_read_group(int leader_fd, int size, xphi_reading *readings) {
    struct {
        uint64_t size, enabled_ns, running_ns, counts[XPHI_MAX_EVENTS];
    } group;
    ssize_t expected = (ssize_t)((3 + size) * sizeof(uint64_t)), got;
    /* ECHILD: a thread that is starting or ending holds only a part of the group just now. */
    for (int attempt = 0; (got = read(xphi_fd(leader_fd), &group, expected)) < 0; attempt++) {
        if ((errno != ECHILD && errno != EINTR) || attempt == READ_ATTEMPTS) return -errno;
        sched_yield();
    }
    if (got != expected || group.size != (uint64_t)size) return -EIO;
    for (int i = 0; i < size; i++)
        readings[i] = (xphi_reading){group.counts[i], group.enabled_ns, group.running_ns};
    return 0;
}

void xphi_perf_close_group(const int *fds, int size) {
    while (size--) xphi_fd_close(fds[size]);
}

int xphi_perf_try_group(const xphi_perf_event *events, int size, xphi_reading *readings) {
    int fds[XPHI_MAX_EVENTS];
    int status = xphi_perf_open_group(events, size, 0, 1, fds);
    if (status) return status;
    for (volatile int step = 0; step < TRIAL_STEPS; step++) {}
    status = xphi_perf_read_group(fds[0], size, readings);
    xphi_perf_close_group(fds, size);
    return status;
}

int xphi_perf_open_switch_log(pid_t tid) {
    xphi_perf_event nothing = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, .counts_user = 1};
    struct perf_event_attr attr = attributes_of(&nothing);
    attr.task = 1;
    set_flag(&attr, CONTEXT_SWITCH, 1);
    return open_event(&attr, tid, -1);
}

int xphi_perf_open_alarm(const xphi_perf_event *event, pid_t tid, int hz, int signal_number) {
    struct perf_event_attr attr = attributes_of(event);
    attr.freq = 1;
    attr.sample_freq = (uint64_t)hz;
    attr.disabled = 1;
    int fd = open_event(&attr, tid, -1);
    if (fd < 0) return fd;
    struct f_owner_ex owner = {F_OWNER_TID, tid};
    if (fcntl(fd, F_SETOWN_EX, &owner) == 0 && fcntl(fd, F_SETSIG, signal_number) == 0 &&
        fcntl(fd, F_SETFL, O_ASYNC) == 0 && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0)
        return fd;
    int error = errno;
    xphi_fd_close(fd);
    return -error;
}
