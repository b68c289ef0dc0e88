/* Adds memory, modules and launches to the stand-in for libcuda.so.1, so that the real bindings can
 * drive it. It checks the cubin's symbols, and runs the same per-atom source on the CPU.
 *
 * New memory holds NaNs, and a copy to the host arrives only when its stream is waited for. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <math.h>

#include "../../devices/libcuda_standin.c"

#define GLOBAL
#define ON_DEVICE static inline
#include "../../../comd_driver/devices/source/per_atom.h"

enum { OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, NOT_FOUND = 500, LAUNCH_FAILED = 719, MOST = 64 };

typedef void (*kernel)(const Arrays *, int);
typedef struct {
    char *start;
    size_t bytes;
} range;

static range allocated[MOST], pinned[MOST];
static struct {
    void *host;
    range snapshot;
} downloads[MOST];
static int download_count, launches;

static range *holding(range *ranges, const char *start, size_t bytes) {
    for (range *r = ranges; r < ranges + MOST; r++)
        if (r->start <= start && start + bytes <= r->start + r->bytes) return r;
    return NULL;
}
static int past_limit(const char *variable, size_t value) {
    return getenv(variable) && value > (size_t)atol(getenv(variable));
}

int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuGetExportTable(void **table, void *id) { return NOT_FOUND; } /* NVRTC asks, for its cache */
int cuCtxSetCurrent(context *c) { return stack[0] = c, depth = 1, 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return attribute == 75 ? (*value = 9, 0) : attribute == 76 ? (*value = 0, 0) : INVALID_VALUE;
}

int cuMemAlloc_v2(char **address, size_t bytes) {
    if (!current()) return INVALID_CONTEXT;
    if (!bytes) return INVALID_VALUE;
    range *slot = holding(allocated, NULL, 0);
    if (!slot || past_limit("STANDIN_LARGEST_ARRAY", bytes)) return OUT_OF_MEMORY;
    *slot = (range){*address = memset(malloc(bytes), 0xff, bytes), bytes};
    return 0;
}
int cuMemFree_v2(char *address) {
    range *slot = holding(allocated, address, 1);
    if (!slot || slot->start != address) abort();
    return free(address), *slot = (range){0}, 0;
}
int cuMemHostRegister_v2(char *host, size_t bytes, unsigned flags) {
    for (range *r = pinned; r < pinned + MOST; r++)
        if (r->start && (uintptr_t)r->start / 4096 <= (uintptr_t)(host + bytes - 1) / 4096 &&
            (uintptr_t)host / 4096 <= (uintptr_t)(r->start + r->bytes - 1) / 4096)
            abort();
    return *holding(pinned, NULL, 0) = (range){host, bytes}, 0;
}
int cuMemHostUnregister(char *host) { return *holding(pinned, host, 1) = (range){0}, 0; }

int cuMemcpyHtoDAsync_v2(char *device, const char *host, size_t bytes, stream *s) {
    if (!holding(allocated, device, bytes) || !holding(pinned, host, bytes)) return INVALID_VALUE;
    return memcpy(device, host, bytes), 0;
}
int cuMemcpyDtoHAsync_v2(char *host, const char *device, size_t bytes, stream *s) {
    if (!holding(allocated, device, bytes) || !holding(pinned, host, bytes)) return INVALID_VALUE;
    downloads[download_count].host = host;
    downloads[download_count++].snapshot = (range){memcpy(malloc(bytes), device, bytes), bytes};
    return 0;
}
int cuStreamSynchronize(stream *s) {
    for (int k = 0; k < download_count; k++) {
        memcpy(downloads[k].host, downloads[k].snapshot.start, downloads[k].snapshot.bytes);
        free(downloads[k].snapshot.start);
    }
    download_count = 0;
    return current()->device == 1 && past_limit("STANDIN_LAUNCHES", launches) ? LAUNCH_FAILED : 0;
}

int cuModuleLoadData(range **module, const Elf64_Ehdr *image) {
    if (memcmp(image->e_ident, ELFMAG, SELFMAG) || image->e_machine != EM_CUDA)
        return INVALID_IMAGE;
    *module = malloc(sizeof **module);
    **module = (range){memcpy(malloc(image->e_shoff), image, image->e_shoff), image->e_shoff};
    return 0;
}
int cuModuleGetFunction(kernel *function, range *module, const char *wanted) {
    char section[64];
    const int length = sprintf(section, ".text.%s", wanted) + 1;
#define OFFER(name) if (!strcmp(wanted, #name)) return *function = name##_of, 0;
    if (memmem(module->start, module->bytes, section, length)) { EACH_KERNEL(OFFER) }
    return NOT_FOUND;
}
int cuLaunchKernel(kernel function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                   stream *s, void ***arguments, void **extra) {
    if (!blocks || threads > 1024 || blocks_y * blocks_z * threads_y * threads_z != 1 || extra)
        return INVALID_VALUE;
    Arrays arrays;
#define TAKE(type, name) \
    if (!holding(allocated, (char *)(arrays.name = **arguments++), 1)) return INVALID_VALUE
    EACH_ARRAY(TAKE, SEMICOLON);
    for (unsigned atom = 0; atom < blocks * threads && atom < arrays.settings->owned; atom++)
        function(&arrays, atom);
    return launches++, 0;
}

/* The program, unlike pyxphi, may be the first to retain a context. */
static int retain_context(context **c, int device) {
    return *c = &contexts[device], contexts[device].references++, 0;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                        int *found) {
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    char versioned[256];
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    *function = dlsym(self, versioned) ?: dlsym(self, name);
    if (!strcmp(name, "cuDevicePrimaryCtxRetain")) *function = retain_context;
    if (found) *found = !*function;
    return 0;
}
