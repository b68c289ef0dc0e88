#define Py_BUILD_CORE_MODULE 1
#include <Python.h>

#include "python_stack.h"

#include "peek.h"

#if PY_VERSION_HEX < 0x03100000 && !defined(Py_GIL_DISABLED)
#define KNOWS_FRAMES 1
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#else
#include <internal/pycore_frame.h>
#endif
#else
#define KNOWS_FRAMES 0
#endif

enum { PAGE_BYTES = 4096, LONGEST_TEXT = 4096, LONGEST_LINE_TABLE = 1 << 26 };

static int can_read(void) {
    int original = 1, copy = 0;
    if (Py_Version >> 16 != PY_VERSION_HEX >> 16) return 0;
    return KNOWS_FRAMES && xphi_peek(&copy, (uintptr_t)&original, sizeof copy) && copy;
}

#if KNOWS_FRAMES

static uintptr_t innermost_frame(const PyThreadState *thread) {
#if PY_VERSION_HEX >= 0x030D0000
    return (uintptr_t)thread->current_frame;
#else
    /* This lies on the C stack, which greenlets move away. */
    _PyCFrame c_frame;
    int is_there = xphi_peek(&c_frame, (uintptr_t)thread->cframe, sizeof c_frame);
    return is_there ? (uintptr_t)c_frame.current_frame : 0;
#endif
}

static xphi_python_frame place_of(const _PyInterpreterFrame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    return (xphi_python_frame){frame->f_executable.bits & ~(uintptr_t)3,
                               (uintptr_t)frame->instr_ptr};
#elif PY_VERSION_HEX >= 0x030D0000
    return (xphi_python_frame){(uintptr_t)frame->f_executable, (uintptr_t)frame->instr_ptr};
#else
    return (xphi_python_frame){(uintptr_t)frame->f_code, (uintptr_t)frame->prev_instr};
#endif
}

/* Later owners mark the stand-in frames between C and Python, which run no code of the program. */
static int runs_python(const _PyInterpreterFrame *frame) {
    return frame->owner <= FRAME_OWNED_BY_FRAME_OBJECT;
}

static int capture_stack(xphi_python_frame *frames, int capacity) {
    const PyThreadState *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    const size_t frame_bytes = offsetof(_PyInterpreterFrame, localsplus);
    /* Callers lie just below their callees, so one read of a page brings many frames. */
    unsigned char page[PAGE_BYTES + sizeof(_PyInterpreterFrame)];
    uintptr_t page_start = 0, page_end = 0, address = thread ? innermost_frame(thread) : 0;
    int depth = 0;
    for (int step = 0; address && depth < capacity && step < 2 * capacity; step++) {
        if (address > UINTPTR_MAX - frame_bytes) break;
        if (address < page_start || address + frame_bytes > page_end) {
            page_start = address & ~(uintptr_t)(PAGE_BYTES - 1);
            page_end = address + frame_bytes;
            if (!xphi_peek(page, page_start, page_end - page_start)) break;
        }
        _PyInterpreterFrame frame;
        memcpy(&frame, page + (address - page_start), frame_bytes);
        if (runs_python(&frame)) frames[depth++] = place_of(&frame);
        address = (uintptr_t)frame.previous;
    }
    return depth;
}

#else

static int capture_stack(xphi_python_frame *frames, int capacity) { return 0; }

#endif

static int read_code(uintptr_t address, xphi_code *code) {
    PyCodeObject object;
    const size_t header_bytes = offsetof(PyCodeObject, co_code_adaptive);
    if (!xphi_peek(&object, address, header_bytes)) return 0;
    if (object.ob_base.ob_base.ob_type != &PyCode_Type) return 0;
    *code = (xphi_code){(uintptr_t)object.co_filename,
                        (uintptr_t)object.co_qualname,
                        (uintptr_t)object.co_linetable,
                        address + header_bytes,
                        address + header_bytes + 2 * (size_t)object.ob_base.ob_size,
                        object.co_firstlineno};
    return 1;
}

static char *put_utf8(char *out, uint32_t point) {
    static const unsigned char lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(lead[more] | point >> 6 * more);
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

static char *read_text(uintptr_t address) {
    PyASCIIObject header;
    uint32_t units[LONGEST_TEXT];
    if (!xphi_peek(&header, address, sizeof header)) return NULL;
    unsigned width = header.state.kind;
    if (header.ob_base.ob_type != &PyUnicode_Type || !header.state.compact) return NULL;
    if (header.length < 0 || (width != 1 && width != 2 && width != 4)) return NULL;
    size_t length = header.length < LONGEST_TEXT ? (size_t)header.length : LONGEST_TEXT;
    address += header.state.ascii ? sizeof(PyASCIIObject) : sizeof(PyCompactUnicodeObject);
    if (!xphi_peek(units, address, length * width)) return NULL;
    char *text = malloc(4 * length + 1), *out = text;
    for (size_t i = 0; text && i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, (char *)units + i * width, width);
        out = put_utf8(out, point);
    }
    if (text) *out = '\0';
    return text;
}

static unsigned char *read_bytes(uintptr_t address, size_t *size) {
    PyVarObject header;
    if (!xphi_peek(&header, address, sizeof header) || header.ob_base.ob_type != &PyBytes_Type)
        return NULL;
    if ((*size = (size_t)header.ob_size) > LONGEST_LINE_TABLE) return NULL;
    unsigned char *bytes = malloc(*size + 1);
    if (bytes && xphi_peek(bytes, address + offsetof(PyBytesObject, ob_sval), *size)) return bytes;
    free(bytes);
    return NULL;
}

const xphi_python_reader xphi_python = {
    can_read, capture_stack, read_code, read_text, read_bytes, (void (*)(void))PyEval_EvalCode,
};
