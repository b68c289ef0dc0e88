#include "tally.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/threads.h"

static const xphi_slot_set ALL_SLOTS = ~(xphi_slot_set)0;

static xphi_thread *add_thread(xphi_tally *tally, xphi_thread_set *set, pid_t tid) {
    xphi_thread *thread = calloc(1, sizeof *thread);
    if (!thread) return NULL;
    *thread = (xphi_thread){.next = set->threads, .tally = tally, .tid = tid};
    return set->threads = thread;
}

static int has_thread(const xphi_thread_set *set, pid_t tid) {
    for (const xphi_thread *thread = set->threads; thread; thread = thread->next)
        if (thread->tid == tid) return 1;
    return 0;
}

/* A group that fails here leaves the thread counted as a helper, which regions flag as shared. */
static void set_apart(xphi_thread *thread) {
    const xphi_tally *tally = thread->tally;
    if (thread->is_set_apart) return;
    thread->is_set_apart = 1;
    const xphi_group *end = tally->groups + tally->group_count;
    for (const xphi_group *group = tally->groups; group < end; group++)
        if (group->scope == XPHI_EACH_THREAD && !(xphi_slots_of(group) & tally->unusable))
            xphi_sources_open(&thread->own, group, thread->tid, 0);
}

static void retire(xphi_thread_set *set, xphi_thread *thread) {
    xphi_thread **link = &set->threads;
    while (*link != thread) link = &(*link)->next;
    *link = thread->next;
    /* Without its last reading every later total would jump. */
    thread->tally->unusable |= xphi_sources_add(thread->own, 1, 0, set->ended);
    xphi_sources_close(&thread->own, 0);
    free(thread);
}

static void region_thread_ends(void *argument) {
    xphi_thread *thread = argument;
    xphi_tally *tally = thread->tally;
    if (!__atomic_load_n(&tally->is_open, __ATOMIC_ACQUIRE)) return;
    pthread_rwlock_wrlock(&tally->lock);
    if (tally->is_open) retire(&tally->region_threads, thread);
    pthread_rwlock_unlock(&tally->lock);
}

int xphi_tally_init(xphi_tally *tally, const xphi_group *groups, int group_count, int slot_count) {
    tally->groups = groups;
    tally->group_count = group_count;
    tally->slot_count = slot_count;
    tally->unusable = ALL_SLOTS;
    for (int i = 0; i < group_count; i++) tally->unusable &= ~xphi_slots_of(&groups[i]);
    pthread_rwlock_init(&tally->lock, NULL);
    return -pthread_key_create(&tally->thread_key, region_thread_ends);
}

static int open_group(xphi_tally *tally, const xphi_group *group, const pid_t *tids, int count) {
    xphi_source **list = &tally->program;
    if (group->scope != XPHI_EACH_THREAD) return xphi_sources_open(list, group, 0, 0);
    for (int i = 0; i < count; i++) {
        if (has_thread(&tally->side_threads, tids[i])) continue;
        int status = xphi_sources_open(list, group, tids[i], 1);
        if (status && status != -ESRCH && xphi_thread_exists(tids[i])) return status;
    }
    return 0;
}

int xphi_tally_open(xphi_tally *tally, int *statuses) {
    /* Listed before any counter opens, so that no thread is both listed and inherited. */
    pid_t *tids;
    int count = xphi_list_threads(0, &tids);
    pthread_rwlock_wrlock(&tally->lock);
    for (int i = 0; i < count; i++)
        if (xphi_is_side_thread(tids[i])) add_thread(tally, &tally->side_threads, tids[i]);
    for (int i = 0; count >= 0 && i < tally->group_count; i++) {
        xphi_source *earlier = tally->program;
        tally->program = NULL;
        if ((statuses[i] = open_group(tally, &tally->groups[i], tids, count))) {
            tally->unusable |= xphi_slots_of(&tally->groups[i]);
            xphi_sources_close(&tally->program, 0);
        }
        xphi_sources_join(&tally->program, earlier);
    }
    __atomic_store_n(&tally->is_open, count >= 0, __ATOMIC_RELEASE);
    pthread_rwlock_unlock(&tally->lock);
    free(tids);
    /* The starting thread is no helper, even if it never opens a region. */
    if (!xphi_is_side_thread(xphi_own_tid())) xphi_tally_this_thread(tally);
    return count < 0 ? count : 0;
}

static void close_threads(xphi_thread_set *set, int in_forked_child) {
    for (xphi_thread *thread = set->threads; thread; thread = thread->next)
        xphi_sources_close(&thread->own, in_forked_child);
}

