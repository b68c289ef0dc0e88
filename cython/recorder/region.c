/* The Region type, and what is too rare for the inline paths of recorder.h. */
#include "recorder.h"

#include <math.h>
#include <structmember.h>

/* A row of /work. */
typedef struct {
    int64_t start_ticks, end_ticks;
    double flops, bytes;
    uint32_t path, thread;
} WorkRow;

/* The path of `region` under `parent`; 0 past the limit on paths, or with an exception. */
static uint32_t find_path(Region *region, uint32_t parent) {
    if (region->paths_generation != recorder.generation) {
        PyDict_Clear(region->paths);
        region->paths_generation = recorder.generation;
    }
    PyObject *key = PyLong_FromUnsignedLong(parent);
    if (!key) return 0;
    PyObject *path = Py_XNewRef(PyDict_GetItem(region->paths, key));
    uint32_t generation = recorder.generation;
    if (!path) path = CALL_REGISTRY(recorder.registry, "path_of", "OO", key, region);
    uint32_t number = path ? (uint32_t)PyLong_AsUnsignedLong(path) : 0;
    if (number && generation == recorder.generation && PyDict_SetItem(region->paths, key, path))
        number = 0;
    Py_XDECREF(path);
    Py_DECREF(key);
    return number;
}

/* Frames past the journal's own are recorded when they end, but a killed run cannot show them. */
static int ensure_free_frame(void) {
    if (recorder.free_frames) return 0;
    Frame *frame = calloc(1, sizeof *frame);
    if (!frame) return PyErr_NoMemory(), -1;
    frame->next_on_heap = recorder.heap_frames;
    recorder.heap_frames = recorder.free_frames = frame;
    return 0;
}

static int begin_on_lane(Lane *lane, Region *region, uint16_t flags, const void *opener) {
    uint32_t path = 0;
    if (!recorder.paused) {
        uint64_t key = path_key(lane);
        if (region->cached_key == key) path = region->cached_path;
        else if (!lane->is_unrecorded)
            path = find_path(region->plain ? region->plain : region, (uint32_t)key);
        if (PyErr_Occurred()) return -1;
        if (key >> 32 != recorder.generation) return 0;
        if (path && !lane->is_unrecorded) {
            region->cached_key = key;
            region->cached_path = path;
        } else {
            path = 0;
            recorder.events->header->dropped++;
        }
    }
    if (ensure_free_frame()) return -1;
    push_frame(lane, region, path, flags, opener);
    /* The fast path would record on it. */
    if (lane->is_unrecorded) recorder.lane_thread_id = 0;
    return 0;
}

int begin_slowly(Region *region, uint16_t flags, const void *opener) {
    Lane *lane = recorder.active ? current_lane() : NULL;
    if (lane) return begin_on_lane(lane, region, flags, opener);
    if (PyErr_Occurred()) return -1;
    region->unrecorded += opener == NULL;
    return 0;
}

/* Ends the innermost frame and returns its reference to the region. */
static Region *pop_frame(Lane *lane) {
    Frame *frame = lane->top;
    Region *region = frame->region;
    xphi_event event = event_ending_now(frame);
    if (event.path) store_event(event);
    void *probe_state = frame->probe_state;
    free_top_frame(lane);
    if (probe_state && recorder.probe) recorder.probe->exit(recorder.probe, probe_state, &event);
    if (event.path && region->plain && !(event.flags & XPHI_EVENT_CONTINUES)) {
        WorkRow work = {event.start_ticks, event.end_ticks, region->flops,
                        region->bytes,     event.path,      event.thread};
        xphi_append(recorder.work, &work);
    }
    return region;
}

static void release_if_idle(Lane *lane) {
    if (lane->task && !lane->top) release_task_lane(lane);
}

typedef struct {
    Region *region;
    const void *opener;
    int was_recorded;
} Interrupted;

/* Generators can end a region before the ones begun after it. Those are cut at that moment and
 * go on as further pieces, so the rows of one thread always nest. */
