/* Python's regions on libxphi's lanes. This is plain C because a region's cost is mostly the
 * interpreter's calling convention. The GIL guards everything here. */
#ifndef XPHI_RECORDER_H
#define XPHI_RECORDER_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#pragma GCC visibility push(default)
#include "core/marks.h"
#pragma GCC visibility pop

#pragma GCC visibility push(hidden)

/* A frame holds a reference to its region, unless it is a C mark. Its opener is NULL for `with`,
 * OPENED_BY_BEGIN, or a Python frame. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    const xphi_path *cached_path, *cached_parent;
    const xphi_journal *cached_journal;
    xphi_region native;
    PyObject *bound_exit; /* or NULL: then the region stands in for it */
    PyObject *name, *kind, *encoded_name;
    Py_ssize_t unrecorded; /* instances that are open but unknown to the present recording */
} Region;

#define OPENED_BY_BEGIN ((const void *)1)

static inline Region *region_of(const xphi_frame *frame) {
    return (Region *)((char *)frame->region - offsetof(Region, native));
}

typedef struct {
    xphi_lane *lane; /* valid for this thread state and context */
    uint64_t lane_thread_id, lane_context_version;
    PyObject *names; /* the module recording/lane_names.py */
} Recorder;

extern Recorder recorder;
extern PyTypeObject RegionType, TimedFunctionType;

/* Python code that the binding calls is not the program's, and must not begin regions. */
extern __thread int own_code_depth;

/* lanes.c. A NULL lane with no exception set means that nothing is being recorded. */
xphi_lane *find_lane(PyThreadState *thread);
void release_if_idle(xphi_lane *lane);
xphi_lane *lane_of_thread(xphi_journal *journal);
void note_begin_on(xphi_lane *lane);
/* The task's lane on which this thread has last called `pyxphi.begin`, or NULL. */
xphi_lane *lane_of_latest_begin(void);
/* Lets go of the regions that are open on a journal's lanes, which the log shows as open. */
void abandon_lanes(xphi_journal *journal);
void watch_forks_and_tasks(void);

/* region.c */
int begin_slowly(Region *region, uint16_t flags, const void *opener);
int end_slowly(Region *region, const void *opener);
void end_frame(xphi_lane *lane, xphi_frame *frame);
int add_region_type(PyObject *module);
PyObject *call_decorating(const char *function, PyObject *first, PyObject *second);

/* timed_function.c. Returns 0, or -1 with a RecursionError if the C stack is nearly full. */
int check_stack(void);

/* functions.c */
PyObject *trace_functions(PyObject *module, PyObject *entries);

ALWAYS_INLINE int lane_is_current(PyThreadState *thread) {
    return thread->id == recorder.lane_thread_id &&
           thread->context_ver == recorder.lane_context_version;
}

static inline xphi_lane *current_lane(void) {
    xphi_journal *journal = xphi_active();
    if (!journal) return NULL;
    PyThreadState *thread = PyThreadState_Get();
    return lane_is_current(thread) && recorder.lane->journal == journal ? recorder.lane
                                                                        : find_lane(thread);
}

/* These two return 0, or -1 with an exception such as KeyboardInterrupt. */
ALWAYS_INLINE int begin_region(Region *region, PyThreadState *thread) {
    xphi_lane *lane = recorder.lane;
    if (UNLIKELY(!lane_is_current(thread) || !xphi_is_quick(lane) ||
                 region->cached_parent != lane->top->parent ||
                 region->cached_journal != lane->journal || !lane->top->above))
        return begin_slowly(region, 0, NULL);
    Py_INCREF(region);
    xphi_open_frame(lane, &region->native, region->cached_path, 0, NULL);
    return 0;
}

ALWAYS_INLINE int end_region(Region *region, PyThreadState *thread) {
    xphi_lane *lane = recorder.lane;
    if (UNLIKELY(!lane_is_current(thread) || !xphi_is_quick(lane) ||
                 lane->top->region != &region->native || lane->top->opener || lane->task ||
                 !xphi_pop_quickly(lane)))
        return end_slowly(region, NULL);
    Py_DECREF(region);
    return 0;
}

#pragma GCC visibility pop
#endif
