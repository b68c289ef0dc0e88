"""A node with a known truth, whose sysfs files another process updates as hardware would.

    with simulated_node(tmp_path / "sys", [Rapl(), Phi()], host=60, card=100) as node:
        run(*PYXPHI, "record", "-o", folder, script, env=node.env)
    truth_j = node.window_energy_j("host", folder)

Each sensor follows a channel of power. The measured program, or the test, changes a channel with
`set_power(host=200)`. The changes are stamped where they are made, so the truth is exact.
"""

import bisect
import contextlib
import os
import pickle
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import sysfs_tree

_PROJECT_ROOT = Path(__file__).resolve().parents[2]
_CHANGES = "power-changes"


@dataclass(frozen=True)
class Rapl:
    name: str = "package-0"
    zone: str = "intel-rapl:0"
    channel: str = "host"
    share: float = 1.0  # of the channel's power
    range_uj: int = sysfs_tree.PACKAGE_RANGE_UJ
    start_uj: int = 1_000_000
    period_s: float = 0.001

    def create(self, root):
        return sysfs_tree.rapl_zone(root, self.zone, self.name, self.start_uj, self.range_uj)

    def text(self, joules_until, now_ns):
        return str(int(self.start_uj + 1e6 * self.share * joules_until(now_ns)) % self.range_uj)


@dataclass(frozen=True)
class Phi:
    """Shows the mean of its last period, in whole watts."""

    channel: str = "card"
    period_s: float = 0.05

    def create(self, root):
        return sysfs_tree.phi_file(root, 0)

    def text(self, joules_until, now_ns):
        joules = joules_until(now_ns) - joules_until(now_ns - self.period_s * 1e9)
        return sysfs_tree.phi_text(round(joules / self.period_s))


@dataclass(frozen=True)
class Cray:
    """The node's counter includes its parts: give it a channel such as "host+card"."""

    file: str = "energy"
    channel: str = "host"
    period_s: float = 0.1

    def create(self, root):
        return sysfs_tree.write(Path(root, "cray/pm_counters", self.file), "1000000 J 0 us")

    def text(self, joules_until, now_ns):
        return f"{1_000_000 + int(joules_until(now_ns))} J {now_ns // 1000} us"


def set_power(root=None, **watts):
    """From now on. Without `root`, on the node that PYXPHI_SYSFS names."""
    with power_switch(root) as switch:
        switch(**watts)


@contextlib.contextmanager
def power_switch(root=None):
    """A quicker `set_power`. Opening the file can take 0.1 ms, which a short phase would show."""

    def switch(**watts):
        now_ns = time.monotonic_ns()  # at the last moment, as the hardware cannot change its past
        lines = "".join(f"{now_ns} {channel} {value}\n" for channel, value in watts.items())
        file.write(lines.encode())

    with open(Path(root or os.environ["PYXPHI_SYSFS"], _CHANGES), "ab", buffering=0) as file:
        yield switch


class Node:
    def __init__(self, root):
        self.root = Path(root)
        python_path = [str(_PROJECT_ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.env = {"PYXPHI_SYSFS": str(root), "PYTHONPATH": os.pathsep.join(python_path)}
        self._read_bytes = 0
        self._channels = {}  # name: [(since_ns, watts, joules until then)]

    def set_power(self, **watts):
        set_power(self.root, **watts)

    def energy_j(self, channel, start_ns, end_ns):
        self.read_changes()
        return self.joules_until(channel, end_ns) - self.joules_until(channel, start_ns)

    def window_energy_j(self, channel, folder):
        """The truth for a run on this machine, whose aligned clock is only shifted from ours."""
        from pyxphi.analysis.logs import open_run  # the simulated hardware starts without numpy
        from pyxphi.analysis.window import whole_program

        logs = open_run(folder)
        shift_ns = logs.ranks[0].log.attrs()["begin_ns"] - logs.ranks[0].begin_ns
        window = whole_program(logs)
        pieces_ns = zip(window.starts_ns + shift_ns, window.ends_ns + shift_ns, strict=True)
        return sum(self.energy_j(channel, *piece_ns) for piece_ns in pieces_ns)

    def joules_until(self, channel, time_ns):
        """`channel` may be a sum, such as "host+card"."""
        total = 0.0
        for changes in map(self._channels.__getitem__, channel.split("+")):
            index = max(bisect.bisect(changes, (time_ns,)) - 1, 0)
            since_ns, watts, joules = changes[index]
            total += joules + watts * (time_ns - since_ns) / 1e9
        return total

    def read_changes(self):
        with open(self.root / _CHANGES, "rb") as file:
            file.seek(self._read_bytes)
            lines = file.read().split(b"\n")[:-1]
        for line in lines:
            self._read_bytes += len(line) + 1
            time_ns, channel, watts = line.decode().split()
            changes = self._channels.setdefault(channel, [])
            since_ns = max(int(time_ns), changes[-1][0] if changes else 0)
            joules = self.joules_until(channel, since_ns) if changes else 0.0
            changes.append((since_ns, float(watts), joules))


@contextlib.contextmanager
def simulated_node(root, sensors=(Rapl(),), **watts):
    """`watts` gives each channel's power at the start."""
    node = Node(root)
    files = [(sensor, sensor.create(root)) for sensor in sensors]
    node.set_power(**watts)
    command = [sys.executable, "-c", f"from {__name__} import _be_hardware; _be_hardware()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, **node.env}, **pipes) as hardware:
        try:
            pickle.dump(files, hardware.stdin)
            hardware.stdin.flush()
            assert hardware.stdout.readline() == b"running\n"
            yield node
            assert hardware.poll() is None, "the simulated hardware has died"
        finally:
            hardware.kill()


def _be_hardware():
    """Ends with its standard input, and so with the test."""
    with contextlib.suppress(PermissionError):
        os.nice(-15)  # hardware should never be late
    node = Node(os.environ["PYXPHI_SYSFS"])
    files = [(sensor, os.open(path, os.O_WRONLY)) for sensor, path in pickle.load(sys.stdin.buffer)]
    start_ns = time.monotonic_ns()
    shown_ns = [None] * len(files)
    is_first = True
    while True:
        now_ns = time.monotonic_ns()
        node.read_changes()
        next_ns = []
        for index, (sensor, descriptor) in enumerate(files):
            period_ns = round(sensor.period_s * 1e9)
            update_ns = now_ns - (now_ns - start_ns) % period_ns
            if update_ns != shown_ns[index]:
                text = sensor.text(lambda t, c=sensor.channel: node.joules_until(c, t), update_ns)
                os.pwrite(descriptor, f"{text:<255}\n".encode(), 0)  # one width, so no truncation
                shown_ns[index] = update_ns
            next_ns.append(update_ns + period_ns)
        if is_first:
            os.write(1, b"running\n")
            is_first = False
        if select.select([0], [], [], max(min(next_ns) - time.monotonic_ns(), 0) / 1e9)[0]:
            return
