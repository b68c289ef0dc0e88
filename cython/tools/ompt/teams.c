#include "teams.h"

#include "core/notes.h"
#include "core/ring.h"
#include "tables/mpi.h"

enum { MOST_MEMBERS = 1024 };
/* Short regions share their rows, since some programs run a million of them in a second. */
static const int64_t LONGEST_SPAN_NS = XPHI_MS;

typedef struct {
    _Alignas(64) int64_t useful_ns; /* a cache line each, as all threads write at once */
    int64_t locked_ns;
} member_time;

/* The thread that holds `is_claimed` owns all of it, but for each member's own times. */
static struct {
    atomic_int is_claimed, muted;
    _Atomic uint64_t open_region;
    uint64_t regions;
    int64_t fork_ns;
    unsigned members;
    xphi_journal *journal; /* `table` holds while it and its epoch stay */
    uint32_t epoch;
    xphi_table *table;
    unsigned unwritten_members;
    openmp_regions_row unwritten[MOST_MEMBERS];
    member_time times[MOST_MEMBERS];
} team;

static __thread struct {
    uint64_t region;
    member_time *time;
    int64_t working_since_ns; /* 0 while it waits */
    int64_t asked_ns;
} own;

static void write_rows(void) {
    if (team.journal == xphi_current)
        xphi_append_rows(team.table, team.unwritten, team.unwritten_members);
    team.unwritten_members = 0;
}

/* A program that reports its own regions is taken at its word, and is spared the tracing. */
static int is_tracing(void) {
    xphi_journal *journal = xphi_active();
    if (!journal) return 0;
    if (journal != team.journal || journal->header->epoch != team.epoch) {
        write_rows();
        team.journal = journal;
        team.epoch = journal->header->epoch;
        int reports_itself = xphi_table_named(journal, TABLE_PARALLEL_REGIONS) != NULL;
        team.table = reports_itself ? NULL : xphi_table_named(journal, TABLE_OPENMP_REGIONS);
    }
    return team.table && !xphi_is_paused(journal);
}

void team_give_up(const char *reason) {
    static _Atomic uint32_t told_serial;
    xphi_journal *journal = xphi_active();
    if (journal && atomic_exchange(&told_serial, journal->serial) != journal->serial)
        xphi_describe(journal, OPENMP_GROUP, "problem", reason);
}

void team_mute(int change) { team.muted += change; }

uint64_t team_open(void) {
    if (!xphi_current || team.muted || team_has_this_thread()) return 0;
    if (atomic_exchange(&team.is_claimed, 1)) {
        if (team.open_region) team_give_up("several threads opened parallel regions at once");
        return 0;
    }
    if (!is_tracing()) return team.is_claimed = 0;
    team.members = 0;
    team.fork_ns = xphi_monotonic_ns();
    return team.open_region = ++team.regions;
}

static void add_region(int64_t join_ns) {
    openmp_regions_row *rows = team.unwritten;
    if (team.members != team.unwritten_members ||
        join_ns - (rows->end_ns - rows->span_ns) > LONGEST_SPAN_NS) {
        write_rows();
        team.unwritten_members = team.members;
        for (unsigned member = 0; member < team.members; member++)
            rows[member] = (openmp_regions_row){
                .end_ns = team.fork_ns, .member = member, .members = team.members};
    }
    int64_t longest_ns = 0;
    for (unsigned member = 0; member < team.members; member++)
        if (team.times[member].useful_ns > longest_ns) longest_ns = team.times[member].useful_ns;
    for (unsigned member = 0; member < team.members; member++) {
        openmp_regions_row *row = &rows[member];
        row->span_ns += join_ns - row->end_ns;
        row->end_ns = join_ns;
        row->elapsed_ns += join_ns - team.fork_ns;
        row->longest_ns += longest_ns;
        row->useful_ns += team.times[member].useful_ns;
        row->locked_ns += team.times[member].locked_ns;
    }
    if (rows->span_ns > LONGEST_SPAN_NS) write_rows();
}

void team_close(void) {
    team_set_working(0);
    team.open_region = 0;
    if (team.members > MOST_MEMBERS) team_give_up("a team had more than 1,024 threads");
    else if (team.members > 1) add_region(xphi_monotonic_ns());
    team.is_claimed = 0;
}

void team_join(uint64_t region, unsigned member, unsigned members) {
    if (!member) team.members = members;
    if (member >= MOST_MEMBERS) return;
    own.region = region;
    own.time = &team.times[member];
    *own.time = (member_time){0};
    own.working_since_ns = xphi_monotonic_ns();
}

/* LLVM tells a worker that its last barrier has ended only when the next region begins. */
int team_has_this_thread(void) { return own.region && own.region == team.open_region; }

int team_set_working(int is_working) {
    int was_working = own.working_since_ns != 0;
    if (!team_has_this_thread() || is_working == was_working) return was_working;
    int64_t now_ns = xphi_monotonic_ns();
    if (was_working) own.time->useful_ns += now_ns - own.working_since_ns;
    own.working_since_ns = is_working ? now_ns : 0;
    return was_working;
}

/* A try that fails is never followed by `team_has_lock`, so the thread goes on as working. */
void team_asks_for_lock(void) { own.asked_ns = team_has_this_thread() ? xphi_monotonic_ns() : 0; }

void team_has_lock(void) {
    if (!team_has_this_thread() || !own.working_since_ns || !own.asked_ns) return;
    int64_t waited_ns = xphi_monotonic_ns() - own.asked_ns;
    own.time->locked_ns += waited_ns;
    own.time->useful_ns -= waited_ns;
    own.asked_ns = 0;
}

/* Writes the latest short regions. Python calls this too, as a recording ends. */
__attribute__((destructor)) void xphi_openmp_flush(void) {
    if (atomic_exchange(&team.is_claimed, 1)) return;
    write_rows();
    team.is_claimed = 0;
}
