#include "papi_calls.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "perf.h"

/* These values are the same from PAPI 5.3 to 7.2. */
enum { PAPI_NULL = -1, PAPI_EINVAL = -1, PAPI_ENOSUPP = -18 };
enum { PAPI_LIB_VERSION = 21, PAPI_INHERIT = 28, PAPI_INHERIT_ALL = 1 };

#define PAPI_FUNCTIONS(F)                          \
    F(int, get_opt, (int, void *))                 \
    F(int, set_opt, (int, void *))                 \
    F(int, is_initialized, (void))                 \
    F(int, library_init, (int))                    \
    F(int, multiplex_init, (void))                 \
    F(const char *, strerror, (int))               \
    F(int, event_name_to_code, (const char *, int *)) \
    F(int, get_event_component, (int))             \
    F(int, create_eventset, (int *))               \
    F(int, assign_eventset_component, (int, int))  \
    F(int, set_multiplex, (int))                   \
    F(int, attach, (int, unsigned long))           \
    F(int, add_event, (int, int))                  \
    F(int, start, (int))                           \
    F(int, read, (int, long long *))               \
    F(int, stop, (int, long long *))               \
    F(int, cleanup_eventset, (int))                \
    F(int, destroy_eventset, (int *))

#define DECLARE(result, name, parameters) result(*name) parameters;
static struct {
    PAPI_FUNCTIONS(DECLARE)
} papi;

/* PAPI is never told about threads, so it must be entered by one at a time. */
static pthread_mutex_t papi_lock = PTHREAD_MUTEX_INITIALIZER;

static char library_name[XPHI_PAPI_NAME_BYTES];
static int is_parents;

const char *xphi_papi_library(void) { return library_name; }

void xphi_papi_forget(void) {
    pthread_mutex_init(&papi_lock, NULL);
    is_parents = 1;
}

int xphi_papi_load(const char *library) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    if (!handle) return 0;
#define FIND(result, name, parameters) \
    if (!(*(void **)&papi.name = dlsym(handle, "PAPI_" #name))) return PAPI_ENOSUPP;
    PAPI_FUNCTIONS(FIND)
    /* PAPI_library_init accepts only the library's own version, which it tells beforehand. */
    int version = papi.get_opt(PAPI_LIB_VERSION, NULL) & (int)0xffff0000;
    if (version >> 24 < 5) return PAPI_ENOSUPP;
    snprintf(library_name, sizeof library_name, "%s", library);
    if (papi.is_initialized() && !is_parents) return version;
    is_parents = 0;
    int status = papi.library_init(version);
    return status == version ? version : status < 0 ? status : PAPI_EINVAL;
}

const char *xphi_papi_error_text(int status) {
    const char *text = papi.strerror ? papi.strerror(status) : NULL;
    return text ? text : "unknown error";
}

int xphi_papi_find_event(const char *name, int *code, int *component) {
    pthread_mutex_lock(&papi_lock);
    int status = papi.event_name_to_code(name, code);
    if (status == 0 && (*component = papi.get_event_component(*code)) < 0) status = *component;
    pthread_mutex_unlock(&papi_lock);
    return status;
}

static int start_set(int set, const int *codes, int size, int multiplex, pid_t tid, int inherit) {
    /* PAPI reads this as its large option union. */
    int inherit_option[1024] = {set, PAPI_INHERIT_ALL};
    int status = papi.assign_eventset_component(set, papi.get_event_component(codes[0]));
    if (status == 0 && multiplex) status = papi.multiplex_init();
    if (status == 0 && multiplex) status = papi.set_multiplex(set);
    if (status == 0 && tid) status = papi.attach(set, (unsigned long)tid);
    if (status == 0 && inherit) status = papi.set_opt(PAPI_INHERIT, inherit_option);
    for (int i = 0; status == 0 && i < size; i++) status = papi.add_event(set, codes[i]);
    return status ? status : papi.start(set);
}

static void destroy_set(int set) {
    papi.cleanup_eventset(set);
    papi.destroy_eventset(&set);
}

int xphi_papi_open_set(const int *codes, int size, int multiplex, pid_t tid, int inherit) {
    int set = PAPI_NULL;
    pthread_mutex_lock(&papi_lock);
    int status = papi.create_eventset(&set);
    if (status == 0 && (status = start_set(set, codes, size, multiplex, tid, inherit)))
        destroy_set(set);
    pthread_mutex_unlock(&papi_lock);
    return status == 0 ? set : status < 0 ? status : PAPI_EINVAL;
}

int xphi_papi_read_set(int set, long long *counts) {
    pthread_mutex_lock(&papi_lock);
    int status = papi.read(set, counts);
    pthread_mutex_unlock(&papi_lock);
    return status;
}

void xphi_papi_close_set(int set) {
    long long counts[XPHI_MAX_EVENTS];
    pthread_mutex_lock(&papi_lock);
    papi.stop(set, counts);
    destroy_set(set);
    pthread_mutex_unlock(&papi_lock);
}
