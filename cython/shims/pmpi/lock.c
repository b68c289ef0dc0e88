#include "lock.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* linux/membarrier.h is not on every machine. */
enum { MEMBARRIER_EXPEDITED = 8, MEMBARRIER_REGISTER = 16, STORES_ARE_SEEN_AFTER_US = 10000 };

const void *home_thread;
_Atomic int locks_are_shared, home_is_inside;

static void leave_home_in_child(void) { home_is_inside = 0; }

__attribute__((constructor)) static void note_home_thread(void) {
    home_thread = thread_identity();
    pthread_atfork(NULL, NULL, leave_home_in_child);
}

static void share_locks(void) {
    int program_errno = errno;
    locks_are_shared = 1;
    if (syscall(SYS_membarrier, MEMBARRIER_REGISTER, 0, 0) ||
        syscall(SYS_membarrier, MEMBARRIER_EXPEDITED, 0, 0))
        while (usleep(STORES_ARE_SEEN_AFTER_US)) continue;
    while (home_is_inside) sched_yield();
    errno = program_errno;
}

void take_shared_lock(atomic_flag *flag) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, share_locks);
    while (atomic_flag_test_and_set_explicit(flag, memory_order_acquire)) sched_yield();
}
