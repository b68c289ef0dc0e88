/* Stands in for libnvidia-ml.so.1 and libcuda.so.1, with their real signatures.
 *
 * STAND_IN_WATTS    each GPU's constant power, in the order of the bus: "60,300"
 * STAND_IN_ONLY     the one GPU that this process may open, as under a device cgroup
 * STAND_IN_ENERGY   the status of the energy call; STAND_IN_FIELD that of the instant field
 * STAND_IN_STEP_MS  the energy counter's update period
 * STAND_IN_GAIN     of the power readings over the truth
 * STAND_IN_HUNG     a GPU whose calls never return; STAND_IN_SLOW_MS delays every GPU's
 * STAND_IN_INIT     the status of initialisation; STAND_IN_STRICT that without the flag NO_GPUS
 * STAND_IN_NAME     the product
 * STAND_IN_REST_W   what a module draws besides its GPU; STAND_IN_COUNTED_W of that is counted
 * STAND_IN_MEMORY_W the power of a GPU's memory, of which there is only an average
 * STAND_IN_USERS    how many other processes compute on each GPU, beside the caller
 * STAND_IN_WORK     a file of kernels from ../devices/libcuda_standin.c, which add to the power
 * STAND_IN_STATE    a folder with the settings that all processes share; see `stored`
 * CUDA counts the GPUs in reverse, and heeds indices in CUDA_VISIBLE_DEVICES. */
#define _GNU_SOURCE
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MIG_HANDLE = 1000 };
enum { BAD_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, TOO_SMALL = 7 };
enum { LOWEST_MW = 100000, HIGHEST_MW = 400000 };
enum { MEMORY_MHZ = 1593, LOWEST_MHZ = 210, STEP_MHZ = 15, HIGHEST_MHZ = 1410 };

static double setting(const char *name, double otherwise) {
    return getenv(name) ? atof(getenv(name)) : otherwise;
}

static int list(const char *name, double *numbers) {
    int count = 0;
    for (char *text = getenv(name), *end; text && *text; text = end + (*end == ',')) {
        numbers[count] = strtod(text, &end);
        if (end == text) break;
        count++;
    }
    return count;
}

static int gpu_of(void *handle) { return (int)(intptr_t)handle - 1; }

/* A GPU's setting is the number in STAND_IN_STATE/GPU/NAME. ../support/simulated_gpus.py has the
 * names. Without the folder, a setting is 0 and cannot be changed. */
static char *path_of(void *handle, const char *name, char *path) {
    const char *folder = getenv("STAND_IN_STATE");
    snprintf(path, PATH_MAX, "%s/%d/%s", folder ? folder : "/dev/null", gpu_of(handle), name);
    return path;
}

static unsigned stored(void *handle, const char *name) {
    char path[PATH_MAX];
    unsigned value = 0;
    FILE *file = fopen(path_of(handle, name, path), "r");
    if (file && fscanf(file, "%u", &value) != 1) abort();
    if (file) fclose(file);
    return value;
}

static int store(void *handle, const char *name, unsigned value) {
    char draft[PATH_MAX], path[PATH_MAX];
    FILE *file = stored(handle, "is_denied") ? NULL : fopen(path_of(handle, ".draft", draft), "w");
    if (!file) return NO_PERMISSION;
    fprintf(file, "%u\n", value);
    fclose(file);
    return rename(draft, path_of(handle, name, path));
}

static double watts(void *handle) {
    double all[16];
    list("STAND_IN_WATTS", all);
    while (gpu_of(handle) == setting("STAND_IN_HUNG", -1)) pause();
    if (getenv("STAND_IN_SLOW_MS")) usleep(1000 * setting("STAND_IN_SLOW_MS", 0));
    return all[gpu_of(handle)];
}

int nvmlInitWithFlags(unsigned flags) {
    return setting("STAND_IN_INIT", flags & 1 ? 0 : setting("STAND_IN_STRICT", 0));
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    double all[16];
    *count = list("STAND_IN_WATTS", all);
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    *handle = (void *)(intptr_t)(index + 1);
    return setting("STAND_IN_ONLY", index) == index ? 0 : 4;
}

int nvmlDeviceGetUUID(void *handle, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%02xcdef01-0000-0607-0809-0a0b0c0d0e0f", gpu_of(handle));
    return 0;
}

