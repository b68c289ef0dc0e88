"""The CPU time of sampling four sensors every 10 ms, beside a Python thread that does the same.

python scripts/bench/sampler.py

The sensors are three RAPL zones and a Xeon Phi, as ordinary files: what real hardware takes to
answer is not in the figures. The row "no sensor" is the machine's price for the wake-ups alone.
"""

import ctypes
import sys
import tempfile
import threading
import time
from pathlib import Path

import pyxphi
from pyxphi.sensors._sampler import Sampler

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.support.sysfs_tree import phi_file, rapl_zone

PERIOD_S, ROUND_S, ROUNDS = 0.01, 1.0, 5
ZONES = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "dram", "intel-rapl:1": "package-1"}


def sampler_cpu_s():
    tasks = Path("/proc/self/task").iterdir()
    own = (task for task in tasks if (task / "comm").read_text() == "pyxphi-power\n")
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own) / 1e9


def native_round(root, folder, program):
    with pyxphi.record(folder, sysfs=root, power_period_ms=1e3 * PERIOD_S):
        start_s = sampler_cpu_s()
        program()
        cpu_s = sampler_cpu_s() - start_s
    readings = pyxphi.load(folder).power()
    return cpu_s, (
        (readings["sensor"] == "package-0") & readings["time_s"].between(0, ROUND_S)
    ).sum()


def empty_round(program):
    sampler = Sampler(round(1e9 * PERIOD_S))
    start_s = sampler_cpu_s()
    program()
    cpu_s = sampler_cpu_s() - start_s
    sampler.stop()
    return cpu_s, ROUND_S / PERIOD_S


def python_round(files, program):
    rows, cpu_s, done = [], [], threading.Event()

    def sample():
        start_s = time.thread_time()
        while not done.wait(PERIOD_S - time.monotonic() % PERIOD_S):
            rows.append([(time.monotonic_ns(), *map(int, f.read_text().split())) for f in files])
        cpu_s.append(time.thread_time() - start_s)

    thread = threading.Thread(target=sample)
    thread.start()
    program()
    done.set()
    thread.join()
    return cpu_s[0], len(rows)


def keep_busy():
    end_s = time.monotonic() + ROUND_S
    while time.monotonic() < end_s:
        pass


def print_row(program, sampler, rounds):
    """Returns the CPU time of one reading of all four."""
    cpu_s, readings = (sum(column) / (ROUNDS * ROUND_S) for column in zip(*rounds, strict=True))
    print(f"{program:14}{sampler:>15}{100 * cpu_s:13.3f}{readings:12.1f}")
    return cpu_s / readings if readings else float("nan")


def main():
    programs = {
        "sleeps": lambda: time.sleep(ROUND_S),
        "runs Python": keep_busy,
        "holds the GIL": lambda: ctypes.PyDLL(None).usleep(int(1e6 * ROUND_S)),
    }
    print(f"{'the program':14}{'sampler':>15}{'% of a core':>13}{'readings/s':>12}")
    ratios = {}
    with tempfile.TemporaryDirectory() as top:
        root = Path(top, "sys")
        files = [*(rapl_zone(root, *zone) for zone in ZONES.items()), phi_file(root, 121)]
        for name, program in programs.items():
            native, empty, python = [], [], []
            for number in range(ROUNDS):
                native.append(native_round(root, Path(top, f"{name} {number}"), program))
                empty.append(empty_round(program))
                python.append(python_round(files, program))
            native_s = print_row(name, "pyxphi", native)
            print_row(name, "no sensor", empty)
            ratios[name] = native_s / print_row(name, "Python thread", python)
    print(
        f"A reading costs {ratios['sleeps']:.2f} of the Python thread's, while the program sleeps."
    )


if __name__ == "__main__":
    main()
