#include "room.h"

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>

#include "notes.h"

static const int64_t LARGEST_RESERVE_BYTES = INT64_C(4) << 30;

static int64_t free_bytes_of(const struct statvfs *disk) {
    return disk->f_blocks ? (int64_t)(disk->f_bavail * disk->f_frsize) : -1;
}

int64_t xphi_free_bytes(const char *folder) {
    struct statvfs disk;
    return statvfs(folder, &disk) ? -1 : free_bytes_of(&disk);
}

int64_t xphi_reserve_bytes(const char *folder) {
    int64_t half_bytes = xphi_free_bytes(folder) / 2;
    return half_bytes < LARGEST_RESERVE_BYTES ? half_bytes : LARGEST_RESERVE_BYTES;
}

int xphi_check_reserve(int fd, size_t size, int64_t reserve_bytes) {
    struct statvfs disk;
    int64_t free_bytes = fstatvfs(fd, &disk) ? -1 : free_bytes_of(&disk);
    return free_bytes >= 0 && free_bytes - (int64_t)size < reserve_bytes ? ENOSPC : 0;
}

static int64_t written_bytes(const xphi_journal *journal) {
    int64_t bytes = journal->header->chunk_bytes;
    for (xphi_ring *ring = xphi_next_ring(journal, NULL); ring;
         ring = xphi_next_ring(journal, ring))
        bytes += xphi_spilled_rows(ring) * ring->row_bytes;
    return bytes;
}

/* A flood of regions or MPI calls stops early, so that power is recorded for longer. */
int xphi_check_room(const xphi_table *table, int fd, size_t size, int64_t reserve_bytes) {
    int64_t limit_bytes = table->journal->header->limit_bytes;
    int64_t own_bytes =
        table->ring->chunk_bytes + xphi_spilled_rows(table->ring) * table->row_bytes;
    int64_t all_bytes = written_bytes(table->journal) + (int64_t)size;
    int is_flood = 4 * own_bytes > all_bytes;
    if (all_bytes > limit_bytes - is_flood * limit_bytes / 8) return EFBIG;
    return xphi_check_reserve(fd, size, reserve_bytes + is_flood * reserve_bytes / 8);
}

void xphi_report_no_room(xphi_journal *journal, int error) {
    const char *cause = error == ENOSPC  ? "No space left but the program's reserve"
                        : error == EFBIG ? "it has reached --log-limit-mb or ulimit -f"
                                         : strerror(error);
    xphi_report(journal, XPHI_NO_ROOM,
                "cannot write to the journal (%s); the program goes on, and what does not fit is "
                "dropped and counted in the log",
                cause);
}
