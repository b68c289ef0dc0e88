/* The hot path: beginning and ending a region. It is plain C because a region's cost is mostly
 * the interpreter's calling convention. The GIL guards everything here. */
#ifndef XPHI_RECORDER_H
#define XPHI_RECORDER_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "probe.h"
#include "ring.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#pragma GCC visibility push(hidden)

typedef struct Region Region;
struct Region {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    uint64_t cached_key; /* the recording's generation and the parent's path */
    uint32_t cached_path;
    uint32_t paths_generation;
    PyObject *bound_exit; /* or NULL: then the region stands in for it */
    PyObject *paths; /* parent's path -> own path */
    PyObject *name;
    PyObject *kind;
    Region *plain; /* if this one declares work: the same region without, which keeps the paths */
    double flops, bytes;
    Py_ssize_t unrecorded; /* instances that are open but unknown to the present recording */
    char is_offload;
};

/* An open region. The first 16 bytes are read from a killed run's journal. */
typedef struct Frame Frame;
struct Frame {
    int64_t start_ticks;
    _Atomic uint32_t path; /* 0 while the frame is free or is not being recorded */
    uint16_t thread;
    uint16_t flags;
    Frame *below;
    Region *region;
    void *probe_state;
    const void *opener; /* what must end it: NULL for `with`, OPENED_BY_BEGIN, a Python frame */
    uint32_t path_for_children;
    Frame *next_on_heap;
};
_Static_assert(sizeof(Frame) == 64, "the journal's format fixes the size of a frame");
#define OPENED_BY_BEGIN ((const void *)1)

/* A stack of open regions: one for each thread, and one for each asyncio task inside a region. */
typedef struct Lane Lane;
struct Lane {
    Frame *top;
    uint16_t number;
    char is_unrecorded;
    PyObject *task;
    PyObject *thread_token; /* only this lane holds it once its thread has ended */
    Lane *next_free;
};

typedef struct {
    int active;
    int paused;
    int ticks_are_cycles;
    uint32_t generation;
    xphi_ring *events;
    xphi_table *work;
    xphi_probe *probe;
    Frame *free_frames;
    Frame *heap_frames;
    Lane *lane; /* valid for this thread state and context */
    uint64_t lane_thread_id, lane_context_version;
    PyObject *registry; /* gives out path and thread numbers; see recording/registry.py */
} Recorder;

extern Recorder recorder;
extern PyTypeObject RegionType, TimedFunctionType;

/* The registry's own Python code is not the program's, and must not begin regions. */
extern __thread int registry_depth;
#define CALL_REGISTRY(registry, ...)                                   \
    ({                                                                 \
        registry_depth++;                                              \
        PyObject *answer = PyObject_CallMethod(registry, __VA_ARGS__); \
        registry_depth--;                                              \
        answer;                                                        \
    })

/* lanes.c. A NULL lane with no exception set means that the recording has ended meanwhile. */
Lane *find_lane(PyThreadState *thread);
void release_task_lane(Lane *lane);
Lane *lane_holding(Region *region, const void *opener);
int claim_thread_lane(void);
void forget_lanes(void);
void disown_frames(void);

/* region.c */
int begin_slowly(Region *region, uint16_t flags, const void *opener);
int end_slowly(Region *region, const void *opener);
int end_frame(Lane *lane, Frame *frame);
int add_region_type(PyObject *module);
PyObject *call_decorating(const char *function, PyObject *first, PyObject *second);

/* functions.c */
PyObject *trace_functions(PyObject *module, PyObject *entries);

static inline Frame *find_frame(Lane *lane, Region *region, const void *opener) {
    Frame *frame = lane->top;
    while (frame && (frame->region != region || frame->opener != opener)) frame = frame->below;
    return frame;
}

ALWAYS_INLINE int lane_is_current(PyThreadState *thread) {
    return thread->id == recorder.lane_thread_id &&
           thread->context_ver == recorder.lane_context_version;
}

static inline Lane *current_lane(void) {
    PyThreadState *thread = PyThreadState_Get();
    return lane_is_current(thread) ? recorder.lane : find_lane(thread);
}

ALWAYS_INLINE uint64_t path_key(const Lane *lane) {
    return (uint64_t)recorder.generation << 32 | (lane->top ? lane->top->path_for_children : 0);
}

/* Needs a free frame. */
ALWAYS_INLINE void push_frame(Lane *lane, Region *region, uint32_t path, uint16_t flags,
                              const void *opener) {
    Frame *frame = recorder.free_frames;
    recorder.free_frames = frame->below;
    frame->below = lane->top;
    frame->path_for_children = path || !lane->top ? path : lane->top->path_for_children;
    frame->region = (Region *)Py_NewRef(region);
    frame->opener = opener;
    frame->thread = lane->number;
    frame->flags = flags;
    frame->probe_state = UNLIKELY(recorder.probe) && path
                             ? recorder.probe->enter(recorder.probe, region->is_offload)
                             : NULL;
    lane->top = frame;
    frame->start_ticks = xphi_read_ticks(recorder.ticks_are_cycles);
    atomic_store_explicit(&frame->path, path, memory_order_release);
}

ALWAYS_INLINE xphi_event event_ending_now(const Frame *frame) {
    int64_t now = xphi_read_ticks(recorder.ticks_are_cycles);
    return (xphi_event){frame->start_ticks, now,
                        atomic_load_explicit(&frame->path, memory_order_relaxed), frame->thread,
                        frame->flags};
}

ALWAYS_INLINE void store_event(xphi_event event) {
    xphi_event *row = xphi_ring_reserve(recorder.events, sizeof *row);
    if (UNLIKELY(!row)) return;
    *row = event;
    __builtin_prefetch(row + 32, 1); /* the ring is larger than the near caches */
    xphi_ring_commit(recorder.events);
}

/* The caller takes over the frame's reference to its region. */
ALWAYS_INLINE void free_top_frame(Lane *lane) {
    Frame *frame = lane->top;
    atomic_store_explicit(&frame->path, 0, memory_order_release);
    lane->top = frame->below;
    frame->below = recorder.free_frames;
    recorder.free_frames = frame;
}

/* These two return 0, or -1 with an exception such as KeyboardInterrupt. While no recording is
 * active no lane is current, so the fast paths need not ask. */
ALWAYS_INLINE int begin_region(Region *region) {
    Lane *lane = recorder.lane;
    if (UNLIKELY(!lane_is_current(PyThreadState_Get()) || recorder.paused ||
                 region->cached_key != path_key(lane) || !recorder.free_frames))
        return begin_slowly(region, 0, NULL);
    push_frame(lane, region, region->cached_path, 0, NULL);
    return 0;
}

ALWAYS_INLINE int end_region(Region *region) {
    Lane *lane = recorder.lane;
    if (UNLIKELY(!lane_is_current(PyThreadState_Get()))) return end_slowly(region, NULL);
    Frame *frame = lane->top;
    if (UNLIKELY(!frame || frame->region != region || frame->opener || frame->probe_state ||
                 !atomic_load_explicit(&frame->path, memory_order_relaxed) || region->plain ||
                 lane->task))
        return end_slowly(region, NULL);
    store_event(event_ending_now(frame));
    free_top_frame(lane);
    Py_DECREF(region);
    return 0;
}

#pragma GCC visibility pop
#endif
