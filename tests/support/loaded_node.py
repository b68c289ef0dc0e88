"""A simulated node whose power follows the real load of one process, through known responses.

    with loaded_node(tmp_path / "sys", [Meter("package", delay_s=0.01)]) as node:
        run(*node.launcher, *PYXPHI, "calibrate", env=node.env)

Every millisecond, another process counts the launched one's running threads, and looks whether the
stand-in for CUDA has a kernel running. It knows nothing of regions or schedules.
"""

import bisect
import contextlib
import math
import os
import pickle
import random
import select
import struct
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import sysfs_tree

CPUS = sorted(os.sched_getaffinity(0))[:2]
HOST_IDLE_W, THREAD_W = 40.0, 50.0
GPU_IDLE_W, GPU_BUSY_W = 60.0, 300.0
DRAM_W = 8.0

_PROJECT_ROOT = Path(__file__).resolve().parents[2]
_STEP_S = 0.001
# These run for microseconds. On a busy machine they wait far longer, which also shows as running.
_RECORDER_THREADS = (b"(pyxphi-power)", b"(pyxphi-keeper)")


@dataclass(frozen=True)
class Meter:
    """`part` is package or dram (RAPL counters), or platform or gpu (hwmon power meters)."""

    part: str
    period_s: float = 0.001
    delay_s: float = 0.0
    window_s: float = 0.0
    filter_s: float = 0.0
    noise_w: float = 0.0  # the standard deviation of a power meter's reading

    def create(self, root):
        if self.part == "package":
            return sysfs_tree.rapl_zone(root, "intel-rapl:0", "package-0")
        if self.part == "dram":
            return sysfs_tree.rapl_zone(root, "intel-rapl:0:0", "dram")
        number, chip = (1, "amdgpu") if self.part == "gpu" else (0, "power_meter")
        address = "0000:03:00.0" if self.part == "gpu" else None
        files = {"power1_average": 1}
        return sysfs_tree.hwmon_chip(root, number, chip, files, address) / "power1_average"

    def true_w(self, threads, gpu_is_busy):
        host_w = HOST_IDLE_W + THREAD_W * min(threads, len(CPUS))
        gpu_w = GPU_BUSY_W if gpu_is_busy else GPU_IDLE_W
        parts_w = {"package": host_w, "dram": DRAM_W, "gpu": gpu_w}
        return sum(parts_w.values()) if self.part == "platform" else parts_w[self.part]


@dataclass(frozen=True)
class Node:
    env: dict
    launcher: tuple  # the words that go before the command whose load counts


@contextlib.contextmanager
def loaded_node(root, meters):
    files = [(meter, meter.create(root)) for meter in meters]
    process_file, kernel_file = Path(root, "process"), Path(root, "kernel-end")
    process_file.write_text("")
    kernel_file.write_bytes(bytes(8))
    python_path = os.pathsep.join(filter(None, [str(_PROJECT_ROOT), os.environ.get("PYTHONPATH")]))
    env = {"PYXPHI_SYSFS": root, "PYTHONPATH": python_path, "STANDIN_KERNEL_END": kernel_file}
    env = {name: str(value) for name, value in env.items()}
    pinned = ("taskset", "-c", ",".join(map(str, CPUS)))
    launcher = ("sh", "-c", 'echo $$ > "$0"; exec "$@"', process_file, *pinned)
    command = [sys.executable, "-c", f"from {__name__} import _be_hardware; _be_hardware()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, **env}, **pipes) as hardware:
        try:
            pickle.dump((files, process_file, kernel_file), hardware.stdin)
            hardware.stdin.flush()
            assert hardware.stdout.readline() == b"running\n"
            yield Node(env, launcher)
            assert hardware.poll() is None, "the simulated hardware has died"
        finally:
            hardware.kill()


class _Threads:
    """Counts a process's running threads. It keeps their files open, to be done within a step."""

    def __init__(self, process_file):
        self._process_file = process_file
        self._descriptors = []
        self._listed_s = 0.0

    def running(self, now_s):
        if now_s - self._listed_s > 0.02:
            self._list()
            self._listed_s = now_s
        count = 0
        for descriptor in self._descriptors:
            with contextlib.suppress(OSError):
                _, name, state = os.pread(descriptor, 64, 0).split()[:3]
                count += state == b"R" and name not in _RECORDER_THREADS
        return count

    def _list(self):
        while self._descriptors:
            os.close(self._descriptors.pop())
        with contextlib.suppress(OSError, ValueError):
            tasks = f"/proc/{int(self._process_file.read_text())}/task"
            for thread in os.listdir(tasks):
                self._descriptors.append(os.open(f"{tasks}/{thread}/stat", os.O_RDONLY))


class _Circuit:
    """One meter's low-pass filter, the joules that have passed it, and its file."""

    def __init__(self, meter, path, now_s):
        self._meter, self._descriptor = meter, os.open(path, os.O_WRONLY)
        self._true_w = self._filtered_w = meter.true_w(0, False)
        self._times_s, self._joules = [now_s - 10, now_s], [0.0, 10 * self._true_w]
        self._shown_s, self._random = None, random.Random(0)

    def advance(self, now_s, true_w):
        # A change came at an unknown time within the step, and on average in its middle.
        input_w, self._true_w = (self._true_w + true_w) / 2, true_w
        step_s, filter_s = now_s - self._times_s[-1], self._meter.filter_s
        change_w = (input_w - self._filtered_w) * (
            -math.expm1(-step_s / filter_s) if filter_s else 1
        )
        self._filtered_w += change_w
        self._times_s.append(now_s)
        self._joules.append(self._joules[-1] + input_w * step_s - change_w * filter_s)

    def show(self, now_s):
        meter = self._meter
        update_s = now_s // meter.period_s * meter.period_s
        if update_s != self._shown_s:
            self._shown_s, end_s = update_s, update_s - meter.delay_s
            value = self._joules_until(end_s)
            if meter.window_s:
                value = (value - self._joules_until(end_s - meter.window_s)) / meter.window_s
                value += self._random.gauss(0, meter.noise_w)
            os.pwrite(self._descriptor, f"{round(1e6 * value):<31}\n".encode(), 0)

    def _joules_until(self, time_s):
        after = min(bisect.bisect(self._times_s, time_s), len(self._times_s) - 1)
        start_s, end_s = self._times_s[after - 1 : after + 1]
        start_j, end_j = self._joules[after - 1 : after + 1]
        return start_j + (end_j - start_j) * (time_s - start_s) / (end_s - start_s)


def _be_hardware():
    """Ends with its standard input, and so with the test."""
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))  # Hardware is never late.
    files, process_file, kernel_file = pickle.load(sys.stdin.buffer)
    threads, kernel_end = _Threads(process_file), os.open(kernel_file, os.O_RDONLY)
    circuits = {meter: _Circuit(meter, path, time.monotonic()) for meter, path in files}
    is_first = True
    while not select.select([0], [], [], _STEP_S - time.monotonic() % _STEP_S)[0]:
        now_s = time.monotonic()
        running = threads.running(now_s)
        gpu_is_busy = now_s < struct.unpack("q", os.pread(kernel_end, 8, 0))[0] / 1e9
        for meter, circuit in circuits.items():
            circuit.advance(now_s, meter.true_w(running, gpu_is_busy))
            circuit.show(now_s)
        if is_first:
            os.write(1, b"running\n")
            is_first = False
