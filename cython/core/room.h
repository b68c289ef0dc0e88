/* How much a journal may write: up to its limit, and not into the space kept for the program. */
#ifndef XPHI_ROOM_H
#define XPHI_ROOM_H

#include "ring.h"

/* Returns -1 where the file system does not say. */
int64_t xphi_free_bytes(const char *folder);
/* What to leave free on a folder's file system: half of what is free now, up to 4 GiB. */
int64_t xphi_reserve_bytes(const char *folder);

/* These return 0 if `size` more bytes may be written to the file. ENOSPC stands for the reserve,
 * and EFBIG for the limit. */
int xphi_check_reserve(int fd, size_t size, int64_t reserve_bytes);
int xphi_check_room(const xphi_table *table, int fd, size_t size, int64_t reserve_bytes);

void xphi_report_no_room(xphi_journal *journal, int error);

#endif
