/* The MPI names that the layer exports. */
#include <dlfcn.h>
#include <string.h>

#include "collectives.h"
#include "completion.h"
#include "control.h"

#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))

enum { ERROR_OTHER = 15 };

/* Finds where the call goes. Returns 0 if there is no such place. */
static inline int route(mpi_call *call, const void *caller) {
    thread_state *thread = call->thread = this_thread();
    if (UNLIKELY(!is_in_range(&thread->latest_caller, caller))) {
        const caller_range *range = range_of(caller);
        thread->latest_caller = range ? *range : (caller_range){0};
    }
    call->library = thread->latest_caller.library;
    if (UNLIKELY(!call->library) && !(call->library = default_library())) return 0;
    call->target = library_function(call->library, call->function, call->form);
    call->table = NULL;
    call->rows_written = 0;
    call->is_traced = call->library == traced_library && !thread->is_inside_mpi &&
                      !thread->own_depth && !thread->latest_caller.is_mpi_itself;
    return call->target != NULL;
}

__attribute__((noinline)) static int dispatch(mpi_call *call, int (*handler)(mpi_call *),
                                              const void *caller) {
    if (!route(call, caller)) {
        /* A program without MPI may look for this name, to learn whether MPI is running. */
        return call->function == F_Initialized ? *(int *)call->arguments[0] = 0 : ERROR_OTHER;
    }
    /* A handle that is freed unseen could come back as another communicator. */
    return call->is_traced || handler == on_free_communicator ? handler(call) : pass_on(call);
}

/* A rare call shares its handler's code. A frequent one gets a copy, made for its own constants. */
#define RARE_ATTRIBUTES
#define RARE_BODY(handler, caller) dispatch(&call, handler, caller)
#define FREQUENT_ATTRIBUTES __attribute__((flatten))
#define FREQUENT_BODY(handler, caller)                                                           \
    UNLIKELY(!route(&call, caller)) ? ERROR_OTHER                                                \
    : LIKELY(call.is_traced)        ? handler(&call)                                             \
                                    : pass_on(&call)

#define LIST_0(each)
#define LIST_1(each) each(0)
#define LIST_2(each) LIST_1(each), each(1)
#define LIST_3(each) LIST_2(each), each(2)
#define LIST_4(each) LIST_3(each), each(3)
#define LIST_5(each) LIST_4(each), each(4)
#define LIST_6(each) LIST_5(each), each(5)
#define LIST_7(each) LIST_6(each), each(6)
#define LIST_8(each) LIST_7(each), each(7)
#define LIST_9(each) LIST_8(each), each(8)
#define LIST_10(each) LIST_9(each), each(9)
#define LIST_11(each) LIST_10(each), each(10)
#define LIST_12(each) LIST_11(each), each(11)
#define LIST_13(each) LIST_12(each), each(12)
#define PARAMETER(index) word argument_##index
#define KEEP(index) call.arguments[index] = argument_##index

#define EXPORT(use, symbol, id, its_form, count, handler, its_detail)                     \
    use##_ATTRIBUTES __attribute__((visibility("default"))) int symbol(LIST_##count(PARAMETER)) { \
        mpi_call call = {0};                                                              \
        LIST_##count(KEEP);                                                               \
        call.function = id, call.argument_count = count;                                  \
        call.form = its_form, call.detail = its_detail;                                   \
        return use##_BODY(handler, __builtin_return_address(0));                          \
    }

/* Programs that come by the PMPI names are compiled, and keep the shared code in their caches. */
#define BOTH(use, symbol, id, form, ...)            \
    EXPORT(use, symbol, id, form, __VA_ARGS__)      \
    EXPORT(RARE, P##symbol, id, form | PROFILING_FORM, __VA_ARGS__)
#define NARROW(use, name, ...) BOTH(use, MPI_##name, F_##name, 0, __VA_ARGS__)
#define LARGE(use, name, ...) BOTH(use, MPI_##name##_c, F_##name, LARGE_COUNT_FORM, __VA_ARGS__)
#define CALL(...) NARROW(RARE, __VA_ARGS__)
#define CALLS(...) NARROW(RARE, __VA_ARGS__) LARGE(RARE, __VA_ARGS__)
#define FREQUENT_CALL(...) NARROW(FREQUENT, __VA_ARGS__)
#define FREQUENT_CALLS(...) NARROW(FREQUENT, __VA_ARGS__) LARGE(FREQUENT, __VA_ARGS__)
#include "functions.h"

int xphi_mpi_is_published(void) {
    return is_in_layer(dlsym(dlopen(NULL, RTLD_LAZY), "PMPI_Init"));
}

const char *xphi_mpi_publish(void) {
    Dl_info layer;
    void *everything = dlopen(NULL, RTLD_LAZY);
    if (xphi_mpi_is_published()) return NULL;
    if (!everything || !dladdr(dispatch, &layer)) return "the loader does not know the layer";
    if (dlsym(everything, "MPI_Init") || dlsym(everything, "MPI_Finalize"))
        return "an MPI library or another MPI tool was already loaded for the whole process";
    if (!dlopen(layer.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL | RTLD_NODELETE))
        return "the loader refused to publish the layer";
    return NULL;
}

#else

int xphi_mpi_is_published(void) { return 0; }
const char *xphi_mpi_publish(void) { return "it needs glibc on x86-64 or aarch64"; }

#endif
