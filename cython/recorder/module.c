/* The functions of pyxphi.recording._recorder; _recorder.pyi describes them. */
#include "recorder.h"

/* Thread states are numbered from 1, so no lane is current. */
Recorder recorder = {.generation = 1, .lane_thread_id = 0};
__thread int registry_depth;

static PyObject *regions_by_name;     /* name -> Region */
static PyObject *regions_by_kind;     /* kind -> name -> Region */
static PyObject *region_from_any_arguments;

static PyObject *known_region(PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    if (count != 1 || !PyUnicode_CheckExact(args[0])) return NULL;
    if (LIKELY(!keywords)) return PyDict_GetItemWithError(regions_by_name, args[0]);
    if (PyTuple_GET_SIZE(keywords) != 1 || !PyUnicode_CheckExact(args[1]) ||
        PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "kind"))
        return NULL;
    PyObject *of_kind = PyDict_GetItemWithError(regions_by_kind, args[1]);
    return of_kind ? PyDict_GetItemWithError(of_kind, args[0]) : NULL;
}

static PyObject *region(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    PyObject *known = known_region(args, count, keywords);
    if (LIKELY(known)) return Py_NewRef(known);
    return PyObject_Vectorcall(region_from_any_arguments, args, (size_t)count, keywords);
}

static PyObject *set_region_factory(PyObject *Py_UNUSED(module), PyObject *factory) {
    Py_XSETREF(region_from_any_arguments, Py_NewRef(factory));
    Py_RETURN_NONE;
}

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *begun) {
    if (!Py_IS_TYPE(begun, &RegionType)) return PyErr_Format(PyExc_TypeError, "expected a region");
    return begin_slowly((Region *)begun, 0, OPENED_BY_BEGIN) ? NULL : Py_NewRef(Py_None);
}

static PyObject *end(PyObject *Py_UNUSED(module), PyObject *name) {
    Lane *lane = current_lane();
    if (!lane) return PyErr_Occurred() ? NULL : Py_NewRef(Py_True);
    for (Frame *frame = lane->top; frame; frame = frame->below) {
        if (frame->opener != OPENED_BY_BEGIN) continue;
        if (name == Py_None || (PyUnicode_Check(name) && !PyUnicode_Compare(name, frame->region->name)))
            return end_frame(lane, frame) ? NULL : Py_NewRef(Py_True);
    }
    Py_RETURN_FALSE;
}

static PyObject *innermost(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    Lane *lane = current_lane();
    Frame *frame = lane ? lane->top : NULL;
    if (frame && frame->path)
        return Py_BuildValue("IHL", frame->path, frame->thread, (long long)frame->start_ticks);
    if (lane && lane->task && !frame) release_task_lane(lane);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *ticks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLongLong(xphi_read_ticks(recorder.ticks_are_cycles));
}

/* Runs no Python code and writes nothing to the journal, as a forked child needs. */
static void deactivate(void) {
    recorder.active = recorder.paused = 0;
    recorder.generation++;
    recorder.lane_thread_id = 0;
    recorder.probe = NULL;
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    deactivate();
    forget_lanes();
    for (Frame *frame; (frame = recorder.heap_frames);) {
        recorder.heap_frames = frame->next_on_heap;
        free(frame);
    }
    Py_CLEAR(recorder.registry);
    Py_RETURN_NONE;
}

/* The frames are the parent's, which goes on changing them: the child must not follow them. */
static void leave_to_parent(void) {
    deactivate();
    disown_frames();
}

static PyObject *start(PyObject *module, PyObject *args) {
    unsigned long long events, work;
    PyObject *registry;
    Py_buffer frames;
    if (!PyArg_ParseTuple(args, "KKw*O", &events, &work, &frames, &registry)) return NULL;
    Py_DECREF(stop(module, NULL));
    recorder.events = (xphi_ring *)(uintptr_t)events;
    recorder.work = (xphi_table *)(uintptr_t)work;
    recorder.ticks_are_cycles = recorder.events->table.ticks_are_cycles;
    recorder.registry = Py_NewRef(registry);
    recorder.free_frames = NULL;
    for (size_t index = (size_t)frames.len / sizeof(Frame); index--;) {
        Frame *frame = (Frame *)frames.buf + index;
        frame->below = recorder.free_frames;
        recorder.free_frames = frame;
    }
    PyBuffer_Release(&frames);
    recorder.active = 1;
    /* The calling thread becomes number 0, also if it is inside an asyncio task. */
    return claim_thread_lane() ? NULL : Py_NewRef(Py_None);
}

static PyObject *set_probe(PyObject *Py_UNUSED(module), PyObject *address) {
    recorder.probe = PyLong_AsVoidPtr(address);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *set_paused(PyObject *Py_UNUSED(module), PyObject *paused) {
    recorder.paused = paused == Py_True;
    Py_RETURN_NONE;
}

static PyObject *paused_address(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromVoidPtr(&recorder.paused);
}

PyDoc_STRVAR(region_doc,
"region($module, /, name=None, *, kind=None, flops=None, bytes=None)\n--\n\n"
"Time a `with` block or a decorated function. With no recording active it does nothing.\n\n"
"`kind` is compute, halo, reduce, transfer or io; by default the parent's, or compute at the\n"
"top. `flops` and `bytes` declare the work of one call.");

static PyMethodDef methods[] = {
    {"region", (PyCFunction)(void (*)(void))region, METH_FASTCALL | METH_KEYWORDS, region_doc},
    {"set_region_factory", set_region_factory, METH_O, NULL},
    {"begin", begin, METH_O, NULL},
    {"end", end, METH_O, NULL},
    {"innermost", innermost, METH_NOARGS, NULL},
    {"ticks", ticks, METH_NOARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"set_probe", set_probe, METH_O, NULL},
    {"set_paused", set_paused, METH_O, NULL},
    {"paused_address", paused_address, METH_NOARGS, NULL},
    {"trace_functions", trace_functions, METH_O, NULL},
    {NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "pyxphi.recording._recorder", .m_size = -1,
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__recorder(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module || !(regions_by_name = PyDict_New()) || !(regions_by_kind = PyDict_New()) ||
        PyModule_AddObjectRef(module, "regions_by_name", regions_by_name) ||
        PyModule_AddObjectRef(module, "regions_by_kind", regions_by_kind) ||
        add_region_type(module) || PyModule_AddType(module, &TimedFunctionType)) {
        Py_XDECREF(module);
        return NULL;
    }
    pthread_atfork(NULL, NULL, leave_to_parent);
    return module;
}
