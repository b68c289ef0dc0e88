/* Makes LLVM's offload runtime find its OpenMP runtime on Debian and Ubuntu.
 *
 * libomptarget fetches the tool's callbacks with dlopen("libomp.so"), and goes on in silence if
 * that fails. Those systems name the library libomp.so.5. The cure is a library that is called
 * libomp.so and stands for libomp.so.5 (alias.c). Loading it in advance would capture programs
 * that bring their own libomp.so, so it is loaded at the last moment: when a library that holds
 * target code registers itself, and has already chosen its runtime. */
#include <dlfcn.h>
#include <stddef.h>

#include "core/siblings.h"

static int is_loaded(const char *name) {
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (library) dlclose(library);
    return library != NULL;
}

typedef void (*register_function)(void *description);

/* A library's own handle searches only what it depends on, and so never finds this file. */
static register_function real_register_function(void *description) {
    Dl_info owner;
    void *function = NULL;
    if (dladdr(description, &owner)) {
        void *library = dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        if (library) function = dlsym(library, "__tgt_register_lib");
        if (library) dlclose(library);
    }
    return (register_function)function;
}

void __tgt_register_lib(void *description) {
    register_function real = real_register_function(description);
    if (!real || real == __tgt_register_lib)
        real = (register_function)dlsym(RTLD_NEXT, "__tgt_register_lib");
    if (is_loaded("libomp.so.5") && !is_loaded("libomp.so")) xphi_open_sibling("libomp_alias.so");
    if (real) real(description);
}
