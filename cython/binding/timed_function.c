/* What a decorated plain function becomes. It adds no Python frame, so tracebacks and
 * `stacklevel` are as they were. */
#include "recorder.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Region *region;
    PyObject *function;
    PyObject *attributes;
    PyObject *weak_references;
} TimedFunction;

/* Python 3.11 calls a Python function from another without using the C stack, and so lets programs
 * recurse far deeper than that holds. A call through a decorator does use it. */
enum { MARGIN_BYTES = 32 << 10, CHECKED_BYTES = 8 << 10 };
static uintptr_t checked_start; /* calls that are this near to the last check need none */

int check_stack(void) {
    static __thread uintptr_t stack_bottom;
    if (UNLIKELY(!stack_bottom)) {
        pthread_attr_t attributes;
        void *bottom = (void *)1;
        size_t size;
        if (!pthread_getattr_np(pthread_self(), &attributes)) {
            pthread_attr_getstack(&attributes, &bottom, &size);
            pthread_attr_destroy(&attributes);
        }
        stack_bottom = (uintptr_t)bottom;
    }
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (LIKELY(here - stack_bottom > MARGIN_BYTES))
        return checked_start = here - CHECKED_BYTES / 2, 0;
    PyErr_SetString(
        PyExc_RecursionError,
        "a function that pyxphi decorates has recursed to the end of the C stack; raise "
        "ulimit -s, or use a `with` block inside it");
    return -1;
}

static PyObject *end_after_exception(Region *region) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (end_slowly(region, NULL)) PyErr_WriteUnraisable((PyObject *)region);
    PyErr_Restore(type, value, traceback);
    return NULL;
}

static PyObject *timed_call(PyObject *object, PyObject *const *args, size_t nargsf,
                            PyObject *keywords) {
    TimedFunction *self = (TimedFunction *)object;
    if (UNLIKELY((uintptr_t)__builtin_frame_address(0) - checked_start > CHECKED_BYTES) &&
        check_stack())
        return NULL;
    PyThreadState *thread = PyThreadState_Get();
    if (begin_region(self->region, thread)) return NULL;
    PyObject *result = PyObject_Vectorcall(self->function, args, nargsf, keywords);
    if (UNLIKELY(!result)) return end_after_exception(self->region);
    if (end_region(self->region, thread)) Py_CLEAR(result);
    return result;
}

static PyObject *timed_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *region, *function;
    if (!PyArg_ParseTuple(args, "O!O", &RegionType, &region, &function)) return NULL;
    TimedFunction *self = (TimedFunction *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->vectorcall = timed_call;
    self->region = (Region *)Py_NewRef(region);
    self->function = Py_NewRef(function);
    return (PyObject *)self;
}

/* It binds as a method exactly if the function that it wraps would. */
static PyObject *timed_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    PyObject *function = ((TimedFunction *)self)->function;
    int binds = instance && instance != Py_None && Py_TYPE(function)->tp_descr_get &&
                !PyMethod_Check(function);
    return binds ? PyMethod_New(self, instance) : Py_NewRef(self);
}

/* `__code__`, `__defaults__`, `cache_info` and the like come from the wrapped function. */
static PyObject *timed_getattr(PyObject *self, PyObject *name) {
    PyObject *value = PyObject_GenericGetAttr(self, name);
    if (value || !PyErr_ExceptionMatches(PyExc_AttributeError)) return value;
    PyErr_Clear();
    return PyObject_GetAttr(((TimedFunction *)self)->function, name);
}

static PyObject *timed_reduce(TimedFunction *self, PyObject *Py_UNUSED(unused)) {
    return call_decorating("reduce_timed_function", (PyObject *)self->region, (PyObject *)self);
}

static PyObject *timed_repr(TimedFunction *self) { return PyObject_Repr(self->function); }

static int timed_traverse(TimedFunction *self, visitproc visit, void *arg) {
    Py_VISIT(self->function);
    Py_VISIT(self->attributes);
    return 0;
}

static void timed_dealloc(TimedFunction *self) {
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    Py_XDECREF(self->region);
    Py_XDECREF(self->function);
    Py_XDECREF(self->attributes);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject TimedFunctionType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "pyxphi.recording._recorder.TimedFunction",
    .tp_basicsize = sizeof(TimedFunction),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = timed_new,
    .tp_dealloc = (destructor)timed_dealloc,
    .tp_traverse = (traverseproc)timed_traverse,
    .tp_repr = (reprfunc)timed_repr,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(TimedFunction, vectorcall),
    .tp_descr_get = timed_get,
    .tp_getattro = timed_getattr,
    .tp_dictoffset = offsetof(TimedFunction, attributes),
    .tp_weaklistoffset = offsetof(TimedFunction, weak_references),
    .tp_getset = (PyGetSetDef[]){
        {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, NULL, NULL},
        {NULL},
    },
    .tp_methods = (PyMethodDef[]){
        {"__reduce__", (PyCFunction)timed_reduce, METH_NOARGS, NULL},
        {NULL},
    },
};
