#include "clock_exchange.h"

#include <unistd.h>

#include "core/descriptors.h"
#include "core/journal.h"

enum { FEWEST_PINGS = 100, MOST_PINGS = 2000, PING_TAG = 0 };
static const int64_t GOOD_ERROR_NS = 5000;
/* For one pair. The bound that was reached is what the log states. */
static const int64_t PATIENCE_NS = 100 * XPHI_MS;

/* Equal for processes that read the same CLOCK_MONOTONIC. */
static uint64_t clock_domain(void) {
    char parts[3][256] = {""};
    gethostname(parts[0], sizeof *parts);
    xphi_read_file("/proc/sys/kernel/random/boot_id", parts[1], sizeof *parts);
    xphi_read_file("/proc/self/timens_offsets", parts[2], sizeof *parts);
    return xphi_hash(*parts, sizeof parts);
}

clock_exchange open_clock_exchange(const own_comm *world) {
    uint64_t domain = clock_domain(), firsts_domain = domain;
    clock_exchange exchange = {split(world, (int)(domain >> 33))};
    /* Two domains may have one colour. */
    broadcast(&exchange.neighbours, &firsts_domain, sizeof firsts_domain);
    exchange.measures = exchange.neighbours.rank == 0 || firsts_domain != domain;
    exchange.measurers = split(world, !exchange.measures);
    return exchange;
}

void close_clock_exchange(clock_exchange *exchange) {
    free_comm(&exchange->neighbours);
    free_comm(&exchange->measurers);
}

static void send_now(const own_comm *comm, const void *bytes, int size, int peer) {
    wait_awake(comm, start_send(comm, bytes, size, peer, PING_TAG));
}

/* The parent read its clock between our two readings, so each ping bounds the offset. */
static clock_offsets_row ask(const own_comm *comm, int parent) {
    clock_offsets_row parents;
    wait_asleep(comm, start_receive(comm, &parents, sizeof parents, parent, PING_TAG));
    int64_t lowest_ns = INT64_MIN, highest_ns = INT64_MAX, began_ns = xphi_monotonic_ns();
    int64_t stamp_ns, received_ns;
    for (int ping = 1;; ping++) {
        word reply = start_receive(comm, &stamp_ns, sizeof stamp_ns, parent, PING_TAG);
        int64_t sent_ns = xphi_monotonic_ns();
        send_now(comm, &(char){1}, 1, parent);
        wait_awake(comm, reply);
        received_ns = xphi_monotonic_ns();
        if (stamp_ns - received_ns > lowest_ns) lowest_ns = stamp_ns - received_ns;
        if (stamp_ns - sent_ns < highest_ns) highest_ns = stamp_ns - sent_ns;
        int is_good = ping >= FEWEST_PINGS && highest_ns - lowest_ns <= 2 * GOOD_ERROR_NS;
        int is_late = ping >= FEWEST_PINGS / 5 && received_ns - began_ns > PATIENCE_NS;
        if (is_good || is_late || ping == MOST_PINGS) break;
    }
    send_now(comm, &(char){0}, 1, parent);
    int64_t width_ns = highest_ns - lowest_ns;
    return (clock_offsets_row){
        .time_ns = (began_ns + received_ns) / 2,
        .offset_ns = parents.offset_ns + lowest_ns + width_ns / 2,
        .error_ns = parents.error_ns + (width_ns < 0 ? -width_ns : width_ns) / 2 + 1,
    };
}

static void answer(const own_comm *comm, int child, const clock_offsets_row *own) {
    send_now(comm, own, sizeof *own, child);
    for (char goes_on;;) {
        wait_awake(comm, start_receive(comm, &goes_on, 1, child, PING_TAG));
        if (!goes_on) return;
        send_now(comm, &(int64_t){xphi_monotonic_ns()}, sizeof(int64_t), child);
    }
}

clock_offsets_row measure_clock(const clock_exchange *exchange, const own_comm *world) {
    const own_comm *comm = &exchange->measurers;
    clock_offsets_row own = {.time_ns = xphi_monotonic_ns()};
    if (exchange->measures) {
        if (comm->rank) own = ask(comm, parent_of(comm->rank));
        FOR_EACH_CHILD(child, comm) answer(comm, child, &own);
    }
    all_agree(world, 1, 1);
    clock_offsets_row firsts = own;
    broadcast(&exchange->neighbours, &firsts, sizeof firsts);
    return exchange->measures ? own : firsts;
}
