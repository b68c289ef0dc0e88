/* Stands in for a PAPI of version VERSION with one event, of a component other than the CPU's.
 * Each read adds 7. */
#include <string.h>

static long long count;

int PAPI_get_opt(int option, void *unused) { return option == 21 ? VERSION | 0x100 : -1; }
int PAPI_library_init(int version) { return version == VERSION ? version : -1; }
const char *PAPI_strerror(int status) { return "Event does not exist"; }
int PAPI_event_name_to_code(const char *name, int *code) {
    return strcmp(name, "net:::rx") ? -7 : 0;
}
int PAPI_get_event_component(int code) { return 1; }
int PAPI_create_eventset(int *set) { return *set = 0; }
int PAPI_read(int set, long long *counts) { return *counts = count += 7, 0; }

#define SUCCEEDS(name) \
    int PAPI_##name(void) { return 0; }
SUCCEEDS(set_opt)
SUCCEEDS(is_initialized)
SUCCEEDS(multiplex_init)
SUCCEEDS(assign_eventset_component)
SUCCEEDS(set_multiplex)
SUCCEEDS(attach)
SUCCEEDS(add_event)
SUCCEEDS(start)
SUCCEEDS(stop)
SUCCEEDS(cleanup_eventset)
SUCCEEDS(destroy_eventset)
