#include "gomp_routes.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tools/pmpi/objects.h"

typedef struct known_caller {
    uintptr_t start, end;
    gomp_runtime runtime; /* without a `thread_number` if it has none */
    struct known_caller *next;
} known_caller;

static _Atomic(known_caller *) callers;

static gomp_runtime runtime_in(void *handle) {
#define GOMP_NAME(name, kind) "GOMP_" #name,
    static const char *const names[] = {GOMP_FUNCTIONS(GOMP_NAME)};
    gomp_runtime runtime = {
        .thread_number = (int (*)(void))dlsym(handle, "omp_get_thread_num"),
        .thread_count = (int (*)(void))dlsym(handle, "omp_get_num_threads"),
    };
    for (int number = 0; number < GOMP_FUNCTION_COUNT; number++)
        runtime.functions[number] = dlsym(handle, names[number]);
    void *fork = dlsym(handle, "__kmpc_fork_call");
    loaded_object object;
    runtime.has_ompt =
        find_object_holding(runtime.functions[F_barrier], &object) && holds(&object, fork);
    int is_whole = runtime.functions[F_barrier] && !is_in_layer(runtime.functions[F_barrier]);
    return is_whole ? runtime : (gomp_runtime){0};
}

static int is_openmp_name(const char *name) {
    return !strncmp(name, "GOMP_", strlen("GOMP_")) || !strncmp(name, "omp_", strlen("omp_"));
}

static int is_runtime(const loaded_object *object, const void *unused) {
    return !holds(object, (const void *)is_runtime) && defines(object, "GOMP_barrier");
}

/* A slot that the loader has not bound yet points into its own object. */
static void note_bound_runtime(const loaded_object *caller, const ElfW(Sym) *symbol,
                               const char *name, uintptr_t *slot, const void *handle) {
    loaded_object object;
    void **found = (void **)handle;
    if (!*found && !holds(caller, (void *)*slot) && find_object_holding((void *)*slot, &object) &&
        is_runtime(&object, NULL))
        *found = open_object(&object);
}

/* What the caller's other OpenMP names are bound to decides, since the global scope may have
 * gained a runtime since then. Without any, the search is the one that the loader would make. */
static gomp_runtime find_runtime(loaded_object *caller) {
    void *bound = NULL;
    if (is_runtime(caller, NULL)) bound = open_object(caller);
    else if (!imports(caller, "GOMP_*")) return (gomp_runtime){0};
    visit_slots(caller, is_openmp_name, note_bound_runtime, &bound);
    gomp_runtime runtime = runtime_in(bound ? bound : RTLD_NEXT);
    go_to_root(caller);
    return runtime.thread_number ? runtime : runtime_in(open_object(caller));
}

static const gomp_runtime *runtime_of(const known_caller *caller) {
    return caller && caller->runtime.thread_number ? &caller->runtime : NULL;
}

const gomp_runtime *runtime_of_caller(const void *address) {
    known_caller *caller = callers;
    while (caller && (uintptr_t)address - caller->start >= caller->end - caller->start)
        caller = caller->next;
    loaded_object object;
    if (caller || is_in_layer(address) || !find_object_holding(address, &object) ||
        !(caller = malloc(sizeof *caller)))
        return runtime_of(caller);
    /* Never closed, so that no other object can come to lie in the range. */
    open_object(&object);
    *caller = (known_caller){object.start, object.end, .next = callers};
    caller->runtime = find_runtime(&object);
    dlerror();
    while (!atomic_compare_exchange_weak(&callers, &caller->next, caller)) continue;
    return runtime_of(caller);
}

const gomp_runtime *any_runtime(void) {
    loaded_object object;
    return find_object(is_runtime, NULL, &object) ? runtime_of_caller((void *)object.start) : NULL;
}
