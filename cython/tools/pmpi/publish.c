/* Puts the layer before MPI in a Python program, which loads it long after its own start. */
#include <dlfcn.h>

#include "control.h"
#include "routes.h"

static int has_rebound;

int xphi_mpi_has_rebound(void) { return has_rebound; }

#if IS_LAYER_SUPPORTED

/* Returns the layer's function of this name if `address` is what the global scope has for it. */
static uintptr_t replacement_for(const char *name, uintptr_t address, const void *layer) {
    void *own = dlsym((void *)layer, name);
    return own && (uintptr_t)dlsym(RTLD_DEFAULT, name) == address ? (uintptr_t)own : 0;
}

static void rebind(const loaded_object *object, const ElfW(Sym) *symbol, const char *name,
                   uintptr_t *slot, const void *layer) {
    uintptr_t own = *slot ? replacement_for(name, *slot, layer) : 0;
    (void)symbol;
    if (own) overwrite(object, slot, own);
}

static int redefine(const loaded_object *object, const void *layer) {
    symbol_table table = symbols_of(object);
    for (ElfW(Sym) *symbol = table.symbols; symbol < table.symbols + table.count; symbol++) {
        const char *name = table.names + symbol->st_name;
        if (symbol->st_shndx == SHN_UNDEF || !is_mpi_name(name)) continue;
        uintptr_t own = replacement_for(name, object->base + symbol->st_value, layer);
        if (own && !overwrite(object, &symbol->st_value, own - object->base)) return 0;
    }
    return 1;
}

/* A preloaded tool brings its MPI into the global scope, and the loader can add nothing before
 * them. So the first definition of each name is changed in its symbol table to point to the layer,
 * and so are the references that are bound already. The effect is that of preloading the layer. */
static int overtake(const loaded_object *layer) {
    void *layer_handle = open_object(layer);
    loaded_object object;
    int has_succeeded = fix_global_route();
    /* References come first, because they are known by the definitions' old addresses. */
    for (int is_second_pass = 0; is_second_pass < 2; is_second_pass++)
        for (int each = 0; has_succeeded && find_object_at(each, &object); each++) {
            void *handle = each == layer->position ? NULL : open_object(&object);
            if (!handle) continue;
            if (is_second_pass) has_succeeded = redefine(&object, layer_handle);
            else visit_slots(&object, is_mpi_name, rebind, layer_handle);
            dlclose(handle);
        }
    return has_rebound = has_succeeded;
}

/* Returns the MPI or stub that the global scope has before the layer, or NULL. */
static const mpi_library *library_ahead(const loaded_object *layer) {
    const mpi_library *library = global_library();
    loaded_object object;
    if (!library || !find_object_holding(library->identity, &object)) return NULL;
    /* A tool that brings no MPI passes its calls on to the layer. */
    return object.position < layer->position && !library->is_lone_tool ? library : NULL;
}

int xphi_mpi_is_published(void) {
    void *everything = dlopen(NULL, RTLD_LAZY);
    loaded_object layer;
    if (is_in_layer(dlsym(everything, "PMPI_Initialized"))) return 1;
    return dlsym(everything, "xphi_mpi_publish") && find_object_holding(overtake, &layer) &&
           !library_ahead(&layer);
}

const char *xphi_mpi_publish(void) {
    loaded_object layer;
    if (xphi_mpi_is_published()) return NULL;
    if (!find_object_holding(overtake, &layer)) return "the loader does not know the layer";
    const mpi_library *ahead = library_ahead(&layer);
    if (ahead && !(ahead->is_known && overtake(&layer)))
        return "an MPI library was already loaded for the whole process; record the program as a "
               "command, with `pyxphi record python PROGRAM`";
    if (!dlopen(layer.path, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL | RTLD_NODELETE))
        return "the loader refused to publish the layer";
    return NULL;
}

#else

int xphi_mpi_is_published(void) { return 0; }
const char *xphi_mpi_publish(void) { return "it needs glibc on x86-64 or aarch64"; }

#endif
