/* `record --functions`: a profile hook that makes each Python call a region. */
#include "recorder.h"

#include <frameobject.h>

/* The frame of pyxphi's own whose calls are being passed over. */
static __thread PyFrameObject *own_frame;

/* Returns, borrowed: (what to do, offset of the first instruction that runs, code). What to do is
 * a region; or None to leave the function out; or False to leave out its callees too. */
static PyObject *entry_of(PyObject *entries, PyFrameObject *frame) {
    PyCodeObject *code = PyFrame_GetCode(frame);
    PyObject *key = PyLong_FromVoidPtr(code);
    Py_DECREF(code);
    if (!key) return NULL;
    PyObject *entry = PyDict_GetItem(entries, key);
    if (!entry) {
        entry = PyObject_CallMethod(entries, "add", "O", frame);
        Py_XDECREF(entry); /* the dictionary keeps it */
    }
    Py_DECREF(key);
    return entry;
}

static int on_event(PyObject *entries, PyFrameObject *frame, int event, PyObject *Py_UNUSED(arg)) {
    if (!xphi_active() || own_code_depth || (event != PyTrace_CALL && event != PyTrace_RETURN))
        return 0;
    if (own_frame) {
        if (frame == own_frame && event == PyTrace_RETURN) own_frame = NULL;
        return 0;
    }
    PyObject *entry = entry_of(entries, frame);
    if (!entry) return -1;
    Region *region = (Region *)PyTuple_GET_ITEM(entry, 0);
    if ((PyObject *)region == Py_False && event == PyTrace_CALL) own_frame = frame;
    if (!Py_IS_TYPE(region, &RegionType)) return 0;
    if (event == PyTrace_RETURN) return end_slowly(region, frame);
    int is_resumed = PyFrame_GetLasti(frame) > PyLong_AsLong(PyTuple_GET_ITEM(entry, 1));
    return begin_slowly(region, is_resumed ? EVENT_CONTINUES : 0, frame);
}

PyObject *trace_functions(PyObject *Py_UNUSED(module), PyObject *entries) {
    if (!PyDict_Check(entries)) return PyErr_Format(PyExc_TypeError, "expected a dictionary");
    own_frame = NULL;
    PyEval_SetProfile(on_event, entries);
    Py_RETURN_NONE;
}
