/* The Region type, and what is too rare for the inline paths of recorder.h. */
#include "recorder.h"

#include <math.h>
#include <structmember.h>

static const char *const KIND_NAMES[] = KINDS;

static xphi_frame *find_frame(xphi_lane *lane, Region *region, const void *opener) {
    xphi_frame *frame = lane->top;
    while (frame && (frame->region != &region->native || frame->opener != opener))
        frame = frame->below;
    return frame;
}

int begin_slowly(Region *region, uint16_t flags, const void *opener) {
    xphi_lane *lane = current_lane();
    if (!lane) {
        region->unrecorded += opener == NULL;
        return PyErr_Occurred() ? -1 : 0;
    }
    const xphi_path *parent = lane->top->parent;
    if (!xphi_push(lane, &region->native, flags, opener)) return PyErr_NoMemory(), -1;
    Py_INCREF(region);
    if (opener == OPENED_BY_BEGIN) note_begin_on(lane);
    if (lane->top->parent == parent) return 0; /* it is not being recorded */
    region->cached_path = lane->top->parent;
    region->cached_parent = parent;
    region->cached_journal = lane->journal;
    return 0;
}

void end_frame(xphi_lane *lane, xphi_frame *frame) {
    Region *region = region_of(frame);
    xphi_pop(lane, frame);
    Py_DECREF(region);
    release_if_idle(lane);
}

/* A generator was finished by another thread, or a task's coroutine by the collector. */
static void end_on_any_lane(xphi_journal *journal, Region *region) {
    for (xphi_lane *lane = journal->lanes; lane; lane = lane->next) {
        if (!xphi_take(&lane->lock)) continue;
        xphi_frame *frame = find_frame(lane, region, NULL);
        if (frame) xphi_pop(lane, frame);
        xphi_release(&lane->lock);
        if (!frame) continue;
        Py_DECREF(region);
        return release_if_idle(lane);
    }
}

int end_slowly(Region *region, const void *opener) {
    xphi_lane *lane = current_lane();
    if (!lane && PyErr_Occurred()) return -1;
    xphi_frame *frame = lane ? find_frame(lane, region, opener) : NULL;
    if (frame) return end_frame(lane, frame), 0;
    if (opener == NULL && region->unrecorded) region->unrecorded--;
    else if (lane && opener == NULL) end_on_any_lane(lane->journal, region);
    if (lane) release_if_idle(lane);
    return 0;
}

static PyObject *region_suspend(Region *self, PyObject *Py_UNUSED(unused)) {
    PyObject *open = PyList_New(0);
    xphi_lane *lane = open ? current_lane() : NULL;
    if (PyErr_Occurred()) return Py_XDECREF(open), NULL;
    xphi_frame *last = lane ? find_frame(lane, self, NULL) : NULL;
    if (!last && (end_slowly(self, NULL) || PyList_Append(open, (PyObject *)self))) Py_CLEAR(open);
    /* What `begin` or a C mark has opened is not the generator's own, and stays open. */
    for (int is_last = !last; !is_last && open;) {
        xphi_frame *frame = lane->top;
        while (frame->opener) frame = frame->below;
        is_last = frame == last;
        if (PyList_Insert(open, 0, (PyObject *)region_of(frame))) Py_CLEAR(open);
        else end_frame(lane, frame);
    }
    return open;
}

static PyObject *region_resume(Region *self, PyObject *Py_UNUSED(unused)) {
    return begin_slowly(self, EVENT_CONTINUES, NULL) ? NULL : Py_NewRef(Py_None);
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
    PyThreadState *thread = PyThreadState_Get();
    if (count == 0) return begin_region((Region *)self, thread) ? NULL : Py_NewRef(self);
    if (count == 3) return end_region((Region *)self, thread) ? NULL : Py_NewRef(Py_None);
    if (count == 1) return call_decorating("decorate", self, args[0]);
    return PyErr_Format(PyExc_TypeError, "a region is a `with` block or decorates one function");
}

static PyObject *region_exit(PyObject *self, PyObject *const *Py_UNUSED(exception),
                             Py_ssize_t Py_UNUSED(count)) {
    return end_region((Region *)self, PyThreadState_Get()) ? NULL : Py_NewRef(Py_None);
}

/* The interpreter calls a built-in function by a shorter way than any other object. Regions that
 * declare work are made anew for each use, so for them it would not pay. */
static PyMethodDef exit_definition = {"__exit__", (PyCFunction)(void (*)(void))region_exit,
                                      METH_FASTCALL, NULL};

static uint8_t kind_number(PyObject *kind) {
    for (uint8_t number = 0; PyUnicode_Check(kind) && number < Py_ARRAY_LENGTH(KIND_NAMES);
         number++)
        if (!PyUnicode_CompareWithASCIIString(kind, KIND_NAMES[number])) return number;
    return XPHI_PARENTS_KIND;
}

static PyObject *region_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *name, *kind;
    int is_offload, declares_work = PyTuple_GET_SIZE(args) > 3;
    double flops = NAN, bytes = NAN;
    if (!PyArg_ParseTuple(args, "UOp|dd", &name, &kind, &is_offload, &flops, &bytes)) return NULL;
    PyObject *encoded = PyUnicode_AsEncodedString(name, NULL, "backslashreplace");
    Region *self = encoded ? (Region *)type->tp_alloc(type, 0) : NULL;
    if (!self) return Py_XDECREF(encoded), NULL;
    self->vectorcall = region_call;
    self->name = Py_NewRef(name);
    self->kind = Py_NewRef(kind);
    self->encoded_name = encoded;
    const char *text = PyBytes_AS_STRING(encoded);
    uint32_t length = (uint32_t)PyBytes_GET_SIZE(encoded);
    self->native = (xphi_region){text, xphi_hash(text, length), length, kind_number(kind),
                                 (uint8_t)is_offload, (uint8_t)declares_work, flops, bytes};
    if (!declares_work && !(self->bound_exit = PyCFunction_New(&exit_definition, (PyObject *)self)))
        Py_CLEAR(self);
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
    Py_XDECREF(self->encoded_name);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *region_reduce(Region *self, PyObject *Py_UNUSED(unused)) {
    const xphi_region *native = &self->native;
    return Py_BuildValue(native->declares_work ? "O(OOidd)" : "O(OOi)", &RegionType, self->name,
                         self->kind, native->is_offload, native->flops, native->bytes);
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
        {"is_offload", T_BOOL, offsetof(Region, native.is_offload), READONLY, NULL},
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
