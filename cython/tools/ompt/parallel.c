/* Follows parallel regions through OMPT, as LLVM's and Intel's runtimes offer it. */
#include <stddef.h>

#include "ompt.h"
#include "teams.h"

enum { MOST_NESTED_WAITS = 256 };

/* A thread that waits runs other tasks meanwhile, and those may wait in their turn. */
static __thread const ompt_data *waiting_tasks[MOST_NESTED_WAITS];
static __thread unsigned wait_depth;

static void on_parallel_begin(ompt_data *task, const void *frame, ompt_data *region,
                              unsigned threads, int flags, const void *code) {
    region->value = flags & OMPT_LEAGUE ? 0 : team_open();
}

static void on_parallel_end(ompt_data *region, ompt_data *task, int flags, const void *code) {
    if (region->value) team_close();
}

static void on_implicit_task(int endpoint, ompt_data *region, ompt_data *task, unsigned members,
                             unsigned member, int flags) {
    if (endpoint == OMPT_BEGIN && flags & OMPT_TASK_IMPLICIT && region && region->value)
        team_join(region->value, member, members);
}

static void on_wait(int kind, int endpoint, ompt_data *region, ompt_data *task, const void *code) {
    if (endpoint == OMPT_BEGIN) waiting_tasks[wait_depth++ % MOST_NESTED_WAITS] = task;
    else if (wait_depth) wait_depth--;
    team_set_working(endpoint != OMPT_BEGIN);
}

static void on_task_schedule(ompt_data *prior, int status, ompt_data *next) {
    if (next && wait_depth)
        team_set_working(next != waiting_tasks[(wait_depth - 1) % MOST_NESTED_WAITS]);
}

static void on_lock_request(void) { team_asks_for_lock(); }
static void on_lock_acquired(void) { team_has_lock(); }

int set_parallel_callbacks(void *set_callback) {
    ompt_set_callback set = (ompt_set_callback)set_callback;
    /* Without the waits, every thread would seem to work all the time. */
    if (set(OMPT_ON_WAIT, (ompt_function)on_wait) != OMPT_SET_ALWAYS) return 0;
    set(OMPT_ON_PARALLEL_BEGIN, (ompt_function)on_parallel_begin);
    set(OMPT_ON_PARALLEL_END, (ompt_function)on_parallel_end);
    set(OMPT_ON_IMPLICIT_TASK, (ompt_function)on_implicit_task);
    set(OMPT_ON_TASK_SCHEDULE, (ompt_function)on_task_schedule);
    set(OMPT_ON_LOCK_REQUEST, on_lock_request);
    set(OMPT_ON_LOCK_ACQUIRED, on_lock_acquired);
    return 1;
}
