/* The OpenMP threads of one rank. Each takes the same range of atoms in every loop. */
#ifndef COMD_TEAM_H
#define COMD_TEAM_H

#include <stdint.h>
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#define COMD_HAS_OPENMP 1
#else
#define COMD_HAS_OPENMP 0
#endif

typedef struct {
    int threads;
    int64_t *useful_ns; /* per thread: time spent in tasks, so without waiting for the others */
    int64_t *elapsed_ns; /* from forks to joins */
} comd_team;

typedef struct {
    int number;
    int32_t first, end;
} comd_share;

typedef void (*comd_task)(void *job, comd_share share);

static inline int64_t comd_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int comd_thread_number(void) {
#ifdef _OPENMP
    return omp_get_thread_num();
#else
    return 0;
#endif
}

static inline void comd_run_share(const comd_team *team, int number, int32_t count, comd_task task,
                                  void *job) {
    const int64_t start_ns = comd_now_ns();
    const comd_share share = {number, (int32_t)((int64_t)count * number / team->threads),
                              (int32_t)((int64_t)count * (number + 1) / team->threads)};
    task(job, share);
    team->useful_ns[comd_thread_number()] += comd_now_ns() - start_ns;
}

/* A loop over shares, so that all are done even if the runtime grants fewer threads. */
static inline void comd_team_run(const comd_team *team, int32_t count, comd_task task, void *job) {
    const int shares = team->threads;
    const int64_t fork_ns = comd_now_ns();
    if (shares == 1) { /* libgomp makes a system call even for a team of one */
        comd_run_share(team, 0, count, task, job);
    } else {
#pragma omp parallel for num_threads(shares) schedule(static, 1)
        for (int number = 0; number < shares; number++)
            comd_run_share(team, number, count, task, job);
    }
    *team->elapsed_ns += comd_now_ns() - fork_ns;
}

#endif
