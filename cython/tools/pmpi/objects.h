/* The executable and the shared objects in this process, as the dynamic loader sees them. */
#ifndef XPHI_PMPI_OBJECTS_H
#define XPHI_PMPI_OBJECTS_H

#include <link.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

typedef struct {
    int position;          /* in the order of loading; the executable is 0 */
    uintptr_t start, end;  /* of all its segments */
    uintptr_t base;        /* what the loader has added to its addresses */
    const ElfW(Phdr) *segments;
    int segment_count;
    char path[4096];
} loaded_object;

/* Both return 0 if there is no such object. */
int find_object_holding(const void *address, loaded_object *object);
int find_object_at(int position, loaded_object *object);

static inline int holds(const loaded_object *object, const void *address) {
    return (uintptr_t)address - object->start < object->end - object->start;
}

/* Finds the first object for which `is_wanted` holds. That must not call the loader. */
int find_object(int (*is_wanted)(const loaded_object *, const void *), const void *criterion,
                loaded_object *object);

/* Whether the address is in the code of the library that asks. */
int is_in_layer(const void *address);

/* Returns a handle for dlsym, or NULL. The functions below need the object to be kept open. */
void *open_object(const loaded_object *object);

/* Replaces an object by the one for whose sake it was loaded: the executable, or one that was given
 * to dlopen. The loader binds its names among that one's dependencies. */
void go_to_root(loaded_object *object);

/* Returns the name of a direct dependency, or NULL past the last. */
const char *dependency_of(const loaded_object *object, int index);

typedef struct {
    ElfW(Sym) *symbols;
    size_t count;
    const char *names;
} symbol_table;

symbol_table symbols_of(const loaded_object *object);
/* Whether the object defines, or else imports, a name that matches a shell pattern. The pattern
 * begins with a letter. */
int defines(const loaded_object *object, const char *pattern);
int imports(const loaded_object *object, const char *pattern);

/* Calls `visit` for each place in the object where the loader puts the address of such a name. */
typedef void slot_visitor(const loaded_object *object, const ElfW(Sym) *symbol, const char *name,
                          uintptr_t *slot, const void *data);
void visit_slots(const loaded_object *object, int (*is_wanted)(const char *name),
                 slot_visitor *visit, const void *data);
int is_mpi_name(const char *name);

/* Writes to the object's memory, even where that is read-only. Returns 0 if the system refuses. */
int overwrite(const loaded_object *object, uintptr_t *place, uintptr_t value);

#pragma GCC visibility pop

#endif
