#include "descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* The tag is the signal that a file would send for asynchronous input. Any kind of file has that
 * field, and one cheap system call reads it. */
enum { TAG = SIGURG, FIRST_NUMBER = 512, NUMBER_LIMIT = 1 << 16 };

/* A number stays taken after the program has closed it, or two of pyxphi's files could share it. */
static atomic_bool is_taken[NUMBER_LIMIT];

static int is_same_file(const struct stat *one, const struct stat *other) {
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static int take_number(int fd) { return fd < NUMBER_LIMIT && !atomic_exchange(&is_taken[fd], 1); }

static int copy_to_high_number(int fd) {
    struct rlimit limit = {0, 0};
    getrlimit(RLIMIT_NOFILE, &limit);
    int lowest = limit.rlim_cur / 2 < FIRST_NUMBER ? (int)limit.rlim_cur / 2 : FIRST_NUMBER;
    for (int copy; lowest < NUMBER_LIMIT; lowest = copy + 1) {
        if ((copy = fcntl(fd, F_DUPFD_CLOEXEC, lowest)) < 0) break;
        if (take_number(copy)) return copy;
        close(copy);
    }
    errno = EMFILE;
    return -1;
}

static int adopt(int fd, const char *path) {
    if (fd < 0) return -1;
    int own = copy_to_high_number(fd), error = errno;
    struct stat opened, named;
    /* Another thread of the program may have closed and reused the low number meanwhile. */
    if (own >= 0 && path && !fstat(own, &opened) && !stat(path, &named) &&
        !is_same_file(&opened, &named)) {
        close(own);
        is_taken[own] = 0;
        errno = EBADF;
        return -1;
    }
    close(fd);
    if (own >= 0) fcntl(own, F_SETSIG, TAG);
    errno = error;
    return own;
}

int xphi_fd_adopt(int fd) { return adopt(fd, NULL); }

int xphi_fd_open(const char *path, int flags) {
    /* A sensor's file may be replaced at any moment, so it cannot be compared with its name. */
    int keeps_its_name = (flags & O_ACCMODE) != O_RDONLY || !strncmp(path, "/proc/", 6);
    return adopt(open(path, flags | O_CLOEXEC, 0666), keeps_its_name ? path : NULL);
}

int xphi_fd_tag(int fd) { return fd < 0 || fcntl(fd, F_SETSIG, TAG) ? -1 : fd; }

int xphi_fd(int fd) { return fd >= 0 && fcntl(fd, F_GETSIG) == TAG ? fd : -1; }

void xphi_fd_close(int fd) {
    int error = errno;
    if (xphi_fd(fd) >= 0) close(fd);
    if (fd >= 0 && fd < NUMBER_LIMIT) is_taken[fd] = 0;
    errno = error;
}

int xphi_exceeds_file_limit(size_t file_bytes) {
    struct rlimit limit;
    return !getrlimit(RLIMIT_FSIZE, &limit) && file_bytes > limit.rlim_cur;
}

int xphi_write_at(int fd, const void *bytes, size_t size, off_t offset) {
    if (xphi_exceeds_file_limit((size_t)offset + size)) return EFBIG;
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(xphi_fd(fd), (const char *)bytes + done, size - done, offset + (off_t)done);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return written ? errno : ENOSPC;
        done += (size_t)written;
    }
    return 0;
}

size_t xphi_read_file(const char *path, char *text, size_t size) {
    int fd = xphi_fd_open(path, O_RDONLY);
    size_t length = 0;
    for (ssize_t count; (count = read(fd, text + length, size - 1 - length)) > 0;)
        length += (size_t)count;
    xphi_fd_close(fd);
    text[length] = '\0';
    return length;
}

char *xphi_read_whole_file(const char *path) {
    for (size_t size = 1 << 12;; size *= 16) {
        char *text = malloc(size);
        if (!text || xphi_read_file(path, text, size) < size - 1) return text;
        free(text);
    }
}

static atomic_int standard_error_is_pinned;
static struct stat standard_error;

void xphi_pin_standard_error(int is_pinned) {
    if (is_pinned && fstat(STDERR_FILENO, &standard_error)) standard_error = (struct stat){0};
    standard_error_is_pinned = is_pinned;
}

void xphi_say(const char *message) {
    struct stat now;
    if (standard_error_is_pinned &&
        (fstat(STDERR_FILENO, &now) || !is_same_file(&now, &standard_error)))
        return;
    /* One write, so that a launcher's rank label cannot split the line. */
    struct iovec line[] = {{"pyxphi: ", 8}, {(char *)message, strlen(message)}, {"\n", 1}};
    if (writev(STDERR_FILENO, line, 3) < 0) return;
}
