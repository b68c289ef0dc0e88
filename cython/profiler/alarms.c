#include "alarms.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/descriptors.h"
#include "core/open_calls.h"
#include "tables/samples.h"
#include "unwind.h"

enum { ALARM_SIGNAL = SIGURG, MOST_THREADS = 4096, EVERY_TICK_NS = 100000 };
/* The kernel's three CPU clocks of a thread. The first two advance by whole ticks. */
enum { USER_AND_KERNEL_TICKS = 0, USER_TICKS = 1, EXACT_CPU_TIME = 2 };

typedef struct {
    _Atomic pid_t tid; /* 0: a free place */
    int fd, has_timer, is_listed;
    timer_t timer;
    int64_t last_reading;
} thread_alarm;

typedef struct {
    atomic_int is_filled;
    xphi_hit hit;
} queue_slot;

static struct {
    xphi_sampling settings, *shared;
    const xphi_journal *journal;
    const xphi_python_reader *python;
    const xphi_open_calls *open_calls;
    atomic_int is_running, handlers_running, thread_count;
    thread_alarm threads[MOST_THREADS];
    queue_slot *queue;
    _Atomic uint64_t head, tail;
} alarms;

static clockid_t thread_clock(pid_t tid, int which) {
    return (clockid_t)(~(unsigned)tid << 3 | 4 | (unsigned)which);
}

static int64_t read_clock(pid_t tid, int which) {
    int64_t now_ns = xphi_clock_ns(thread_clock(tid, which));
    return now_ns < 0 ? 0 : now_ns;
}

int64_t xphi_side_threads_cpu_ns(void) {
    pid_t *tids;
    int64_t cpu_ns = 0;
    for (int i = xphi_list_threads(0, &tids) - 1; i >= 0; i--)
        if (xphi_is_side_thread(tids[i])) cpu_ns += read_clock(tids[i], EXACT_CPU_TIME);
    free(tids);
    return cpu_ns;
}

/* The running total whose steps weigh the samples. */
static int64_t reading_of(const thread_alarm *alarm, pid_t tid) {
    int64_t count;
    if (alarms.settings.kind == XPHI_ON_TICKS) return read_clock(tid, EXACT_CPU_TIME);
    if (alarms.settings.kind == XPHI_ON_CLOCK)
        return read_clock(tid, USER_AND_KERNEL_TICKS) - read_clock(tid, USER_TICKS);
    int is_read = read(xphi_fd(alarm->fd), &count, sizeof count) == sizeof count;
    return is_read ? count : alarm->last_reading;
}

static thread_alarm *alarm_of(pid_t tid) {
    for (int i = 0, count = alarms.thread_count; i < count; i++)
        if (alarms.threads[i].tid == tid) return &alarms.threads[i];
    return NULL;
}

static void enqueue(pid_t tid, int64_t weight, uint32_t flags, const ucontext_t *context) {
    uint64_t head = alarms.head;
    do {
        if ((int64_t)(head - alarms.tail) >= XPHI_QUEUE_SLOTS) {
            alarms.shared->dropped_hits++;
            return;
        }
    } while (!atomic_compare_exchange_weak(&alarms.head, &head, head + 1));
    queue_slot *slot = &alarms.queue[head % XPHI_QUEUE_SLOTS];
    xphi_hit *hit = &slot->hit;
    hit->time_ns = xphi_monotonic_ns();
    hit->weight = weight;
    hit->address = xphi_interrupted_address(context);
    hit->tid = (uint32_t)tid;
    hit->flags = flags | xphi_function_of_thread(alarms.open_calls, tid) << HIT_MPI_SHIFT;
    hit->depth = alarms.python ? alarms.python->capture_stack(hit->frames, XPHI_DEEPEST_STACK) : 0;
    uintptr_t interpreter = hit->depth ? (uintptr_t)alarms.python->in_interpreter : 0;
    hit->caller_count = xphi_unwind(context, interpreter, hit->callers, XPHI_MOST_CALLERS);
    slot->is_filled = 1;
}

static void take_sample(const siginfo_t *signal, const ucontext_t *context) {
    pid_t tid = (pid_t)syscall(SYS_gettid);
    thread_alarm *alarm = alarm_of(tid);
    int is_timer = signal->si_code == SI_TIMER;
    if (!alarm || !(is_timer || (signal->si_code == POLL_IN && signal->si_fd == alarm->fd))) return;
    int on_clock = alarms.settings.kind == XPHI_ON_CLOCK;
    int64_t weight = 1000000000 / alarms.settings.hz;
    if (is_timer || !on_clock) {
        weight = reading_of(alarm, tid) - alarm->last_reading;
        if (weight > 0) alarm->last_reading += weight;
    }
    /* A timer that runs out in a system call rings on the return, at the calling line. */
    if (weight > 0 && alarms.journal && !xphi_is_paused(alarms.journal))
        enqueue(tid, weight, on_clock && is_timer ? HIT_IN_KERNEL : 0, context);
}

static void handle_alarm(int number, siginfo_t *signal, void *context) {
    (void)number;
    int programs_errno = errno;
    alarms.handlers_running++;
    if (alarms.is_running) take_sample(signal, context);
    alarms.handlers_running--;
    errno = programs_errno;
}

static int start_timer(thread_alarm *alarm, pid_t tid) {
    struct sigevent ring = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = ALARM_SIGNAL};
#ifdef sigev_notify_thread_id
    ring.sigev_notify_thread_id = tid;
#else
    ring._sigev_un._tid = tid;
