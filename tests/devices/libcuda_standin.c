/* Stands in for libcuda.so.1, with two devices whose streams run on the monotonic clock.
 *
 * It has no call that waits for a device or creates a context, so pyxphi can use none. What would
 * harm a real program adds to `standin_faults`. The `standin_` functions play the program's part. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_READY = 600 };
enum { CAPTURE_UNSUPPORTED = 900, MODE_RELAXED = 2 };

typedef struct context context;
typedef struct {
    context *context;
    int64_t busy_until_ns;
    int capturing;
} stream;
struct context {
    int device, references;
    unsigned long long id;
    stream default_stream;
};
typedef struct {
    context *context;
    unsigned long long context_id;
    int64_t time_ns;
} event;

int standin_faults, standin_events;
static int captures;
static context contexts[2] = {{0, 0, 1, {&contexts[0]}}, {1, 0, 2, {&contexts[1]}}};
static __thread context *stack[8];
static __thread int depth, capture_mode;

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int fault(int status) { return standin_faults++, status; }
static context *current(void) { return depth ? stack[depth - 1] : NULL; }
static stream *resolve(stream *s) {
    return (uintptr_t)s > 2 ? s : current() ? &current()->default_stream : NULL;
}
static int64_t next_free_ns(stream *s) {
    int64_t now = now_ns();
    return s->busy_until_ns > now ? s->busy_until_ns : now;
}

void standin_set_device(int device) {
    contexts[device].references += !contexts[device].references;
    stack[0] = &contexts[device];
    depth = 1;
}
void standin_reset(int device) { contexts[device].id += 2; }
int standin_depth(void) { return depth + 100 * capture_mode; }
void standin_capture(stream *s, int on) { s->capturing = on, captures += on ? 1 : -1; }

/* Returns when the work will start. */
int64_t standin_launch(stream *s, int64_t length_ns) {
    s = resolve(s);
    int64_t start_ns = next_free_ns(s);
    s->busy_until_ns = start_ns + length_ns;
    return start_ns;
}

int cuInit(unsigned flags) { return getenv("STANDIN_NO_DEVICE") ? 100 : 0; }
int cuGetErrorName(int status, const char **name) {
    return *name = status == 100 ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN", 0;
}
int cuDeviceGetCount(int *count) { return *count = 2, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Stand-in"), 0; }
int cuDeviceGetUuid(unsigned char *uuid, int device) {
    for (int i = 0; i < 16; i++) uuid[i] = 16 * device + i;
    return 0;
}
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    return *flags = 0, *active = contexts[device].references > 0, 0;
}
int cuDevicePrimaryCtxRetain(context **c, int device) {
    return *c = &contexts[device], contexts[device].references++ ? 0 : fault(0);
}
int cuDevicePrimaryCtxRelease_v2(int device) { return --contexts[device].references ? 0 : fault(0); }
int cuCtxGetCurrent(context **c) { return *c = current(), 0; }
int cuCtxGetDevice(int *device) { return current() ? (*device = current()->device, 0) : INVALID_CONTEXT; }
int cuCtxGetId(context *c, unsigned long long *id) { return *id = c->id, 0; }
int cuCtxPushCurrent_v2(context *c) { return c ? (stack[depth++] = c, 0) : fault(INVALID_VALUE); }
int cuCtxPopCurrent_v2(context **c) { return *c = stack[--depth], 0; }
int cuThreadExchangeStreamCaptureMode(int *mode) {
    int previous = capture_mode;
    return capture_mode = *mode, *mode = previous, 0;
}
int cuStreamCreate(stream **s, unsigned flags) {
    if (!current() || flags != 1) return fault(INVALID_CONTEXT);
    return *s = calloc(1, sizeof **s), (*s)->context = current(), 0;
}
int cuStreamGetCtx(stream *s, context **c) {
    return (s = resolve(s)) ? (*c = s->context, 0) : INVALID_CONTEXT;
}
int cuStreamIsCapturing(stream *s, int *state) { return *state = resolve(s)->capturing, 0; }
int cuEventCreate(event **e, unsigned flags) {
    if (!current()) return fault(INVALID_CONTEXT);
    standin_events++;
    return *e = malloc(sizeof **e), **e = (event){current(), current()->id, 0}, 0;
}
int cuEventRecord(event *e, stream *s) {
    s = resolve(s);
    if (s->context != e->context || e->context_id != s->context->id || s->capturing)
        return fault(INVALID_HANDLE);
    return e->time_ns = s->busy_until_ns = next_free_ns(s), 0;
}
int cuEventQuery(event *e) {
    if (e->context_id != e->context->id) return fault(INVALID_HANDLE);
    if (captures && capture_mode != MODE_RELAXED) return fault(CAPTURE_UNSUPPORTED);
    return now_ns() < e->time_ns ? NOT_READY : 0;
}
int cuEventElapsedTime(float *milliseconds, event *start, event *end) {
    if (cuEventQuery(start) || cuEventQuery(end)) return fault(NOT_READY);
    return *milliseconds = (float)((end->time_ns - start->time_ns) / 1e6), 0;
}
