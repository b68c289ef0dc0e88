/* The functions of pyxphi.recording._recorder; _recorder.pyi describes them. */
#include "recorder.h"

/* Thread states are numbered from 1, so no lane is current. */
Recorder recorder = {.lane_thread_id = 0};
__thread int own_code_depth;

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

static xphi_frame *begun_frame(xphi_lane *lane, PyObject *name) {
    for (xphi_frame *frame = lane->top; frame; frame = frame->below)
        if (frame->opener == OPENED_BY_BEGIN &&
            (name == Py_None ||
             (PyUnicode_Check(name) && !PyUnicode_Compare(name, region_of(frame)->name))))
            return frame;
    return NULL;
}

/* Besides its own lane, a task may end what its thread has begun, and the other way round. */
static PyObject *end(PyObject *Py_UNUSED(module), PyObject *name) {
    xphi_lane *own = current_lane();
    if (!own) return PyErr_Occurred() ? NULL : Py_NewRef(Py_True);
    xphi_lane *lanes[] = {own, xphi_thread_lane, lane_of_latest_begin()};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(lanes); index++) {
        xphi_lane *lane = lanes[index];
        xphi_frame *frame = lane && lane->journal == own->journal ? begun_frame(lane, name) : NULL;
        if (!frame) continue;
        end_frame(lane, frame);
        release_if_idle(own);
        Py_RETURN_TRUE;
    }
    release_if_idle(own);
    return PyBool_FromLong(own->journal->was_forked); /* its parent may have begun it */
}

static PyObject *innermost(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    xphi_lane *lane = current_lane();
    const xphi_open_region *open = lane ? lane->top->open : NULL;
    if (open && open->path)
        return Py_BuildValue("IHL", open->path, open->thread, (long long)open->start_ticks);
    if (lane) release_if_idle(lane);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *ticks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    xphi_journal *journal = xphi_current;
    return PyLong_FromLongLong(journal ? xphi_ticks(journal) : 0);
}

static PyObject *take_first_lane(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    xphi_journal *journal = xphi_active();
    return journal && !lane_of_thread(journal) && PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    xphi_journal *journal = atomic_exchange(&xphi_current, NULL);
    if (!journal) Py_RETURN_NONE;
    journal->header->epoch++;
    abandon_lanes(journal);
    Py_RETURN_NONE;
}

static PyObject *set_paused(PyObject *Py_UNUSED(module), PyObject *args) {
    int is_paused, is_for_rank;
    if (!PyArg_ParseTuple(args, "pp", &is_paused, &is_for_rank)) return NULL;
    xphi_set_paused(is_paused, is_for_rank);
    Py_RETURN_NONE;
}

static PyObject *is_paused(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    xphi_journal *journal = xphi_active();
    return PyBool_FromLong(journal && xphi_is_paused(journal));
}

static PyObject *check_c_stack(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return check_stack() ? NULL : Py_NewRef(Py_None);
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
    {"take_first_lane", take_first_lane, METH_NOARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"set_paused", set_paused, METH_VARARGS, NULL},
    {"is_paused", is_paused, METH_NOARGS, NULL},
    {"check_stack", check_c_stack, METH_NOARGS, NULL},
    {"trace_functions", trace_functions, METH_O, NULL},
    {NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "pyxphi.recording._recorder", .m_size = -1,
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__recorder(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module || !(recorder.names = PyImport_ImportModule("pyxphi.recording.lane_names")) ||
        !(regions_by_name = PyDict_New()) || !(regions_by_kind = PyDict_New()) ||
        PyModule_AddObjectRef(module, "regions_by_name", regions_by_name) ||
        PyModule_AddObjectRef(module, "regions_by_kind", regions_by_kind) ||
        add_region_type(module) || PyModule_AddType(module, &TimedFunctionType)) {
        Py_XDECREF(module);
        return NULL;
    }
    watch_forks_and_tasks();
    return module;
}