#endif
    if (timer_create(thread_clock(tid, EXACT_CPU_TIME), &ring, &alarm->timer)) return -errno;
    alarm->has_timer = 1;
    long period_ns =
        alarms.settings.kind == XPHI_ON_CLOCK ? EVERY_TICK_NS : 1000000000 / alarms.settings.hz;
    struct timespec period = {period_ns / 1000000000, period_ns % 1000000000};
    return timer_settime(alarm->timer, 0, &(struct itimerspec){period, period}, NULL) ? -errno : 0;
}

static void silence(thread_alarm *alarm) {
    xphi_fd_close(alarm->fd);
    if (alarm->has_timer) timer_delete(alarm->timer);
    alarm->fd = -1;
    alarm->has_timer = 0;
}

/* A side thread gets a place too, but no alarm, so that its name is read only once. */
static int add_thread(pid_t tid, int is_sampled) {
    thread_alarm *alarm = alarm_of(0);
    if (!alarm && alarms.thread_count == MOST_THREADS) return -EMFILE;
    if (!alarm) alarm = &alarms.threads[alarms.thread_count++];
    const xphi_sampling *settings = &alarms.settings;
    int status = 0;
    alarm->fd = -1;
    alarm->is_listed = 1;
    alarm->last_reading = settings->kind == XPHI_ON_EVENT ? 0 : reading_of(alarm, tid);
    if (is_sampled && settings->kind != XPHI_ON_TICKS)
        status = alarm->fd =
            xphi_perf_open_alarm(&settings->event, tid, settings->hz, ALARM_SIGNAL);
    if (is_sampled && status >= 0 && settings->kind != XPHI_ON_EVENT)
        status = start_timer(alarm, tid);
    if (status < 0) silence(alarm);
    alarm->tid = tid;
    return status < 0 ? status : 0;
}

static int holds_the_signal(void) {
    struct sigaction action;
    return sigaction(ALARM_SIGNAL, NULL, &action) == 0 && action.sa_sigaction == handle_alarm;
}

static void silence_all(void) {
    alarms.is_running = 0;
    /* A handler may be reading a descriptor, whose number the program could be given next. */
    while (alarms.handlers_running) sched_yield();
    for (int i = 0; i < alarms.thread_count; i++) silence(&alarms.threads[i]);
}

int xphi_alarms_start(xphi_sampling *sampling, xphi_journal *journal,
                      const xphi_python_reader *python) {
    struct sigaction action;
    sigaction(ALARM_SIGNAL, NULL, &action);
    if (action.sa_handler != SIG_DFL) return -EBUSY;
    if (!alarms.queue && !(alarms.queue = calloc(XPHI_QUEUE_SLOTS, sizeof(queue_slot))))
        return -ENOMEM;
    alarms.settings = (xphi_sampling){sampling->kind, sampling->event, sampling->hz};
    alarms.shared = sampling;
    alarms.journal = journal;
    alarms.python = python;
    alarms.open_calls = journal ? xphi_open_calls_of(journal) : NULL;
    alarms.thread_count = 0;
    memset(&action, 0, sizeof action);
    action.sa_sigaction = handle_alarm;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(ALARM_SIGNAL, &action, NULL);
    alarms.is_running = 1;
    int status = add_thread(getpid(), 1);
    if (status) xphi_alarms_stop();
    return status;
}

void xphi_alarms_stop(void) {
    silence_all();
    if (holds_the_signal()) signal(ALARM_SIGNAL, SIG_DFL);
}

void xphi_alarms_forget(void) {
    if (!alarms.queue) return;
    /* Timers and other threads do not survive a fork. */
    for (int i = 0; i < alarms.thread_count; i++) alarms.threads[i].has_timer = 0;
    alarms.handlers_running = 0;
    xphi_alarms_stop();
    alarms.queue = NULL;
    alarms.head = alarms.tail = 0;
}

int xphi_alarms_follow_threads(void) {
    if (!alarms.is_running) return 0;
    if (!holds_the_signal()) {
        alarms.shared->lost_the_signal = 1;
        silence_all();
        return 0;
    }
    pid_t *tids;
    int count = xphi_list_threads(0, &tids), has_new = 0;
    for (int i = 0; i < count; i++) {
        thread_alarm *known = alarm_of(tids[i]);
        if (known && (known->fd < 0 || xphi_fd(known->fd) >= 0)) {
            known->is_listed = 1;
            continue;
        }
        if (known) { /* the program has closed its alarm */
            known->tid = 0;
            silence(known);
        }
        has_new = 1;
        if (add_thread(tids[i], !xphi_is_side_thread(tids[i])) && xphi_thread_exists(tids[i]))
            alarms.shared->missed_threads++;
    }
    for (int i = 0; i < alarms.thread_count; i++) {
        thread_alarm *alarm = &alarms.threads[i];
        if (alarm->tid && !alarm->is_listed && !xphi_thread_exists(alarm->tid)) {
            alarm->tid = 0;
            silence(alarm);
        }
        alarm->is_listed = 0;
    }
    free(tids);
    return has_new;
}

int xphi_alarms_queued(void) { return (int)(alarms.head - alarms.tail); }

void xphi_alarms_drain(void (*take)(void *taker, const xphi_hit *hit), void *taker) {
    for (queue_slot *slot; (slot = &alarms.queue[alarms.tail % XPHI_QUEUE_SLOTS])->is_filled;) {
        take(taker, &slot->hit);
        slot->is_filled = 0;
        alarms.tail++;
    }
}
