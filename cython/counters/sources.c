#include "sources.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/descriptors.h"
#include "core/threads.h"
#include "papi_calls.h"
#include "sleeper.h"

struct xphi_source {
    xphi_source *next;
    const xphi_group *group;
    xphi_sleeper *sleeper;
    int papi_set;
    /* PAPI's descriptors cannot be tagged. A program that closes them closes this one too, which
     * was opened just after them, and then PAPI is called no more. */
    int papi_witness_fd;
    int fds[];
};

xphi_slot_set xphi_slots_of(const xphi_group *group) {
    xphi_slot_set slots = 0;
    for (int i = 0; i < group->size; i++) slots |= UINT64_C(1) << group->slots[i];
    return slots;
}

int xphi_sources_open(xphi_source **list, const xphi_group *group, pid_t tid, int inherit) {
    xphi_source *source = malloc(sizeof *source + (size_t)group->size * sizeof(int));
    if (!source) return -ENOMEM;
    int is_of_another_thread = tid && tid != xphi_own_tid();
    source->sleeper =
        is_of_another_thread && !group->uses_papi ? xphi_sleeper_open(tid, group->size) : NULL;
    int status;
    if (group->uses_papi)
        status = source->papi_set = xphi_papi_open_set(group->papi_codes, group->size,
                                                       group->papi_multiplexes, tid, inherit);
    else
        status = xphi_perf_open_group(group->perf_events, group->size, tid, inherit, source->fds);
    if (status < 0) {
        xphi_sleeper_close(source->sleeper, 0);
        free(source);
        return status;
    }
    source->group = group;
    if (group->uses_papi)
        source->papi_witness_fd = xphi_fd_tag(open("/dev/null", O_RDONLY | O_CLOEXEC));
    source->next = *list;
    *list = source;
    return 0;
}

void xphi_sources_join(xphi_source **list, xphi_source *tail) {
    while (*list) list = &(*list)->next;
    *list = tail;
}

static int read_source(const xphi_source *source, xphi_reading *readings) {
    const xphi_group *group = source->group;
    if (!group->uses_papi)
        return xphi_sleeper_read(source->sleeper, source->fds[0], group->size, readings);
    if (xphi_fd(source->papi_witness_fd) < 0) return -EBADF;
    long long counts[XPHI_MAX_EVENTS];
    int status = xphi_papi_read_set(source->papi_set, counts);
    for (int i = 0; status == 0 && i < group->size; i++)
        readings[i] = (xphi_reading){counts[i], 0, 0};
    return status;
}

xphi_slot_set xphi_sources_add(const xphi_source *list, int sign, int is_sample,
                               xphi_reading *totals) {
    xphi_slot_set failed = 0;
    for (const xphi_source *source = list; source; source = source->next) {
        const xphi_group *group = source->group;
        xphi_reading readings[XPHI_MAX_EVENTS];
        if ((is_sample && group->scope == XPHI_ONCE_UNSAMPLED) || read_source(source, readings)) {
            failed |= xphi_slots_of(group);
            continue;
        }
        int factor = group->scope == XPHI_ONCE_NEGATED ? -sign : sign;
        for (int i = 0; i < group->size; i++) {
            xphi_reading *total = &totals[group->slots[i]];
            total->count += factor * readings[i].count;
            total->running_ns += factor * readings[i].running_ns;
            if (!group->repeats_enabled_time) total->enabled_ns += factor * readings[i].enabled_ns;
        }
    }
    return failed;
}

void xphi_sources_close(xphi_source **list, int in_forked_child) {
    while (*list) {
        xphi_source *source = *list;
        *list = source->next;
        if (!source->group->uses_papi) {
            xphi_perf_close_group(source->fds, source->group->size);
        } else if (xphi_fd(source->papi_witness_fd) >= 0) {
            close(source->papi_witness_fd);
            if (!in_forked_child) xphi_papi_close_set(source->papi_set);
        }
        xphi_sleeper_close(source->sleeper, in_forked_child);
        free(source);
    }
}
