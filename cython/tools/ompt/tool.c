/* An OMPT tool that records the kernels and copies of unchanged OpenMP-target code.
 *
 * The callbacks run on the host, around the runtime's calls to the device. On LLVM's host device
 * those calls are synchronous, so each gives its own time. On a GPU they only enqueue, and the
 * construct as a whole is the one thing that is known to have ended. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/clock.h"
#include "ompt.h"
#include "record.h"
#include "teams.h"

enum { SAW_KERNEL = 1, SAW_COPY = 2 };

/* The offload that a Python thread is in. Never freed, as OpenMP's workers may still read it. */
typedef struct {
    atomic_uint path, saw;
    _Atomic int64_t kernel_ns, bytes_to_device, bytes_from_device, device, deferred;
} scope;

typedef struct {
    int kind; /* 0 while the thread is outside any construct */
    int is_nowait;
    scope *offload; /* NULL outside any offload, and for deferred work */
    offload_work_row row;
    work_totals totals;
} construct;

/* What a deferred task keeps from the moment of its creation. */
typedef struct {
    const void *code;
    int64_t launch_ticks;
    uint32_t path;
} origin;

static _Atomic(scope *) latest_scope;
static __thread scope *own_scope;
static __thread int is_worker;
static __thread construct current;
static __thread int64_t operation_start_ns;
static __thread const void *current_code;

/* OpenMP's workers act for the thread that opened an offload last. */
static scope *open_scope(void) {
    scope *found = is_worker ? latest_scope : own_scope;
    return found && found->path ? found : NULL;
}

static void begin_construct(int kind, int device, const void *code, const origin *deferred) {
    scope *offload = deferred ? NULL : open_scope();
    current = (construct){.kind = kind, .is_nowait = deferred != NULL, .offload = offload};
    current_code = deferred ? deferred->code : code;
    current.totals.device = device;
    current.row = (offload_work_row){
        .launch_ticks = deferred ? deferred->launch_ticks : read_ticks(),
        .path = deferred ? deferred->path : offload ? offload->path : 0,
        .track = FIRST_OPENMP_TRACK + (uint32_t)(device < 0 ? 0 : device),
        .timing = TIMING_OPENMP,
    };
    if (!current.row.path) current.row.site = site_of(current_code, kind);
    current.row.start_ns = xphi_monotonic_ns();
}

static void write_work(int activity, int64_t start_ns, int64_t bytes, int timing, int missing) {
    offload_work_row row = current.row;
    row.end_ns = xphi_monotonic_ns();
    row.start_ns = timing == TIMING_NONE ? row.end_ns : start_ns;
    row.bytes = bytes;
    row.activity = (uint8_t)activity;
    row.timing = (uint8_t)timing;
    row.missing = (uint16_t)missing;
    write_row(&row);
    if (activity == ACTIVITY_KERNEL) current.totals.kernel_ns += row.end_ns - row.start_ns;
    if (activity == ACTIVITY_TO_DEVICE) current.totals.bytes_to_device += bytes;
    if (activity == ACTIVITY_FROM_DEVICE) current.totals.bytes_from_device += bytes;
}

static void write_whole_construct_on_gpu(void) {
    int activity = current.kind == OMPT_TARGET ? ACTIVITY_KERNEL : ACTIVITY_COPY;
    if (activity == ACTIVITY_COPY && !current.totals.bytes_to_device &&
        !current.totals.bytes_from_device)
        return;
    current.totals.deferred = current.is_nowait;
    if (current.is_nowait)
        write_work(activity, 0, 0, TIMING_NONE, MISSING_OPENMP_NOWAIT);
    else
        write_work(activity, current.row.start_ns, 0, TIMING_OPENMP, 0);
}

static void end_construct(void) {
    const work_totals *totals = &current.totals;
    scope *offload = current.offload;
    if (!runs_on_host_cores((int)totals->device)) write_whole_construct_on_gpu();
    if (offload) {
        int copied = totals->bytes_to_device || totals->bytes_from_device;
        offload->saw |= (current.kind == OMPT_TARGET ? SAW_KERNEL : 0) | (copied ? SAW_COPY : 0);
        offload->kernel_ns += totals->kernel_ns;
        offload->bytes_to_device += totals->bytes_to_device;
        offload->bytes_from_device += totals->bytes_from_device;
        offload->device = totals->device;
    } else if (current.row.site) {
        write_work(ACTIVITY_CONSTRUCT, current.row.start_ns, 0, TIMING_OPENMP, 0);
        report_construct(current_code, xphi_monotonic_ns() - current.row.start_ns, totals);
    }
    current.kind = 0;
}

static void on_thread_begin(int type, ompt_data *thread) { is_worker = type == OMPT_THREAD_WORKER; }

static void on_task_create(ompt_data *parent, const void *frame, ompt_data *task, int flags,
                           int has_dependences, const void *code) {
    if (!(flags & OMPT_TASK_TARGET) || !is_recording()) return;
    scope *offload = open_scope();
    origin *deferred = malloc(sizeof *deferred);
    if (deferred) *deferred = (origin){code, read_ticks(), offload ? offload->path : 0};
    task->pointer = deferred;
    if (offload) {
        offload->saw |= SAW_KERNEL | SAW_COPY;
        offload->deferred = 1;
    }
}

