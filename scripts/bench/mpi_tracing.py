"""What tracing adds to an MPI call, beside the same program without pyxphi.

    python scripts/bench/mpi_tracing.py

Two one-rank processes take turns on one core, one plain and one recording with the defaults. They
send to themselves, so that the figure holds no waiting. The last column is the CPU time that the
recording's side threads took, mostly to compress the rows. MPI4PY_LIBMPI chooses another MPI.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from array import array

PAIRS = 15  # a process's memory layout alone moves a call by tens of nanoseconds
TURNS, REPEATS = 31, 2_000
PACKING_DELAY_S = 0.1
TARGET_NS = 150


def patterns():
    """{name: (MPI calls in one repeat, the repeat)}, and the requests to free afterwards."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    out, into = ([array("d", [0]), 1, MPI.DOUBLE] for _ in range(2))
    persistent = [world.Recv_init(into, 0, 1), world.Send_init(out, 0, 1)]

    def blocking():
        request = world.Irecv(into, 0)
        world.Send(out, 0)
        request.Wait()

    def non_blocking():
        MPI.Request.Waitall([world.Irecv(into, 0), world.Isend(out, 0)])

    def restarted():
        MPI.Prequest.Startall(persistent)
        MPI.Request.Waitall(persistent)

    return {
        "Allreduce": (1, lambda: world.Allreduce(out, into)),
        "Sendrecv": (1, lambda: world.Sendrecv(out, 0, 0, into, 0)),
        "Irecv, Send, Wait": (3, blocking),
        "Irecv, Isend, Waitall": (3, non_blocking),
        "Startall, Waitall (2 requests)": (2, restarted),
        "pickled sendrecv (4 calls)": (4, lambda: world.sendrecv(None, 0)),
        "fruitless Iprobe": (1, lambda: world.Iprobe(0, 9)),
    }, persistent


def serve():
    cases, persistent = patterns()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # this thread alone
    print(json.dumps({name: calls for name, (calls, _) in cases.items()}), flush=True)
    for name in map(str.strip, sys.stdin):
        if name not in cases:
            time.sleep(PACKING_DELAY_S)
            print(time.process_time_ns() - time.thread_time_ns(), flush=True)
            continue
        calls, repeat = cases[name]
        start_ns = time.perf_counter_ns()
        for _ in range(REPEATS):
            repeat()
        print((time.perf_counter_ns() - start_ns) / REPEATS / calls, flush=True)
    for request in persistent:
        request.Free()


def ask(worker, name):
    print(name, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def compare(plain, traced, name, calls):
    """The plain, the added and the side threads' nanoseconds for one call."""
    side_before_ns = ask(traced, "side threads")
    turns = [(ask(plain, name), ask(traced, name)) for _ in range(TURNS)]
    side_ns = (ask(traced, "side threads") - side_before_ns) / (TURNS * REPEATS * calls)
    added_ns = statistics.median(second - first for first, second in turns)
    return statistics.median(first for first, _ in turns), added_ns, side_ns


def measure_pair():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder:
        record = ["-m", "pyxphi", "record", "-o", f"{folder}/run"]
        with (
            subprocess.Popen([sys.executable, __file__, "serve"], **pipes) as plain,
            subprocess.Popen([sys.executable, *record, __file__, "serve"], **pipes) as traced,
        ):
            cases, _ = (json.loads(worker.stdout.readline()) for worker in (plain, traced))
            return {name: compare(plain, traced, name, calls) for name, calls in cases.items()}


def main():
    pairs = [measure_pair() for _ in range(PAIRS)]
    print(f"{'ns per MPI call':32}{'plain':>8}{'added':>8}{'range':>12}{'ratio':>8}{'side':>8}")
    for name in pairs[0]:
        columns = list(zip(*(pair[name] for pair in pairs), strict=True))
        plain_ns, added_ns, side_ns = map(statistics.median, columns)
        spread = f"{min(columns[1]):.0f} to {max(columns[1]):.0f}"
        ratio = 1 + added_ns / plain_ns
        print(f"{name:32}{plain_ns:8.0f}{added_ns:8.0f}{spread:>12}{ratio:8.2f}{side_ns:8.0f}")
    print(f"The target is at most {TARGET_NS} ns added.")


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
