/* The kernel's perf_event_open. Failures are returned as negative errno values. */
#ifndef XPHI_PERF_H
#define XPHI_PERF_H

#include <stdint.h>
#include <sys/types.h>

enum { XPHI_MAX_EVENTS = 64 };

typedef struct {
    uint32_t type;
    uint64_t config, config1, config2;
    int counts_user, counts_kernel;
} xphi_perf_event;

typedef struct {
    int64_t count, enabled_ns, running_ns;
} xphi_reading;

/* Counts `events` together on thread `tid`; with `inherit`, also on the threads that it starts. */
int xphi_perf_open_group(const xphi_perf_event *events, int size, pid_t tid, int inherit, int *fds);
int xphi_perf_read_group(int leader_fd, int size, xphi_reading *readings);
void xphi_perf_close_group(const int *fds, int size);

/* Counts a moment of the caller's own work. Only this proves that events fit the hardware. */
int xphi_perf_try_group(const xphi_perf_event *events, int size, xphi_reading *readings);

/* Returns an event that counts nothing, and logs when thread `tid` is switched in or out, starts
 * another, or ends. A switch is a bare header. */
int xphi_perf_open_switch_log(pid_t tid);

/* Returns a running counter that sends `signal_number` to thread `tid` about `hz` times in each
 * second that the thread runs. */
int xphi_perf_open_alarm(const xphi_perf_event *event, pid_t tid, int hz, int signal_number);

#endif
