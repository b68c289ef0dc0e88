/* Sends each call to the library that its caller was linked with.
 *
 * The layer shadows every MPI in the process, and there may be several: serial builds of MUMPS or
 * LAMMPS bring stubs under MPI's names. No lock is held here, because the loader takes its own
 * and may be the one that calls; both lists only ever grow at their heads. */
#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "core/notes.h"
#include "trace.h"

static const char *const function_names[FUNCTION_COUNT + 1] = {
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
static _Atomic(char *) untraced_problem;

int is_in_layer(const void *address) {
    Dl_info theirs, ours;
    return dladdr(address, &theirs) && dladdr(function_names, &ours) &&
           theirs.dli_fbase == ours.dli_fbase;
}

static mpi_library *find_library(library_link *link, const void *identity) {
    while (link && link->library.identity != identity) link = link->next;
    return link ? &link->library : NULL;
}

static mpi_library *library_defining(void *identity, int is_next) {
    library_link *head = libraries;
    mpi_library *found = find_library(head, identity);
    Dl_info place;
    if (found || !dladdr(identity, &place)) return found;
    library_link *link = calloc(1, sizeof *link);
    if (!link) return NULL;
    link->library.identity = identity;
    void *own_handle = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    link->library.handle = is_next ? RTLD_NEXT : own_handle;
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
    static const char *const telltales[] = {"PMPI_Comm_rank", "MPI_Init", "MPI_Comm_rank",
                                            "MPI_Allreduce"};
    for (size_t index = 0; index < sizeof telltales / sizeof *telltales; index++) {
        void *identity = dlsym(object, telltales[index]);
        if (identity && !is_in_layer(identity))
            return library_defining(identity, object == RTLD_NEXT);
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

int find_object_range(uintptr_t address, uintptr_t *start, uintptr_t *end) {
    object_search search = {.address = address};
    if (!address || !dl_iterate_phdr(visit_object, &search)) return 0;
    *start = search.start;
    *end = search.end;
    return 1;
}

/* An MPI in the global scope wins over the dependencies of what is loaded after it. Only where the
 * layer was preloaded does RTLD_NEXT search that scope. */
static mpi_library *global_library(int caller_position) {
    mpi_library *next = library_linked_with(RTLD_NEXT);
    if (next) return next;
    object_search search = {.address = (uintptr_t)dlsym(dlopen(NULL, RTLD_LAZY), "PMPI_Comm_rank")};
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
    char *problem;
    if (traced == library || !*library->version || untraced_problem ||
        asprintf(&problem,
                 "pyxphi cannot trace the MPI library '%.95s'; it traces one library in a process, "
                 "with the binary interface of MPICH, Open MPI or the MPI 5 standard",
                 library->version) < 0)
        return;
    untraced_problem = problem;
    xphi_journal *journal = xphi_active();
    if (!journal || !xphi_table_named(journal, TABLE_MPI_CALLS)) return;
    describe_untraced(journal, problem);
    xphi_report(journal, XPHI_UNKNOWN_MPI, "MPI calls are not recorded: %s", problem);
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
    if (library) withdraw_missing_names(caller, library);
    dlerror();
    if ((range = malloc(sizeof *range))) {
        *range = (caller_range){search.start, search.end, library, 0, callers};
        range->is_mpi_itself = library && is_in_range(range, library->identity);
        while (!atomic_compare_exchange_weak(&callers, &range->next, range)) continue;
    }
    return range;
}

mpi_library *default_library(void) {
    mpi_library *library = any_library();
    if (library) note_use(library);
    return library;
}

/* dlsym must see the layer as its caller, so this is no tail call. */
void *library_symbol(const mpi_library *library, const char *name) {
    void *volatile address = dlsym(library->handle, name);
    return address;
}

void *find_function(mpi_library *library, function_id function, int form) {
    char name[64];
    snprintf(name, sizeof name, "%s%s%s", form & PROFILING_FORM ? "P" : "",
             function_names[function], form & LARGE_COUNT_FORM ? "_c" : "");
    return library->functions[function][form] = library_symbol(library, name);
}

const char *xphi_mpi_untraced_problem(void) { return untraced_problem; }
const char *xphi_mpi_function_name(int number) { return function_names[number]; }
