/* Sends each call to the library that its caller was linked with.
 *
 * The shim shadows every MPI in the process, and there may be several: serial builds of MUMPS or
 * LAMMPS bring stubs under MPI's names. No lock is held here, because the loader takes its own
 * and may be the one that calls; both lists only ever grow at their heads. */
#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const function_names[FUNCTION_COUNT] = {
#define CALL(name, ...) "MPI_" #name,
#define CALLS CALL
#include "functions.h"
};

_Atomic(mpi_library *) traced_library;

typedef struct library_link {
    mpi_library library;
    struct library_link *next;
} library_link;

static _Atomic(library_link *) libraries;
static _Atomic(caller_range *) callers;
static _Atomic(const char *) untraced_version;

static int is_in_shim(const void *address) {
    Dl_info theirs, ours;
    return dladdr(address, &theirs) && dladdr(function_names, &ours) &&
           theirs.dli_fbase == ours.dli_fbase;
}

static mpi_library *find_library(library_link *link, const void *identity) {
    while (link && link->library.identity != identity) link = link->next;
    return link ? &link->library : NULL;
}

static mpi_library *library_defining(void *identity) {
    library_link *head = libraries;
    mpi_library *found = find_library(head, identity);
    Dl_info place;
    if (found || !dladdr(identity, &place)) return found;
    library_link *link = calloc(1, sizeof *link);
    if (!link) return NULL;
    link->library.identity = identity;
    link->library.handle = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (link->library.handle) {
        identify_library(&link->library);
        do {
            link->next = head;
            if (atomic_compare_exchange_strong(&libraries, &head, link)) return &link->library;
        } while (!(found = find_library(head, identity)));
    }
    free(link);
    return found;
}

static mpi_library *library_linked_with(void *object) {
    /* Some stubs have only the few functions that their owner calls. */
    static const char *const telltales[] = {"MPI_Init", "MPI_Comm_rank", "MPI_Allreduce"};
    for (size_t index = 0; index < sizeof telltales / sizeof *telltales; index++) {
        void *identity = dlsym(object, telltales[index]);
        if (identity && !is_in_shim(identity)) return library_defining(identity);
    }
    return NULL;
}

typedef struct {
    uintptr_t address; /* wanted; or 0, and the object at `wanted_position` is */
    int wanted_position;
    int position; /* in the order of loading */
    uintptr_t start, end;
    char path[4096];
} object_search;

static int visit_object(struct dl_phdr_info *object, size_t size, void *data) {
    object_search *search = data;
    (void)size;
    search->start = UINTPTR_MAX;
    search->end = 0;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD) continue;
        if (start < search->start) search->start = start;
        if (start + segment->p_memsz > search->end) search->end = start + segment->p_memsz;
    }
    int is_wanted = search->address
                        ? search->start <= search->address && search->address < search->end
                        : search->position == search->wanted_position;
    if (is_wanted) snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    search->position += !is_wanted;
    return is_wanted;
}

static void *open_loaded(const char *path) {
    return *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* An MPI that was loaded with RTLD_GLOBAL wins over the dependencies of what is loaded after it. */
static mpi_library *global_library(int caller_position) {
    object_search search = {.address = (uintptr_t)dlsym(dlopen(NULL, RTLD_LAZY), "PMPI_Init")};
    if (!search.address || !dl_iterate_phdr(visit_object, &search)) return NULL;
    void *object = search.position < caller_position ? open_loaded(search.path) : NULL;
    return object ? library_linked_with(object) : NULL;
}

mpi_library *library_of_file(const char *path) {
    mpi_library *library = global_library(INT_MAX);
    void *object = library ? NULL : dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!object) return library;
    library = library_linked_with(object);
    dlclose(object);
    return library;
}

static mpi_library *any_library(void) {
    mpi_library *best = traced_library;
    for (int position = 0; !(best && *best->version); position++) {
        object_search search = {.wanted_position = position};
        if (!dl_iterate_phdr(visit_object, &search)) break;
        void *object = open_loaded(search.path);
        if (!object) continue;
        mpi_library *library = library_linked_with(object);
        dlclose(object);
        if (library && (!best || *library->version)) best = library;
    }
    return best;
}

static void note_use(mpi_library *library) {
    mpi_library *traced = NULL;
    if (library->is_known && atomic_compare_exchange_strong(&traced_library, &traced, library))
        return;
    if (traced != library && *library->version) untraced_version = library->version;
}

const caller_range *range_of(const void *caller) {
    caller_range *range = callers;
    while (range && !is_in_range(range, caller)) range = range->next;
    if (range) return range;
    object_search search = {.address = (uintptr_t)caller};
    if (!dl_iterate_phdr(visit_object, &search)) return NULL;
    /* Never closed, so that no other object can come to lie in the range. */
    void *object = open_loaded(search.path);
    mpi_library *library = global_library(search.position);
    if (!library && object) library = library_linked_with(object);
    if (library) note_use(library);
    if ((range = malloc(sizeof *range))) {
        *range = (caller_range){search.start, search.end, library, callers};
        while (!atomic_compare_exchange_weak(&callers, &range->next, range)) continue;
    }
    return range;
}

mpi_library *default_library(void) {
    mpi_library *library = any_library();
    if (library) note_use(library);
    return library;
}

void *find_function(mpi_library *library, function_id function, int is_large) {
    char name[64];
    snprintf(name, sizeof name, "%s%s", function_names[function], is_large ? "_c" : "");
    return library->functions[function][is_large] = dlsym(library->handle, name);
}

const char *untraced_library_version(void) { return untraced_version; }
