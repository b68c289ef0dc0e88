/* The few types and numbers of OpenMP 5.1's tool interface that the tool needs. The standard fixes
 * them, and gcc ships no omp-tools.h. */
#ifndef XPHI_OMPT_H
#define XPHI_OMPT_H

#include <stdint.h>

typedef union {
    uint64_t value;
    void *pointer;
} ompt_data;

typedef void (*ompt_function)(void);
typedef ompt_function (*ompt_lookup)(const char *name);
typedef int (*ompt_set_callback)(int event, ompt_function callback);

typedef struct {
    int (*initialize)(ompt_lookup lookup, int initial_device, ompt_data *tool_data);
    void (*finalize)(ompt_data *tool_data);
    ompt_data tool_data;
} ompt_tool;

enum {
    OMPT_ON_THREAD_BEGIN = 1,
    OMPT_ON_PARALLEL_BEGIN = 3,
    OMPT_ON_PARALLEL_END = 4,
    OMPT_ON_TASK_CREATE = 5,
    OMPT_ON_TASK_SCHEDULE = 6,
    OMPT_ON_IMPLICIT_TASK = 7,
    OMPT_ON_DEVICE_INITIALIZE = 12,
    OMPT_ON_WAIT = 16,
    OMPT_ON_LOCK_REQUEST = 26,
    OMPT_ON_LOCK_ACQUIRED = 27,
    OMPT_ON_TARGET = 33,
    OMPT_ON_DATA_OPERATION = 34,
    OMPT_ON_SUBMIT = 35,
};
enum { OMPT_SET_ALWAYS = 5 };
enum { OMPT_THREAD_WORKER = 2 };
enum { OMPT_BEGIN = 1, OMPT_END = 2 };
enum { OMPT_TASK_IMPLICIT = 2, OMPT_TASK_TARGET = 8 };
enum { OMPT_LEAGUE = 0x40000000 };
enum { OMPT_TARGET = 1, OMPT_ENTER_DATA = 2, OMPT_EXIT_DATA = 3, OMPT_UPDATE = 4, OMPT_NOWAIT = 8 };
enum { OMPT_TO_DEVICE = 2, OMPT_FROM_DEVICE = 3, OMPT_ASYNCHRONOUS = 16 };

#endif
