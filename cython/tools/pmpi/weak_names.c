/* Takes back the names that only this layer has from an object that refers to them weakly.
 *
 * mpi4py's wheels test whether MPI has a newer function by its address. The layer defines them all,
 * so with an older MPI the test would succeed and the call fail. This puts back the null address
 * that the loader would have bound. */
#include "routes.h"

static void clear_if_missing(const loaded_object *object, const ElfW(Sym) *symbol, const char *name,
                             uintptr_t *slot, const void *library) {
    if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && symbol->st_shndx == SHN_UNDEF &&
        is_in_layer((void *)*slot) && !library_symbol(library, name))
        overwrite(object, slot, 0);
}

void withdraw_missing_names(const loaded_object *object, const mpi_library *library) {
    visit_slots(object, is_mpi_name, clear_if_missing, library);
}
