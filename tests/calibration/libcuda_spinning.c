/* Stands in for libcuda.so.1, with one GPU that takes the spinning kernel.
 *
 * It writes the time at which its kernel ends into the file STANDIN_KERNEL_END, where the simulated
 * hardware sees it. With STANDIN_REFUSES_PTX it behaves like a driver that is too old. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_FOUND = 500 };
enum { MULTIPROCESSOR_COUNT = 16, MULTIPROCESSORS = 108, RESIDENT_THREADS = 1024 };

static int context, module, kernel, references, depth, file = -1;
static int64_t end_ns;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }
int cuGetErrorName(int status, const char **name) {
    return *name = status == INVALID_PTX ? "CUDA_ERROR_INVALID_PTX" : "CUDA_ERROR_UNKNOWN", 0;
}
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = 0, ordinal ? INVALID_VALUE : 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Stand-in"), 0; }
int cuDeviceGetUuid(unsigned char *uuid, int device) { return memset(uuid, 1, 16), 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return *value = MULTIPROCESSORS, attribute == MULTIPROCESSOR_COUNT ? 0 : INVALID_VALUE;
}
int cuDevicePrimaryCtxRetain(void **c, int device) { return references++, *c = &context, 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return references--, 0; }
int cuCtxPushCurrent_v2(void *c) {
    return c == &context && references ? (depth++, 0) : INVALID_CONTEXT;
}
int cuCtxPopCurrent_v2(void **c) { return *c = &context, depth-- ? 0 : INVALID_CONTEXT; }
int cuCtxGetDevice(int *device) { return *device = 0, depth ? 0 : INVALID_CONTEXT; }
int cuThreadExchangeStreamCaptureMode(int *mode) { return 0; }

int cuModuleLoadData(void **m, const char *image) {
    if (!depth) return INVALID_CONTEXT;
    if (getenv("STANDIN_REFUSES_PTX") || !strstr(image, ".entry spin(.param .u64 ")) return INVALID_PTX;
    return *m = &module, 0;
}
int cuModuleGetFunction(void **f, void *m, const char *name) {
    return *f = &kernel, m == &module && !strcmp(name, "spin") ? 0 : NOT_FOUND;
}

int cuLaunchKernel(void *f, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,
                   void **parameters, void **extra) {
    unsigned block = block_x * block_y * block_z, threads = grid_x * grid_y * grid_z * block;
    if (!depth) return INVALID_CONTEXT;
    if (f != &kernel || !threads || block > 1024 || shared_bytes || stream || extra)
        return INVALID_VALUE;
    /* Blocks that find no room run afterwards, for the whole duration again. */
    int waves = 1 + (threads - 1) / (MULTIPROCESSORS * RESIDENT_THREADS);
    end_ns = (end_ns > now_ns() ? end_ns : now_ns()) + waves * *(int64_t *)parameters[0];
    if (file < 0) file = open(getenv("STANDIN_KERNEL_END"), O_WRONLY);
    return pwrite(file, &end_ns, sizeof end_ns, 0) == sizeof end_ns ? 0 : INVALID_VALUE;
}

/* Spins, as the driver does by default. */
int cuCtxSynchronize(void) {
    while (now_ns() < end_ns) {}
    return depth ? 0 : INVALID_CONTEXT;
}