void xphi_tally_close(xphi_tally *tally, int in_forked_child) {
    if (in_forked_child) {
        /* The lock's holder did not survive the fork, and may have left the lists half changed. */
        int was_free = pthread_rwlock_tryrdlock(&tally->lock) == 0;
        pthread_rwlock_init(&tally->lock, NULL);
        tally->is_open = 0;
        if (!was_free) return;
    }
    pthread_rwlock_wrlock(&tally->lock);
    __atomic_store_n(&tally->is_open, 0, __ATOMIC_RELEASE);
    xphi_sources_close(&tally->program, in_forked_child);
    close_threads(&tally->region_threads, in_forked_child);
    close_threads(&tally->side_threads, in_forked_child);
    pthread_key_delete(tally->thread_key);
    pthread_rwlock_unlock(&tally->lock);
}

xphi_thread *xphi_tally_this_thread(xphi_tally *tally) {
    if (!__atomic_load_n(&tally->is_open, __ATOMIC_ACQUIRE)) return NULL;
    xphi_thread *thread = pthread_getspecific(tally->thread_key);
    if (thread) return thread;
    pthread_rwlock_wrlock(&tally->lock);
    if (tally->is_open && (thread = add_thread(tally, &tally->region_threads, xphi_own_tid()))) {
        pthread_setspecific(tally->thread_key, thread);
        for (xphi_thread *each = thread; thread->next && each; each = each->next) set_apart(each);
    }
    pthread_rwlock_unlock(&tally->lock);
    return thread;
}

static xphi_slot_set subtract(const xphi_tally *tally, const xphi_thread_set *set,
                              const xphi_thread *except, xphi_reading *totals) {
    xphi_slot_set failed = 0;
    for (const xphi_thread *thread = set->threads; thread; thread = thread->next)
        if (thread != except) failed |= xphi_sources_add(thread->own, -1, 0, totals);
    for (int slot = 0; slot < tally->slot_count; slot++) {
        totals[slot].count -= set->ended[slot].count;
        totals[slot].enabled_ns -= set->ended[slot].enabled_ns;
        totals[slot].running_ns -= set->ended[slot].running_ns;
    }
    return failed;
}

static xphi_slot_set read_program(const xphi_tally *tally, int is_sample, xphi_reading *totals) {
    memset(totals, 0, (size_t)tally->slot_count * sizeof *totals);
    if (!tally->is_open) return ALL_SLOTS;
    return tally->unusable | xphi_sources_add(tally->program, 1, is_sample, totals) |
           subtract(tally, &tally->side_threads, NULL, totals);
}

xphi_slot_set xphi_tally_read_process(xphi_tally *tally, xphi_reading *totals) {
    pthread_rwlock_rdlock(&tally->lock);
    xphi_slot_set failed = read_program(tally, 1, totals);
    pthread_rwlock_unlock(&tally->lock);
    return failed;
}

xphi_slot_set xphi_tally_read_thread(xphi_thread *thread, xphi_reading *totals, xphi_reading *own) {
    xphi_tally *tally = thread->tally;
    memset(own, 0, (size_t)tally->slot_count * sizeof *own);
    pthread_rwlock_rdlock(&tally->lock);
    xphi_slot_set failed = read_program(tally, 0, totals);
    failed |= subtract(tally, &tally->region_threads, thread, totals);
    failed |= xphi_sources_add(thread->own, 1, 0, own);
    pthread_rwlock_unlock(&tally->lock);
    return failed;
}

/* Only the periodic thread calls this, so it may read the list of side threads without the lock. */
void xphi_tally_set_side_threads_apart(xphi_tally *tally, const pid_t *tids, int count) {
    xphi_thread_set *set = &tally->side_threads;
    for (xphi_thread *thread = set->threads, *next; thread; thread = next) {
        next = thread->next;
        if (xphi_thread_exists(thread->tid)) continue;
        pthread_rwlock_wrlock(&tally->lock);
        retire(set, thread);
        pthread_rwlock_unlock(&tally->lock);
    }
    for (int i = 0; i < count; i++) {
        if (has_thread(set, tids[i]) || !xphi_is_side_thread(tids[i])) continue;
        pthread_rwlock_wrlock(&tally->lock);
        xphi_thread *thread = add_thread(tally, set, tids[i]);
        if (thread) set_apart(thread);
        pthread_rwlock_unlock(&tally->lock);
    }
}
