"""The Python side of the PMPI shim. pyxphi.recording.pmpi is its only user."""

from libc.stdint cimport int64_t, uintptr_t


cdef extern from "Python.h":
    int Py_IsInitialized() nogil


cdef extern from "control.h" nogil:
    ctypedef struct mpi_library:
        pass

    ctypedef struct xphi_table:
        pass

    ctypedef struct pause_summary:
        int64_t start_ticks, end_ticks, calls, ticks_in_calls

    enum: AFTER_INIT, FUNCTION_COUNT

    const char *c_function_names "function_names"[]

    mpi_library *library_of_file(const char *path)
    const char *untraced_library_version()
    void set_lifecycle_listener(void (*listener)(int, mpi_library *) noexcept nogil)
    const char *publish_names()
    void offer_only_names_of(mpi_library *library)
    void c_begin_own_messages "begin_own_messages"()
    void c_end_own_messages "end_own_messages"()
    void start_tracing(xphi_table *calls, xphi_table *communicators, xphi_table *threads)
    void stop_tracing()
    void pause_tracing()
    pause_summary resume_tracing()


cdef object after_init = None
cdef object before_finalize = None


cdef void call_listener(int moment, mpi_library *library) noexcept with gil:
    (after_init if moment == AFTER_INIT else before_finalize)(<uintptr_t>library)


cdef void on_lifecycle(int moment, mpi_library *library) noexcept nogil:
    # mpi4py ends MPI after the interpreter has gone.
    if Py_IsInitialized():
        call_listener(moment, library)


cdef object text_or_none(const char *text):
    return None if text == NULL else " ".join(text.decode(errors="replace").split())


def publish(on_init, on_finalize):
    global after_init, before_finalize
    after_init, before_finalize = on_init, on_finalize
    set_lifecycle_listener(on_lifecycle)
    return text_or_none(publish_names())


def library_of(bytes path):
    return <uintptr_t>library_of_file(path)


def offer_only(uintptr_t library):
    offer_only_names_of(<mpi_library *>library)


def untraced_version():
    return text_or_none(untraced_library_version())


def begin_own_messages():
    c_begin_own_messages()


def end_own_messages():
    c_end_own_messages()


def function_names():
    return [c_function_names[index].decode() for index in range(FUNCTION_COUNT)]


def start(uintptr_t calls, uintptr_t communicators, uintptr_t threads):
    start_tracing(<xphi_table *>calls, <xphi_table *>communicators, <xphi_table *>threads)


def stop():
    stop_tracing()


def pause():
    pause_tracing()


def resume():
    cdef pause_summary summary = resume_tracing()
    return summary.start_ticks, summary.end_ticks, summary.calls, summary.ticks_in_calls
