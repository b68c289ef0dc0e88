#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "parse.h"

enum { TEXT_BYTES = 512, FRESHNESS_TRIES = 4 };

/* A file of the kernel's stays open. Any other is opened for each read, because its writer may
 * replace it. */
typedef struct {
    const char *path;
    int fd;
    int is_ordinary;
} text_file;

typedef struct {
    xphi_source source;
    text_file file, freshness;
    int least, most;
    char paths[];
} file_source;

static void close_file(text_file *file) {
    int fd = file->fd;
    file->fd = -1;
    if (fd >= 0) close(fd);
}

static int open_file(text_file *file) {
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (file->fd < 0) return errno;
    if (!file->is_ordinary) {
        struct statfs system;
        file->is_ordinary = fstatfs(file->fd, &system) || system.f_type != SYSFS_MAGIC;
    }
    return 0;
}

static int read_integers(text_file *file, xphi_value *values, int least, int most) {
    char text[TEXT_BYTES];
    int status = file->fd < 0 ? open_file(file) : 0;
    if (status) return status;
    ssize_t length = file->is_ordinary ? read(file->fd, text, sizeof text)
                                       : pread(file->fd, text, sizeof text, 0);
    status = length < 0 ? errno : 0;
    if (status || file->is_ordinary) close_file(file);
    if (status) return status;
    if (length == 0) return ENODATA;
    if (length == TEXT_BYTES || memchr(text, 0, (size_t)length)) return EBADMSG;
    text[length] = 0;
    return xphi_parse_integers(text, values, most) < least ? EBADMSG : 0;
}

static int read_while_fresh(file_source *self, xphi_value *values) {
    xphi_value before, *after = &values[self->most];
    for (int attempt = 0; attempt < FRESHNESS_TRIES; attempt++) {
        int freshness_failed = read_integers(&self->freshness, &before, 1, 1);
        int status = read_integers(&self->file, values, self->least, self->most);
        /* A broken freshness file is no reason to lose the reading. */
        if (status || freshness_failed || read_integers(&self->freshness, after, 1, 1)) return status;
        if (before.integer == after->integer) return 0;
    }
    return EAGAIN;
}

static void sample(xphi_source *source) {
    file_source *self = (file_source *)source;
    xphi_reading reading;
    xphi_reading_begin(&reading);
    int status = self->freshness.path
                     ? read_while_fresh(self, reading.values)
                     : read_integers(&self->file, reading.values, self->least, self->most);
    xphi_reading_finish(source, &reading, status);
}

static void close_files(xphi_source *source) {
    close_file(&((file_source *)source)->file);
    close_file(&((file_source *)source)->freshness);
}

xphi_source *xphi_file_source(const char *path, int least, int most, const char *freshness_path) {
    if (least < 1 || least > most || most >= XPHI_MAX_VALUES) {
        errno = EINVAL;
        return NULL;
    }
    size_t path_bytes = strlen(path) + 1;
    size_t freshness_bytes = freshness_path ? strlen(freshness_path) + 1 : 0;
    file_source *self = xphi_source_new(sizeof *self + path_bytes + freshness_bytes, sample,
                                        most + (freshness_path != NULL));
    if (!self) return NULL;
    self->source.close = close_files;
    self->least = least;
    self->most = most;
    self->file.fd = self->freshness.fd = -1;
    self->file.path = strcpy(self->paths, path);
    if (freshness_path) self->freshness.path = strcpy(self->paths + path_bytes, freshness_path);
    return &self->source;
}
