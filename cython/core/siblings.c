#include "siblings.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

void *xphi_open_sibling(const char *file_name) {
    Dl_info own;
    char path[PATH_MAX];
    const char *slash = dladdr(xphi_open_sibling, &own) ? strrchr(own.dli_fname, '/') : NULL;
    if (!slash) return NULL;
    snprintf(path, sizeof path, "%.*s/%s", (int)(slash - own.dli_fname), own.dli_fname, file_name);
    return dlopen(path, RTLD_NOW);
}
