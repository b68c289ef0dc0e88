/* The MPI names that the shim exports. */
#include <dlfcn.h>
#include <string.h>

#include "collectives.h"
#include "completion.h"
#include "control.h"

static _Bool is_withheld[FUNCTION_COUNT][2];

void offer_only_names_of(mpi_library *library) {
    for (int function = 0; function < FUNCTION_COUNT; function++)
        for (int is_large = 0; is_large < 2; is_large++)
            is_withheld[function][is_large] =
                library && !library_function(library, function, is_large);
}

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
    call->target = library_function(call->library, call->function, call->is_large);
    call->table = NULL;
    call->rows_written = 0;
    call->is_traced = call->library == traced_library && !thread->is_inside_mpi &&
                      !thread->own_depth;
    return call->target != NULL;
}

__attribute__((noinline)) static int dispatch(mpi_call *call, int (*handler)(mpi_call *),
                                              const void *caller) {
    if (!route(call, caller)) return ERROR_OTHER;
    /* A handle that is freed unseen could come back as another communicator. */
    int is_always_handled =
        handler == on_init || handler == on_finalize || handler == on_free_communicator;
    return call->is_traced || is_always_handled ? handler(call) : pass_on(call);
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

/* Each name is an indirect function: the loader asks its resolver for the address, and a null
 * answer looks to a weak reference as if the name did not exist. */
#define EXPORT(use, symbol, id, large, count, handler, its_detail)                               \
    use##_ATTRIBUTES static int wrap_##symbol(LIST_##count(PARAMETER)) {                         \
        mpi_call call = {0};                                                                     \
        LIST_##count(KEEP);                                                                      \
        call.function = id, call.argument_count = count;                                         \
        call.is_large = large, call.detail = its_detail;                                         \
        return use##_BODY(handler, __builtin_return_address(0));                                 \
    }                                                                                            \
    static __typeof__(wrap_##symbol) *resolve_##symbol(void) {                                   \
        return is_withheld[id][large] ? NULL : wrap_##symbol;                                    \
    }                                                                                            \
    __attribute__((visibility("default"), ifunc("resolve_" #symbol)))                            \
    int symbol(LIST_##count(PARAMETER));

#define NARROW(use, name, ...) EXPORT(use, MPI_##name, F_##name, 0, __VA_ARGS__)
#define LARGE(use, name, ...) EXPORT(use, MPI_##name##_c, F_##name, 1, __VA_ARGS__)
#define CALL(...) NARROW(RARE, __VA_ARGS__)
#define CALLS(...) NARROW(RARE, __VA_ARGS__) LARGE(RARE, __VA_ARGS__)
#define FREQUENT_CALL(...) NARROW(FREQUENT, __VA_ARGS__)
#define FREQUENT_CALLS(...) NARROW(FREQUENT, __VA_ARGS__) LARGE(FREQUENT, __VA_ARGS__)
#include "functions.h"

const char *publish_names(void) {
    Dl_info shim;
    void *everything = dlopen(NULL, RTLD_LAZY);
    if (!everything || !dladdr(is_withheld, &shim)) return "the loader does not know the shim";
    if (dlsym(everything, "MPI_Init") || dlsym(everything, "MPI_Finalize"))
        return "an MPI library or another MPI tool was already loaded for the whole process";
    if (!dlopen(shim.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL | RTLD_NODELETE))
        return "the loader refused to publish the shim";
    return NULL;
}

#else

const char *publish_names(void) { return "it needs glibc on x86-64 or aarch64"; }

#endif