int end_frame(Lane *lane, Frame *frame) {
    size_t count = 0;
    for (Frame *above = lane->top; above != frame; above = above->below) count++;
    Interrupted *cut = count ? calloc(count, sizeof *cut) : NULL;
    if (count && !cut) return PyErr_NoMemory(), -1;
    for (size_t index = count; index--;) {
        cut[index].opener = lane->top->opener;
        cut[index].was_recorded = lane->top->path != 0;
        cut[index].region = pop_frame(lane);
    }
    Py_DECREF(pop_frame(lane));
    uint32_t generation = recorder.generation;
    int failed = 0;
    for (size_t index = 0; index < count; index++) {
        Interrupted piece = cut[index];
        if (!failed && generation == recorder.generation) {
            if (piece.was_recorded)
                failed = begin_on_lane(lane, piece.region, XPHI_EVENT_CONTINUES, piece.opener);
            else if (!(failed = ensure_free_frame()))
                push_frame(lane, piece.region, 0, 0, piece.opener);
        }
        Py_DECREF(piece.region);
    }
    free(cut);
    if (generation == recorder.generation) release_if_idle(lane);
    return failed;
}

int end_slowly(Region *region, const void *opener) {
    Lane *lane = recorder.active ? current_lane() : NULL;
    if (!lane && PyErr_Occurred()) return -1;
    Frame *frame = lane ? find_frame(lane, region, opener) : NULL;
    if (frame) return end_frame(lane, frame);
    if (opener == NULL && region->unrecorded) {
        region->unrecorded--;
    } else if (lane && opener == NULL) {
        /* A generator was finished by another thread, or a task's coroutine by the collector. */
        Lane *holder = lane_holding(region, opener);
        if (holder) return end_frame(holder, find_frame(holder, region, opener));
    }
    if (lane) release_if_idle(lane);
    return 0;
}

static PyObject *region_suspend(Region *self, PyObject *Py_UNUSED(unused)) {
    Lane *lane = recorder.active ? current_lane() : NULL;
    if (PyErr_Occurred()) return NULL;
    PyObject *open = PyList_New(0);
    Frame *last = open && lane ? find_frame(lane, self, NULL) : NULL;
    if (open && !last && (end_slowly(self, NULL) || PyList_Append(open, (PyObject *)self)))
        Py_CLEAR(open);
    if (!last) return open;
    /* What `begin` opened is not the generator's own, and stays open. */
    for (int is_last = 0; !is_last && open && recorder.active;) {
        Frame *frame = lane->top;
        while (frame->opener) frame = frame->below;
        is_last = frame == last;
        if (PyList_Insert(open, 0, (PyObject *)frame->region) || end_frame(lane, frame))
            Py_CLEAR(open);
    }
    return open;
}

static PyObject *region_resume(Region *self, PyObject *Py_UNUSED(unused)) {
    return begin_slowly(self, XPHI_EVENT_CONTINUES, NULL) ? NULL : Py_NewRef(Py_None);
}

PyObject *call_decorating(const char *function, PyObject *first, PyObject *second) {
    PyObject *module = PyImport_ImportModule("pyxphi.recording.decorating");
    PyObject *result = module ? PyObject_CallMethod(module, function, "OO", first, second) : NULL;
    Py_XDECREF(module);
    return result;
}

/* A region is its own bound `__enter__`, and can be its `__exit__`, which saves `with` two
 * allocations. The number of arguments tells the three uses apart. */
static PyObject *region_call(PyObject *self, PyObject *const *args, size_t nargsf,
                             PyObject *keywords) {
    Py_ssize_t count = UNLIKELY(keywords) ? -1 : PyVectorcall_NARGS(nargsf);
    if (count == 0) return begin_region((Region *)self) ? NULL : Py_NewRef(self);
    if (count == 3) return end_region((Region *)self) ? NULL : Py_NewRef(Py_None);
    if (count == 1) return call_decorating("decorate", self, args[0]);
    return PyErr_Format(PyExc_TypeError, "a region is a `with` block or decorates one function");
}

static PyObject *region_exit(PyObject *self, PyObject *const *Py_UNUSED(exception),
                             Py_ssize_t Py_UNUSED(count)) {
    return end_region((Region *)self) ? NULL : Py_NewRef(Py_None);
}

/* The interpreter calls a built-in function by a shorter way than any other object. Regions that
 * declare work are made anew for each use, so for them it would not pay. */
static PyMethodDef exit_definition = {"__exit__", (PyCFunction)(void (*)(void))region_exit,
                                      METH_FASTCALL, NULL};

static PyObject *region_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *name, *kind;
    Region *plain = NULL;
    int is_offload;
    double flops = NAN, bytes = NAN;
    if (!PyArg_ParseTuple(args, "UOp|O!dd", &name, &kind, &is_offload, &RegionType, &plain, &flops,
                          &bytes))
        return NULL;
    Region *self = (Region *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = region_call;
    self->name = Py_NewRef(name);
    self->kind = Py_NewRef(kind);
    self->is_offload = (char)is_offload;
    self->plain = (Region *)Py_XNewRef(plain);
    self->flops = flops;
    self->bytes = bytes;
    if (plain) return (PyObject *)self;
    self->paths = PyDict_New();
    self->bound_exit = self->paths ? PyCFunction_New(&exit_definition, (PyObject *)self) : NULL;
    if (!self->bound_exit) Py_CLEAR(self);
    return (PyObject *)self;
}