static void on_device_initialize(int device, const char *type, void *handle, ompt_lookup lookup,
                                 const char *documentation) {
    add_device(device, type);
}

static void on_target(int kind, int endpoint, int device, ompt_data *task, ompt_data *target_task,
                      ompt_data *target, const void *code) {
    if (runs_on_host_cores(device)) team_mute(endpoint == OMPT_BEGIN ? 1 : -1);
    if (endpoint == OMPT_BEGIN) {
        /* Runtimes differ in which of the two is the task that was created for the construct. */
        ompt_data *holder = target_task && target_task->pointer ? target_task : task;
        origin *deferred = holder ? holder->pointer : NULL;
        if (is_recording()) begin_construct(kind & ~OMPT_NOWAIT, device, code, deferred);
        if (deferred) holder->pointer = NULL;
        free(deferred);
    } else if (current.kind) {
        end_construct();
    }
}

static void on_data_operation(int endpoint, ompt_data *target_task, ompt_data *target, uint64_t *id,
                              int type, void *source, int source_device, void *destination,
                              int destination_device, size_t bytes, const void *code) {
    enum { API_CALL = -1 }; /* such as omp_target_memcpy, which belongs to no construct */
    type &= ~OMPT_ASYNCHRONOUS;
    if ((type != OMPT_TO_DEVICE && type != OMPT_FROM_DEVICE) || !is_recording()) return;
    int device = type == OMPT_TO_DEVICE ? destination_device : source_device;
    if (endpoint & OMPT_BEGIN) {
        if (!current.kind) begin_construct(API_CALL, device, code, NULL);
        operation_start_ns = xphi_monotonic_ns();
    }
    if (!(endpoint & OMPT_END) || !current.kind) return;
    int activity = type == OMPT_TO_DEVICE ? ACTIVITY_TO_DEVICE : ACTIVITY_FROM_DEVICE;
    if (runs_on_host_cores(device))
        write_work(activity, operation_start_ns, (int64_t)bytes, TIMING_OPENMP, 0);
    else
        write_work(activity, 0, (int64_t)bytes, TIMING_NONE,
                   current.kind == OMPT_TARGET ? MISSING_OPENMP_COPIES : 0);
    if (current.kind == API_CALL) end_construct();
}

static void on_submit(int endpoint, ompt_data *target, uint64_t *id, unsigned teams) {
    if (endpoint & OMPT_BEGIN) operation_start_ns = xphi_monotonic_ns();
    if (endpoint & OMPT_END && current.kind && runs_on_host_cores((int)current.totals.device))
        write_work(ACTIVITY_KERNEL, operation_start_ns, 0, TIMING_OPENMP, 0);
}

static int initialize(ompt_lookup lookup, int initial_device, ompt_data *tool_data) {
    ompt_set_callback set = (ompt_set_callback)lookup("ompt_set_callback");
    if (!set) return 0;
    int has_regions = set_parallel_callbacks((void *)set);
    /* A runtime that can report nothing is spared the cost of having a tool. */
    if (set(OMPT_ON_TARGET, (ompt_function)on_target) != OMPT_SET_ALWAYS) return has_regions;
    set(OMPT_ON_DATA_OPERATION, (ompt_function)on_data_operation);
    set(OMPT_ON_SUBMIT, (ompt_function)on_submit);
    set(OMPT_ON_DEVICE_INITIALIZE, (ompt_function)on_device_initialize);
    set(OMPT_ON_THREAD_BEGIN, (ompt_function)on_thread_begin);
    set(OMPT_ON_TASK_CREATE, (ompt_function)on_task_create);
    return 1;
}

static void finalize(ompt_data *tool_data) {}

/* The runtime finds this by name. It gives way to a tool that the user has chosen. */
ompt_tool *ompt_start_tool(unsigned version, const char *runtime) {
    static ompt_tool tool = {initialize, finalize, {0}};
    const char *other_tools = getenv("OMP_TOOL_LIBRARIES");
    return other_tools && *other_tools ? NULL : &tool;
}

/* From now on this thread is in the offload `path` (0: in none). Returns what was seen since the
 * thread's last call. */
unsigned xphi_openmp_switch(uint32_t path) {
    if (!own_scope && !(own_scope = calloc(1, sizeof *own_scope))) return 0;
    own_scope->path = path;
    if (path) latest_scope = own_scope;
    return atomic_exchange(&own_scope->saw, 0);
}

void xphi_openmp_take_totals(work_totals *totals) {
    memset(totals, 0, sizeof *totals);
    if (!own_scope) return;
    totals->kernel_ns = atomic_exchange(&own_scope->kernel_ns, 0);
    totals->bytes_to_device = atomic_exchange(&own_scope->bytes_to_device, 0);
    totals->bytes_from_device = atomic_exchange(&own_scope->bytes_from_device, 0);
    totals->deferred = atomic_exchange(&own_scope->deferred, 0);
    totals->device = own_scope->device;
}
