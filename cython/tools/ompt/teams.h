/* Times each thread's work in OpenMP's outermost parallel regions, whichever runtime reports them.
 *
 * A process has one traced team at a time. A nested region counts as the work of the thread that
 * opened it. */
#ifndef XPHI_OPENMP_TEAMS_H
#define XPHI_OPENMP_TEAMS_H

#include <stdint.h>

#pragma GCC visibility push(hidden)
/* The opening thread calls these, before the fork and after the join. The first returns the
 * region's number, or 0 if it is not traced; then the second is not called. */
uint64_t team_open(void);
void team_close(void);
/* Marks the rank's regions as incomplete. */
void team_give_up(const char *reason);

/* Each thread joins as it begins to work. The calls below do nothing on any other thread. */
void team_join(uint64_t region, unsigned member, unsigned members);
int team_has_this_thread(void);
/* Returns whether the thread was working before. */
int team_set_working(int is_working);
void team_asks_for_lock(void);
void team_has_lock(void);

/* Callbacks of OMPT, in parallel.c. Returns whether the runtime has them. */
int set_parallel_callbacks(void *set_callback);
/* While a target construct runs on the host's cores, its threads are the device's. */
void team_mute(int change);
#pragma GCC visibility pop

#endif
