/* Which stack of open regions the running code belongs to. */
#include "recorder.h"

enum {
    MOST_LANES = 65535,
    /* Until then each thread has a number of its own; later ones take over from ended threads. */
    LANES_BEFORE_REUSE = 1024,
};

static Lane *lanes[MOST_LANES];
static int lane_count;
static Lane *free_task_lanes;
static PyObject *lane_by_task;
static Lane unrecorded_lane = {.is_unrecorded = 1};

static __thread Lane *thread_lane;
static __thread uint32_t thread_lane_generation;
static __thread uint64_t thread_lane_owner;

static Lane *new_lane(void) {
    Lane *lane = lane_count < MOST_LANES ? calloc(1, sizeof *lane) : NULL;
    if (!lane) return NULL;
    lane->number = (uint16_t)lane_count;
    return lanes[lane_count++] = lane;
}

static Lane *lane_of_ended_thread(void) {
    for (int index = 1; index < lane_count; index++) {
        Lane *lane = lanes[index];
        if (lane->thread_token && Py_REFCNT(lane->thread_token) == 1 && !lane->top) return lane;
    }
    return NULL;
}

/* A thread's state dictionary is cleared when the thread ends, which lets go of the token. */
static int tie_to_thread(Lane *lane) {
    PyObject *thread_state = PyThreadState_GetDict();
    if (!lane->thread_token && !(lane->thread_token = PyList_New(0))) return -1;
    return thread_state ? PyDict_SetItemString(thread_state, "pyxphi", lane->thread_token) : 0;
}

/* The lanes below set `*is_new` if the registry has yet to hear of them. */
static Lane *lane_of_thread(PyThreadState *thread, int *is_new) {
    if (thread_lane_generation == recorder.generation && thread_lane_owner == thread->id)
        return thread_lane;
    Lane *lane = lane_count >= LANES_BEFORE_REUSE ? lane_of_ended_thread() : NULL;
    if (!lane) *is_new = (lane = new_lane()) != NULL;
    if (!lane) return &unrecorded_lane;
    if (tie_to_thread(lane)) return NULL;
    thread_lane_generation = recorder.generation;
    thread_lane_owner = thread->id;
    return thread_lane = lane;
}

static Lane *lane_of_task(PyObject *task, int *is_new) {
    if (!lane_by_task && !(lane_by_task = PyDict_New())) return NULL;
    PyObject *known = PyDict_GetItemWithError(lane_by_task, task);
    if (known) return lanes[PyLong_AsLong(known)];
    if (PyErr_Occurred()) return NULL;
    Lane *lane = free_task_lanes;
    if (lane) free_task_lanes = lane->next_free;
    else *is_new = (lane = new_lane()) != NULL;
    if (!lane) return &unrecorded_lane;
    lane->task = Py_NewRef(task);
    PyObject *number = PyLong_FromLong(lane->number);
    int failed = !number || PyDict_SetItem(lane_by_task, task, number);
    Py_XDECREF(number);
    return failed ? NULL : lane;
}

void release_task_lane(Lane *lane) {
    PyObject *task = lane->task;
    lane->task = NULL;
    lane->next_free = free_task_lanes;
    free_task_lanes = lane;
    recorder.lane_thread_id = 0;
    if (PyDict_DelItem(lane_by_task, task)) PyErr_Clear();
    Py_DECREF(task);
}

static int announce(PyObject *registry, Lane *lane) {
    PyObject *done =
        CALL_REGISTRY(registry, "add_thread", "iO", lane->number, lane->task ? Py_True : Py_False);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

int claim_thread_lane(void) {
    int is_new = 0;
    Lane *lane = lane_of_thread(PyThreadState_Get(), &is_new);
    return lane ? announce(recorder.registry, lane) : -1;
}

/* Calls into Python let other threads run, and one of them may end the recording. */
Lane *find_lane(PyThreadState *thread) {
    if (!recorder.active) return NULL;
    uint32_t generation = recorder.generation;
    PyObject *registry = Py_NewRef(recorder.registry);
    /* asyncio runs each step of a task in the task's own context. */
    PyObject *task = thread->context ? CALL_REGISTRY(registry, "current_task", NULL)
                                     : Py_NewRef(Py_None);
    Lane *lane = NULL;
    int is_new = 0;
    if (task && generation == recorder.generation)
        lane = task == Py_None ? lane_of_thread(thread, &is_new) : lane_of_task(task, &is_new);
    if (lane && is_new && announce(registry, lane)) lane = NULL;
    Py_XDECREF(task);
    Py_DECREF(registry);
    if (!lane || generation != recorder.generation) return NULL;
    recorder.lane_thread_id = thread->id;
    recorder.lane_context_version = thread->context_ver;
    return recorder.lane = lane;
}

Lane *lane_holding(Region *region, const void *opener) {
    for (int index = 0; index < lane_count; index++)
        if (find_frame(lanes[index], region, opener)) return lanes[index];
    return NULL;
}

/* Open frames stay in the journal as they are: that is how the log learns of them. */
static void abandon_frames(Lane *lane) {
    for (Frame *frame = lane->top; frame; frame = frame->below) {
        frame->region->unrecorded += frame->opener == NULL;
        Py_DECREF(frame->region);
    }
    lane->top = NULL;
}

void forget_lanes(void) {
    abandon_frames(&unrecorded_lane);
    for (; lane_count; lane_count--) {
        Lane *lane = lanes[lane_count - 1];
        abandon_frames(lane);
        Py_XDECREF(lane->task); /* `lane_by_task` keeps it alive, so no Python code runs here */
        Py_XDECREF(lane->thread_token);
        free(lane);
    }
    free_task_lanes = NULL;
    Py_CLEAR(lane_by_task);
}

void disown_frames(void) {
    unrecorded_lane.top = NULL;
    for (int index = 0; index < lane_count; index++) lanes[index]->top = NULL;
}