/* Every MIG instance lies on the first GPU. */
int nvmlDeviceGetHandleByUUID(const char *uuid, void **handle) {
    unsigned gpu;
    if (sscanf(uuid, "GPU-%2x", &gpu) == 1) return nvmlDeviceGetHandleByIndex_v2(gpu, handle);
    *handle = (void *)MIG_HANDLE;
    return strncmp(uuid, "MIG-", 4) ? 6 : 0;
}

int nvmlDeviceIsMigDeviceHandle(void *handle, unsigned *is_mig) {
    *is_mig = handle == (void *)MIG_HANDLE;
    return 0;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void *instance, void **handle) {
    *handle = (void *)1;
    return instance == (void *)MIG_HANDLE ? 0 : 2;
}

int nvmlDeviceGetName(void *handle, char *name, unsigned size) {
    const char *product = getenv("STAND_IN_NAME");
    return snprintf(name, size, "NVIDIA %s", product ? product : "H100 80GB HBM3") < 0 || !handle;
}

int nvmlDeviceGetArchitecture(void *handle, unsigned *architecture) {
    *architecture = 9;
    return !handle;
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static double work_joules(int gpu, int64_t until_ns) {
    FILE *file = getenv("STAND_IN_WORK") ? fopen(getenv("STAND_IN_WORK"), "rb") : NULL;
    struct {
        int64_t device, start_ns, end_ns, watts, name[4];
    } work;
    double joules = 0;
    while (file && fread(&work, sizeof work, 1, file)) {
        int64_t end_ns = work.end_ns < until_ns ? work.end_ns : until_ns;
        if (work.device == gpu && end_ns > work.start_ns)
            joules += 1e-9 * (end_ns - work.start_ns) * work.watts;
    }
    if (file) fclose(file);
    return joules;
}

int nvmlDeviceGetTotalEnergyConsumption(void *handle, uint64_t *millijoules) {
    double power = watts(handle) + setting("STAND_IN_COUNTED_W", 0);
    int64_t ms = now_ns() / 1000000;
    ms -= ms % (int64_t)setting("STAND_IN_STEP_MS", 100);
    *millijoules = power * ms + 1000 * work_joules(gpu_of(handle), ms * 1000000);
    return setting("STAND_IN_ENERGY", 0);
}

int nvmlDeviceGetPowerUsage(void *handle, unsigned *milliwatts) {
    int64_t end_ns = now_ns(), start_ns = end_ns - 25000000;
    double work_w = 40 * (work_joules(gpu_of(handle), end_ns) - work_joules(gpu_of(handle), start_ns));
    *milliwatts = 1000 * (watts(handle) + work_w) * setting("STAND_IN_GAIN", 1);
    return 0;
}

typedef struct {
    uint32_t id, scope;
    int64_t timestamp, latency;
    int32_t type, status;
    uint32_t value, not_part_of_the_value;
} field;

int nvmlDeviceGetFieldValues(void *handle, int count, field *fields) {
    fields->type = 1;
    fields->not_part_of_the_value = 77;
    fields->status = count == 1 ? setting("STAND_IN_FIELD", 0) : 2;
    if (fields->status) return 0;
    if (fields->id == 186 && fields->scope == 0) {
        nvmlDeviceGetPowerUsage(handle, &fields->value);
    } else if (fields->id == 186 && fields->scope == 1 && getenv("STAND_IN_REST_W")) {
        fields->value = 1000 * (watts(handle) + setting("STAND_IN_REST_W", 0));
    } else if (fields->id == 185 && fields->scope == 2) {
        fields->value = 1000 * setting("STAND_IN_MEMORY_W", 0);
    } else {
        fields->status = 3;
    }
    return 0;
}

typedef struct {
    unsigned pid;
    unsigned long long used_bytes;
} process;

int nvmlDeviceGetComputeRunningProcesses(void *handle, unsigned *count, process *processes) {
    unsigned room = *count;
    *count = stored(handle, "is_idle") ? 0 : 1 + setting("STAND_IN_USERS", 0);
    if (room < *count) return 7;
    for (unsigned i = 0; i < *count; i++) processes[i] = (process){i ? 5000000 + i : getpid(), 1e9};
    return !handle;
}

int nvmlDeviceGetPowerManagementLimitConstraints(void *handle, unsigned *low, unsigned *high) {
    *low = LOWEST_MW;
    *high = HIGHEST_MW;
    return !handle;
}

int nvmlDeviceGetPowerManagementLimit(void *handle, unsigned *milliwatts) {
    *milliwatts = stored(handle, "limit_mw");
    return *milliwatts ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceGetEnforcedPowerLimit(void *handle, unsigned *milliwatts) {
    unsigned outside = stored(handle, "outside_limit_mw"), own = stored(handle, "limit_mw");
    *milliwatts = outside && outside < own ? outside : own;
    return own ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceSetPowerManagementLimit(void *handle, unsigned milliwatts) {
    if (milliwatts < LOWEST_MW || milliwatts > HIGHEST_MW) return BAD_ARGUMENT;
    return store(handle, "limit_mw", milliwatts);
}

int nvmlDeviceGetSupportedMemoryClocks(void *handle, unsigned *count, unsigned *mhz) {
    if (*count < 1) return TOO_SMALL;
    *count = 1;
    *mhz = MEMORY_MHZ;
    return !handle;
}

int nvmlDeviceGetSupportedGraphicsClocks(void *handle, unsigned memory_mhz, unsigned *count,
                                         unsigned *mhz) {
    unsigned room = *count;
    *count = 1 + (HIGHEST_MHZ - LOWEST_MHZ) / STEP_MHZ;
    if (room < *count) return TOO_SMALL;
    for (unsigned i = 0; i < *count; i++) mhz[i] = HIGHEST_MHZ - i * STEP_MHZ;
    return handle && memory_mhz == MEMORY_MHZ ? 0 : BAD_ARGUMENT;
}

int nvmlDeviceGetApplicationsClock(void *handle, int type, unsigned *mhz) {
    *mhz = type == 2 ? MEMORY_MHZ : stored(handle, "application_mhz");
    return stored(handle, "application_mhz") ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceSetApplicationsClocks(void *handle, unsigned memory_mhz, unsigned mhz) {
    if (!stored(handle, "application_mhz")) return NOT_SUPPORTED;
    if (memory_mhz != MEMORY_MHZ || mhz % STEP_MHZ) return BAD_ARGUMENT;
    return store(handle, "application_mhz", mhz);
}

int nvmlDeviceResetApplicationsClocks(void *handle) {
    return nvmlDeviceSetApplicationsClocks(handle, MEMORY_MHZ, HIGHEST_MHZ);
}

/* A clock that the GPU does not support is rounded without a word. */
int nvmlDeviceSetGpuLockedClocks(void *handle, unsigned low_mhz, unsigned high_mhz) {
    if (low_mhz > high_mhz) return BAD_ARGUMENT;
    return store(handle, "locked_mhz", high_mhz - high_mhz % STEP_MHZ);
}

int nvmlDeviceResetGpuLockedClocks(void *handle) { return store(handle, "locked_mhz", 0); }

static int is_resting(void *handle) {
    return stored(handle, "is_idle") && !stored(handle, "locked_mhz");
}

int nvmlDeviceGetClockInfo(void *handle, int type, unsigned *mhz) {
    *mhz = is_resting(handle) ? LOWEST_MHZ : stored(handle, "throttled_mhz");
    if (!*mhz) *mhz = stored(handle, "locked_mhz");
    if (!*mhz) *mhz = stored(handle, "application_mhz");
    if (!*mhz) *mhz = HIGHEST_MHZ;
    return type ? NOT_SUPPORTED : 0;
}

/* Bit 0 is idleness, and bit 2 the power cap. */
int nvmlDeviceGetCurrentClocksThrottleReasons(void *handle, unsigned long long *reasons) {
    *reasons = is_resting(handle) | !!stored(handle, "throttled_mhz") << 2;
    return 0;
}

static int cuda_count = -1, cuda_gpus[16];

int cuInit(unsigned flags) {
    double numbers[16];
    int all = list("STAND_IN_WATTS", numbers), is_listed = !!getenv("CUDA_VISIBLE_DEVICES");
    cuda_count = is_listed ? list("CUDA_VISIBLE_DEVICES", numbers) : all;
    for (int i = 0; i < cuda_count; i++) cuda_gpus[i] = all - 1 - (is_listed ? numbers[i] : i);
    return flags;
}

int cuDeviceGetCount(int *count) {
    *count = cuda_count;
    return cuda_count < 0 ? 3 : 0;
}

int cuDeviceGet(int *device, int index) {
    *device = cuda_gpus[index];
    return 0;
}

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    for (int i = 0; i < 16; i++) uuid[i] = i < 6 ? (unsigned char[6]){device, 0xcd, 0xef, 1}[i] : i;
    return 0;
}
