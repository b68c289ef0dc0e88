/* Finds the OpenMP runtime that a caller's GOMP_ calls would have reached without this library.
 *
 * A process may hold several, since Python's wheels each bring their own. A region that one runtime
 * opened and another numbered would compute wrong results. */
#ifndef XPHI_GOMP_ROUTES_H
#define XPHI_GOMP_ROUTES_H

/* Each function that gomp.c stands in for, and what it does. */
#define GOMP_FUNCTIONS(each)                                                                   \
    each(parallel, FORKS) each(parallel_reductions, FORKS) each(parallel_sections, FORKS)      \
    each(parallel_loop_static, FORKS) each(parallel_loop_dynamic, FORKS)                       \
    each(parallel_loop_guided, FORKS) each(parallel_loop_runtime, FORKS)                       \
    each(parallel_loop_nonmonotonic_dynamic, FORKS)                                            \
    each(parallel_loop_nonmonotonic_guided, FORKS)                                             \
    each(parallel_loop_nonmonotonic_runtime, FORKS)                                            \
    each(parallel_loop_maybe_nonmonotonic_runtime, FORKS)                                      \
    each(barrier, WAITS) each(barrier_cancel, WAITS) each(loop_end, WAITS)                     \
    each(loop_end_cancel, WAITS) each(sections_end, WAITS) each(sections_end_cancel, WAITS)    \
    each(single_copy_start, WAITS) each(single_copy_end, WAITS) each(taskwait, WAITS)          \
    each(taskwait_depend, WAITS) each(taskgroup_end, WAITS) each(task, MAKES_TASKS)            \
    each(taskloop, MAKES_TASKS | WAITS) each(taskloop_ull, MAKES_TASKS | WAITS)                \
    each(critical_start, LOCKS) each(critical_name_start, LOCKS) each(ordered_start, LOCKS)

#define GOMP_NUMBER(name, kind) F_##name,
enum { GOMP_FUNCTIONS(GOMP_NUMBER) GOMP_FUNCTION_COUNT };

typedef struct {
    void *functions[GOMP_FUNCTION_COUNT];
    int (*thread_number)(void), (*thread_count)(void);
    int has_ompt; /* LLVM's and Intel's runtimes run gcc's code too, and report it themselves */
} gomp_runtime;

#pragma GCC visibility push(hidden)
/* Returns NULL unless the address lies in an object that calls GOMP_ functions. */
const gomp_runtime *runtime_of_caller(const void *address);
/* Returns the first runtime that was loaded, or NULL. */
const gomp_runtime *any_runtime(void);
#pragma GCC visibility pop

#endif
