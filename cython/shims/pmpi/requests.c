/* What each request and each matched message stands for, from its start to its end.
 *
 * Both MPIs hand out one shared handle for all requests that are complete from the start, so a
 * handle leads to a queue. It is a ring, of which the map holds the newest entry. */
#include "map.h"
#include "shim.h"

typedef struct entry {
    request request;
    struct entry *next;
} entry;

static atomic_flag tables_lock = ATOMIC_FLAG_INIT;
static map requests, claims;
static entry *spare_entries;
static uint32_t latest_number;

static uint32_t next_number(void) { return ++latest_number ? latest_number : ++latest_number; }

static void enqueue(map *table, word handle, const request *added) {
    entry *fresh = spare_entries ? spare_entries : calloc(1, sizeof *fresh);
    if (!fresh) return;
    spare_entries = fresh->next;
    entry *newest = (entry *)map_get(table, handle);
    if (!map_put(table, handle, (uint64_t)fresh)) {
        free(fresh);
        return;
    }
    fresh->request = *added;
    fresh->next = newest ? newest->next : fresh;
    if (newest) newest->next = fresh;
}

static request *oldest(const map *table, word handle) {
    entry *newest = (entry *)map_get(table, handle);
    return newest ? &newest->next->request : NULL;
}

static void drop_oldest(map *table, word handle) {
    entry *newest = (entry *)map_get(table, handle), *dropped = newest->next;
    newest->next = dropped->next;
    if (dropped == newest) map_take(table, handle);
    dropped->next = spare_entries;
    spare_entries = dropped;
}

static int take_oldest(map *table, word handle, request *taken) {
    atomic_flag *held = lock(&tables_lock);
    request *found = oldest(table, handle);
    if (found) {
        *taken = *found;
        drop_oldest(table, handle);
    }
    unlock(held);
    return found != NULL;
}

static int started_form(int action) {
    switch (action) {
        case SEND: return START_SEND;
        case RECEIVE: return START_RECEIVE;
        case COLLECTIVE: return START_COLLECTIVE;
        default: return action;
    }
}

static void record_parts(mpi_call *call, const operation *parts, int part_count) {
    for (int part = 0; part < part_count; part++) record(call, &parts[part]);
}

void record_in_mode(mpi_call *call, operation *parts, int part_count, int index) {
    if (!(call->detail & (STARTED | PERSISTENT))) {
        record_parts(call, parts, part_count);
        return;
    }
    int is_persistent = !!(call->detail & PERSISTENT);
    request made = {.part_count = part_count, .is_persistent = is_persistent,
                    .is_active = !is_persistent};
    atomic_flag *held = lock(&tables_lock);
    for (int part = 0; part < part_count; part++) {
        made.parts[part] = parts[part];
        made.parts[part].action = started_form(parts[part].action);
        /* The receive of a claimed message keeps the claim's number. */
        if (!parts[part].request) made.parts[part].request = next_number();
    }
    enqueue(&requests, handle_in(call, index, 0), &made);
    unlock(held);
    if (is_persistent)
        record_action(call, NOTHING);
    else
        record_parts(call, made.parts, part_count);
}

int end_request(word handle, request *ended) {
    atomic_flag *held = lock(&tables_lock);
    request *found = oldest(&requests, handle);
    if (found) {
        *ended = *found;
        found->is_active = found->is_cancel_requested = 0;
        if (!found->is_persistent) drop_oldest(&requests, handle);
    }
    unlock(held);
    return found != NULL;
}

void remember_claim(word message, operation *claim) {
    atomic_flag *held = lock(&tables_lock);
    claim->request = next_number();
    enqueue(&claims, message, &(request){.parts = {*claim}});
    unlock(held);
}

int take_claim(word message, operation *claim) {
    request taken;
    if (!take_oldest(&claims, message, &taken)) return 0;
    *claim = taken.parts[0];
    return 1;
}

static operation activate(word handle) {
    operation started = {.action = UNKNOWN, .peer = NO_PEER};
    atomic_flag *held = lock(&tables_lock);
    request *found = oldest(&requests, handle);
    if (found) {
        found->is_active = 1;
        found->parts[0].request = next_number();
        started = found->parts[0];
    }
    unlock(held);
    return started;
}

static void move_request(word from, word to) {
    request moved;
    if (!take_oldest(&requests, from, &moved)) return;
    atomic_flag *held = lock(&tables_lock);
    enqueue(&requests, to, &moved);
    unlock(held);
}

int on_start(mpi_call *call) {
    int index = call->detail == ALL, count = index ? int_argument(call, 0) : 1;
    word few[32], *before = count > 32 ? malloc(count * sizeof(word)) : few;
    if (!before || !call->arguments[index]) count = 0;
    for (int position = 0; position < count; position++)
        before[position] = handle_in(call, index, position);
    int status = run_call(call);
    for (int position = 0; status == SUCCESS && position < count; position++) {
        /* Open MPI swaps the handle of a buffered send that is restarted while still under way. */
        word handle = handle_in(call, index, position);
        if (handle != before[position]) move_request(before[position], handle);
        operation started = activate(handle);
        record(call, &started);
    }
    if (!call->rows_written) record_action(call, NOTHING);
    if (before != few) free(before);
    return status;
}

int on_cancel(mpi_call *call) {
    /* Beforehand, because another thread may be waiting for this request. */
    if (call->arguments[0]) {
        atomic_flag *held = lock(&tables_lock);
        request *found = oldest(&requests, handle_in(call, 0, 0));
        if (found) found->is_cancel_requested = 1;
        unlock(held);
    }
    return on_plain(call);
}

int on_request_free(mpi_call *call) {
    request freed = {0};
    if (call->arguments[0]) take_oldest(&requests, handle_in(call, 0, 0), &freed);
    int status = run_call(call);
    if (status != SUCCESS) return status;
    operation *first = &freed.parts[0];
    if (freed.is_active && freed.is_cancel_requested && first->action == START_RECEIVE) {
        first->action = CANCELLED;
        record(call, first);
    } else {
        record_action(call, NOTHING);
    }
    return status;
}
