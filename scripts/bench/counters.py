"""What counting and sampling cost, and how the roofline's ceilings compare with NumPy's best.

python scripts/bench/counters.py
"""

import ctypes
import ctypes.util
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import pyxphi
from pyxphi.counters.ceilings import measure_ceilings

CALLS, ROUNDS = 5000, 5
IDLE_THREADS = 63
EVENTS = ("perf::TASK-CLOCK", "perf::PAGE-FAULTS")
LOOP = """
import time
def work():
    start = time.perf_counter()
    total = 0
    for i in range(3_000_000):
        total += i * i
    return time.perf_counter() - start
print(min(work() for _ in range(3)))
"""


def best_s(function):
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def counted_regions():
    for _ in range(CALLS):
        with pyxphi.region("empty"):
            pass


def papi_by_hand_s():
    """Two PAPI_read calls around nothing, through ctypes, storing nothing."""
    name = ctypes.util.find_library("papi")
    if name is None:
        return None
    papi, events, counts = ctypes.CDLL(name), ctypes.c_int(-1), (ctypes.c_longlong * 2)()
    papi.PAPI_library_init(papi.PAPI_get_opt(21, None) & 0x7FFF0000)
    papi.PAPI_create_eventset(ctypes.byref(events))
    failures = [papi.PAPI_add_named_event(events, event.encode()) for event in EVENTS]
    if any(failures) or papi.PAPI_start(events):
        return None

    def reads():
        for _ in range(CALLS):
            papi.PAPI_read(events, counts)
            papi.PAPI_read(events, counts)

    seconds = best_s(reads)
    papi.PAPI_stop(events, counts)
    return seconds


def counted_regions_s(folder, idle_threads):
    is_over = threading.Event()
    for _ in range(idle_threads):
        threading.Thread(target=is_over.wait).start()
    try:
        with pyxphi.record(folder / f"regions-{idle_threads}", counters=EVENTS, power="off"):
            return best_s(counted_regions)
    finally:
        is_over.set()


def compare_regions(folder):
    own_s = counted_regions_s(folder, 0)
    print(f"region with two counters: {own_s / CALLS * 1e6:.2f} us")
    if peer_s := papi_by_hand_s():
        print(
            f"  two PAPI reads by hand: {peer_s / CALLS * 1e6:.2f} us, ratio {own_s / peer_s:.2f}"
        )
    crowded_s = counted_regions_s(folder, IDLE_THREADS)
    print(f"  beside {IDLE_THREADS} idle threads: {crowded_s / CALLS * 1e6:.2f} us")


def compare_slowdowns(folder):
    script = folder / "loop.py"
    script.write_text(LOOP)
    record = [sys.executable, "-m", "pyxphi", "record", "--power", "off"]
    commands = {
        "plain": [sys.executable],
        "pyxphi, counters read every 10 ms": [*record, "--counters", ",".join(EVENTS)],
        "pyxphi --sample": [*record, "--sample"],
    }
    if shutil.which("perf"):
        perf = ["perf", "record", "-q", "-N", "-o", "perf.data", "-F", "997", "-e", "cpu-clock"]
        commands["perf record -F 997 (no Python lines)"] = [*perf, "--", sys.executable]
    times = {name: [] for name in commands}
    for _ in range(3):
        for name, command in commands.items():
            times[name].append(float(subprocess.check_output([*command, script], cwd=folder)))
    for name in list(commands)[1:]:
        print(f"Python loop under {name}: {min(times[name]) / min(times['plain']):.3f} of plain")


def compare_ceilings():
    cpus = sorted(os.sched_getaffinity(0))
    start = time.perf_counter()
    roof = measure_ceilings(cpus, Path("/sys"))
    print(f"measuring the ceilings of {len(cpus)} CPUs: {time.perf_counter() - start:.2f} s")
    matrix, (a, b) = np.ones((1500, 1500)), np.ones((2, 20_000_000))
    gemm = 2 * 1500**3 / best_s(lambda: matrix @ matrix)
    add = 3 * a.nbytes / best_s(lambda: np.add(a, b, out=a))
    for what, ceiling, peer in (
        ("GFLOP/s on all CPUs, NumPy's dgemm", roof["all_cpus"]["flops_per_s"], gemm),
        ("GB/s on one CPU, NumPy's a += b", roof["one_cpu"]["update_bytes_per_s"], add),
    ):
        print(f"  {what}: {ceiling / 1e9:.1f}, {peer / 1e9:.1f}, ratio {ceiling / peer:.2f}")


def main():
    with tempfile.TemporaryDirectory() as folder:
        compare_regions(Path(folder))
        compare_slowdowns(Path(folder))
    compare_ceilings()


if __name__ == "__main__":
    main()
