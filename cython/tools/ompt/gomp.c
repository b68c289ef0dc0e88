/* Follows parallel regions on gcc's libgomp, which has no OMPT, by standing in for its functions.
 *
 * All their arguments are integers or pointers, so one signature passes any of them on. Arguments
 * beyond a function's own are leftovers, which it never looks at. */
#include <stdatomic.h>
#include <stddef.h>

#include "gomp_routes.h"
#include "teams.h"

typedef uintptr_t word;
typedef void (*outlined)(void *data);
typedef word (*gomp_function)(word, word, word, word, word, word, word, word, word, word, word);

enum { FORKS = 1, WAITS = 2, LOCKS = 4, MAKES_TASKS = 8, TASK_FUNCTIONS = 256 };

typedef struct {
    void *reductions; /* libgomp looks for them in the first word of a region's data */
    outlined function;
    void *data;
    const gomp_runtime *runtime;
    uint64_t traced_region;
} region;

static __thread const gomp_runtime *runtime_of_region; /* that this thread is in */

static word pass_on(const gomp_runtime *runtime, int function, const word *a) {
    return ((gomp_function)runtime->functions[function])(a[0], a[1], a[2], a[3], a[4], a[5], a[6],
                                                         a[7], a[8], a[9], a[10]);
}

static void run_member(void *argument) {
    const region *self = argument;
    const gomp_runtime *outer = runtime_of_region, *runtime = runtime_of_region = self->runtime;
    if (self->traced_region)
        team_join(self->traced_region, runtime->thread_number(), runtime->thread_count());
    self->function(self->data);
    if (self->traced_region) team_set_working(0);
    runtime_of_region = outer;
}

static word run_region(const gomp_runtime *runtime, int function, word *arguments) {
    region self = {NULL, (outlined)arguments[0], (void *)arguments[1], runtime};
    if (function == F_parallel_reductions) self.reductions = *(void **)self.data;
    if (!runtime->has_ompt && !runtime_of_region) self.traced_region = team_open();
    arguments[0] = (word)run_member;
    arguments[1] = (word)&self;
    word result = pass_on(runtime, function, arguments);
    if (self.traced_region) team_close();
    return result;
}

/* A thread runs tasks while it waits. libgomp copies and fills in a task's data, so that cannot
 * carry the function. Each task function gets a stand-in of its own instead. */
static struct {
    _Atomic outlined function;
    _Atomic(const gomp_runtime *) runtime;
} tasks[TASK_FUNCTIONS];

__attribute__((noinline)) static void run_task(int number, void *data) {
    const gomp_runtime *outer = runtime_of_region;
    runtime_of_region = tasks[number].runtime;
    int was_working = team_set_working(1);
    tasks[number].function(data);
    team_set_working(was_working);
    runtime_of_region = outer;
}

#define FOUR(each, n) each(n##0) each(n##1) each(n##2) each(n##3)
#define SIXTEEN(each, n) FOUR(each, n##0) FOUR(each, n##1) FOUR(each, n##2) FOUR(each, n##3)
#define SIXTY_FOUR(each, n) \
    SIXTEEN(each, n##0) SIXTEEN(each, n##1) SIXTEEN(each, n##2) SIXTEEN(each, n##3)
#define EACH_TASK(each) \
    SIXTY_FOUR(each, 0) SIXTY_FOUR(each, 1) SIXTY_FOUR(each, 2) SIXTY_FOUR(each, 3)
#define NUMBER_OF_TASK(n) TASK_##n,
#define DEFINE_TASK(n) static void task_##n(void *data) { run_task(TASK_##n, data); }
#define LIST_TASK(n) task_##n,
enum { EACH_TASK(NUMBER_OF_TASK) };
EACH_TASK(DEFINE_TASK)

static outlined stand_in_for(outlined function, const gomp_runtime *runtime) {
    static const outlined stand_ins[TASK_FUNCTIONS] = {EACH_TASK(LIST_TASK)};
    for (word probe = 0; probe < TASK_FUNCTIONS; probe++) {
        word number = ((word)function / 16 + probe) % TASK_FUNCTIONS;
        outlined found = tasks[number].function;
        if (!found) atomic_compare_exchange_strong(&tasks[number].function, &found, function);
        if (found && found != function) continue;
        if (!tasks[number].runtime) tasks[number].runtime = runtime;
        return stand_ins[number];
    }
    team_give_up("the program has more than 256 task constructs");
    return function;
}

/* A tail call hides who made it. Its thread is then in a region, or else any runtime will do. */
static const gomp_runtime *runtime_for(const void *caller) {
    const gomp_runtime *runtime = runtime_of_caller(caller);
    return runtime ? runtime : runtime_of_region ? runtime_of_region : any_runtime();
}

static word dispatch(int function, int kind, word *arguments, const void *caller) {
    int has_code = kind & (FORKS | MAKES_TASKS);
    const gomp_runtime *runtime = runtime_for(has_code ? (void *)arguments[0] : caller);
    if (!runtime) return 0;
    if (kind == FORKS) return run_region(runtime, function, arguments);
    if (runtime->has_ompt) return pass_on(runtime, function, arguments);
    if (has_code) arguments[0] = (word)stand_in_for((outlined)arguments[0], runtime);
    int was_working = kind & WAITS && team_set_working(0);
    if (kind == LOCKS) team_asks_for_lock();
    word result = pass_on(runtime, function, arguments);
    if (kind == LOCKS) team_has_lock();
    if (was_working) team_set_working(1);
    return result;
}

#define EXPORT(name, kind)                                                                       \
    word GOMP_##name(word a, word b, word c, word d, word e, word f, word g, word h, word i,     \
                     word j, word k) {                                                           \
        return dispatch(F_##name, kind, (word[]){a, b, c, d, e, f, g, h, i, j, k},               \
                        __builtin_return_address(0));                                            \
    }
GOMP_FUNCTIONS(EXPORT)
