/* File descriptors that cannot be mistaken for the program's.
 *
 * A program may close every descriptor, and then get the same numbers for its own files. So
 * pyxphi's are moved to high numbers and tagged, and the tag is checked before each use. */
#ifndef XPHI_DESCRIPTORS_H
#define XPHI_DESCRIPTORS_H

#include <stddef.h>
#include <sys/types.h>

/* These return an own descriptor, or -1 with errno set. `xphi_fd_adopt` closes the one that it is
 * given, and passes a -1 on. `xphi_fd_tag` leaves the number as it is. */
int xphi_fd_open(const char *path, int flags);
int xphi_fd_adopt(int fd);
int xphi_fd_tag(int fd);

/* Returns `fd`, or -1 if the program has closed it. A system call then fails with EBADF. */
int xphi_fd(int fd);
void xphi_fd_close(int fd);

/* Whether a file of that size is past `ulimit -f`, which would end the program with SIGXFSZ. */
int xphi_exceeds_file_limit(size_t file_bytes);
/* Returns 0 or an errno. */
int xphi_write_at(int fd, const void *bytes, size_t size, off_t offset);

/* Reads a small file as text, which is empty if that fails. Returns its length. */
size_t xphi_read_file(const char *path, char *text, size_t size);
/* Reads a file of any length. The caller frees the text, which is NULL if that fails. */
char *xphi_read_whole_file(const char *path);

/* Writes a line to standard error. While that is pinned, nothing goes to a file that the program
 * has put in its place. */
void xphi_say(const char *message);
void xphi_pin_standard_error(int is_pinned);

#endif
