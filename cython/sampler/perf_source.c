#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "source.h"

typedef struct {
    xphi_source source;
    int fd;
} perf_source;

static void sample(xphi_source *source) {
    xphi_reading reading;
    xphi_reading_begin(&reading);
    ssize_t length = read(xphi_fd(((perf_source *)source)->fd), reading.values, sizeof(int64_t));
    /* An event whose CPU went offline reads as the end of a file. */
    xphi_reading_finish(source, &reading, length < 0 ? errno : length == 0 ? ENODATA : 0);
}

static void close_event(xphi_source *source) { xphi_fd_close(((perf_source *)source)->fd); }

xphi_source *xphi_perf_source(uint32_t type, uint64_t config, int cpu) {
    /* The power PMU refuses a sample period and every exclude_* bit. */
    struct perf_event_attr event = {.type = type, .size = PERF_ATTR_SIZE_VER0, .config = config};
    int fd = (int)syscall(SYS_perf_event_open, &event, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if ((fd = xphi_fd_adopt(fd)) < 0) return NULL;
    perf_source *self = xphi_source_new(sizeof *self, sample, 1);
    if (!self) {
        xphi_fd_close(fd);
        return NULL;
    }
    self->source.close = close_event;
    self->fd = fd;
    return &self->source;
}