static int region_traverse(Region *self, visitproc visit, void *arg) {
    Py_VISIT(self->bound_exit);
    return 0;
}

static int region_clear(Region *self) {
    Py_CLEAR(self->bound_exit);
    return 0;
}

static void region_dealloc(Region *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->name);
    Py_XDECREF(self->kind);
    Py_XDECREF(self->paths);
    Py_XDECREF(self->plain);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *region_reduce(Region *self, PyObject *Py_UNUSED(unused)) {
    if (!self->plain)
        return Py_BuildValue("O(OOi)", &RegionType, self->name, self->kind, self->is_offload);
    return Py_BuildValue("O(OOiOdd)", &RegionType, self->name, self->kind, self->is_offload,
                         self->plain, self->flops, self->bytes);
}

static PyObject *region_repr(Region *self) {
    return PyUnicode_FromFormat("<pyxphi region %R>", self->name);
}

PyTypeObject RegionType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pyxphi.recording._recorder.Region",
    .tp_doc = "A named part of the program: a `with` block and a decorator.",
    .tp_basicsize = sizeof(Region),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = region_new,
    .tp_dealloc = (destructor)region_dealloc,
    .tp_traverse = (traverseproc)region_traverse,
    .tp_clear = (inquiry)region_clear,
    .tp_repr = (reprfunc)region_repr,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Region, vectorcall),
    .tp_members = (PyMemberDef[]){
        {"name", T_OBJECT, offsetof(Region, name), READONLY, NULL},
        {"kind", T_OBJECT, offsetof(Region, kind), READONLY, NULL},
        {"is_offload", T_BOOL, offsetof(Region, is_offload), READONLY, NULL},
        {NULL},
    },
    .tp_methods = (PyMethodDef[]){
        {"_suspend", (PyCFunction)region_suspend, METH_NOARGS,
         "End this region and the `with` blocks inside it; return them, outermost first."},
        {"_resume", (PyCFunction)region_resume, METH_NOARGS, "Begin a further piece of a call."},
        {"__reduce__", (PyCFunction)region_reduce, METH_NOARGS, NULL},
        {NULL},
    },
};

/* The descriptors behind `__enter__` and `__exit__`. */
typedef struct {
    PyObject_HEAD
    int is_exit;
} Edge;

static PyObject *edge_get(PyObject *self, PyObject *region, PyObject *Py_UNUSED(type)) {
    if (UNLIKELY(!region || !Py_IS_TYPE(region, &RegionType))) return Py_NewRef(self);
    PyObject *bound_exit = ((Edge *)self)->is_exit ? ((Region *)region)->bound_exit : NULL;
    return Py_NewRef(bound_exit ? bound_exit : region);
}

/* `contextlib.ExitStack` calls them through the class. */
static PyObject *edge_call(PyObject *Py_UNUSED(self), PyObject *args, PyObject *keywords) {
    Py_ssize_t count = PyTuple_GET_SIZE(args);
    if ((count != 1 && count != 4) || (keywords && PyDict_GET_SIZE(keywords)) ||
        !Py_IS_TYPE(PyTuple_GET_ITEM(args, 0), &RegionType))
        return PyErr_Format(PyExc_TypeError, "expected a region");
    return region_call(PyTuple_GET_ITEM(args, 0), NULL, (size_t)count - 1, NULL);
}

static PyTypeObject EdgeType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pyxphi.recording._recorder.Edge",
    .tp_basicsize = sizeof(Edge),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_descr_get = edge_get,
    .tp_call = edge_call,
};

static int add_edge(const char *name, int is_exit) {
    PyObject *edge = PyType_GenericAlloc(&EdgeType, 0);
    if (!edge) return -1;
    ((Edge *)edge)->is_exit = is_exit;
    int status = PyDict_SetItemString(RegionType.tp_dict, name, edge);
    Py_DECREF(edge);
    return status;
}

int add_region_type(PyObject *module) {
    if (PyType_Ready(&EdgeType) || PyModule_AddType(module, &RegionType)) return -1;
    int failed = add_edge("__enter__", 0) || add_edge("__exit__", 1);
    PyType_Modified(&RegionType);
    return -failed;
}
