"""What recording costs a native program: its marks, LAMMPS's loop, and brief helper processes.

    python scripts/bench/native.py [marks] [lammps] [helpers] [--pairs N] [FLAGS OF pyxphi record]

Each is measured beside its peer in the same run, in turns, so that both meet the same drifts of the
machine. LAMMPS is Debian's `lmp` on two ranks of Open MPI. Each rank is bound to one core together
with its recording parent and their side threads, as on a full node.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyxphi

PYXPHI = [sys.executable, "-m", "pyxphi"]
TURNS, HELPERS = 41, 10_000
SETTLING_S = 0.05  # being continued wakes every thread and the signal relay, which no real run does
MARKS = """
#include <stdio.h>
#include <time.h>
#include <xphi.h>
enum { CALLS = 100000 };
static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}
int main(void) {
    struct timespec first, second;
    xphi_begin("loop");
    for (int turn = 0; turn < TURNS; turn++) {
        double start_ns = now_ns();
        for (int call = 0; call < CALLS; call++)
            clock_gettime(CLOCK_MONOTONIC, &first), clock_gettime(CLOCK_MONOTONIC, &second);
        double middle_ns = now_ns();
        for (int call = 0; call < CALLS; call++) xphi_begin("pair forces"), xphi_end("pair forces");
        printf("%f %f\\n", (middle_ns - start_ns) / CALLS, (now_ns() - middle_ns) / CALLS);
    }
    xphi_end("loop");
}
"""
MELT = """
units lj
lattice fcc 0.8442
region box block 0 20 0 20 0 20
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 1.44 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
neigh_modify every 20 delay 0 check no
fix 1 all nve
"""


def output_of(*command: object, cwd: Path) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, cwd=cwd)


def marks(folder: Path, flags: list[str], _: int) -> None:
    (folder / "marks.c").write_text(MARKS)
    config = output_of(*PYXPHI, "config", "--cflags", "--libs", cwd=folder).split()
    output_of("cc", "-O2", f"-DTURNS={TURNS}", "marks.c", *config, cwd=folder)
    lines = output_of(*PYXPHI, "record", "-o", "marks", *flags, "./a.out", cwd=folder).splitlines()
    turns = [tuple(map(float, line.split())) for line in lines]
    if pyxphi.load(folder / "marks").profile().calls["pair forces"] != TURNS * 100_000:
        sys.exit("not all marks were recorded")
    clocks_ns, marks_ns = map(statistics.median, zip(*turns, strict=True))
    ratio = statistics.median(own / peer for peer, own in turns)
    print(f"xphi_begin and xphi_end: {marks_ns:.1f} ns; two clock_gettime: {clocks_ns:.1f} ns")
    print(f"  ratio {ratio:.2f} (target 1.5)")


class Lammps:
    """A job that is stopped, with its recording, except during its turns."""

    def __init__(self, folder: Path, recording: list[str]) -> None:
        launcher = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "core", "-n", "2"]
        announce = ["sh", "-c", 'echo "group $$"; exec "$@"', "sh"]
        self._process = subprocess.Popen(
            [*launcher, *announce, *recording, "lmp", "-log", "none"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=folder,
        )
        self._groups = [int(self._line_with("group")[1]) for _ in range(2)]
        self.take_turn(MELT + "run 20 post no")

    def take_turn(self, commands: str = "run 20 pre no post no") -> float:
        """Returns the loop time that LAMMPS prints."""
        self._signal(signal.SIGCONT)
        time.sleep(SETTLING_S)
        print(commands, file=self._process.stdin, flush=True)
        loop_s = float(self._line_with("Loop time")[3])
        self._signal(signal.SIGSTOP)
        return loop_s

    def finish(self) -> None:
        self._signal(signal.SIGCONT)
        self._process.communicate("quit\n")

    def _signal(self, number: int) -> None:
        for group in self._groups:
            os.killpg(group, number)

    def _line_with(self, start: str) -> list[str]:
        return next(line for line in self._process.stdout if line.startswith(start)).split()


def lammps(folder: Path, flags: list[str], pairs: int) -> None:
    slowdowns = []
    for _ in range(pairs):
        jobs = [Lammps(folder, words) for words in ([], [*PYXPHI, "record", *flags])]
        turns = [[job.take_turn() for job in jobs] for _ in range(TURNS)]
        for job in jobs:
            job.finish()
        plain_s, recorded_s = map(sum, zip(*turns, strict=True))
        slowdowns.append(100 * (recorded_s / plain_s - 1))
    error = 2 * statistics.stdev(slowdowns) / len(slowdowns) ** 0.5
    print(f"  pairs: {' '.join(f'{each:+.1f}' for each in slowdowns)}")
    print(f"LAMMPS's loop time: {statistics.mean(slowdowns):+.2f} ± {error:.2f} % (target 2 %)")


def helpers(folder: Path, flags: list[str], _: int) -> None:
    loop = f"s=$(date +%s%N); for i in $(seq {HELPERS}); do /bin/true; done; date +$s' %s%N'"
    costs_us: list[list[float]] = [[], []]
    for turn in range(3):
        recording = [*PYXPHI, "record", "-o", f"helpers{turn}", *flags]
        for costs, start in zip(costs_us, ([], recording), strict=True):
            start_ns, end_ns = map(int, output_of(*start, "sh", "-c", loop, cwd=folder).split())
            costs.append((end_ns - start_ns) / HELPERS / 1000)
    plain_us, recorded_us = map(statistics.median, costs_us)
    log_bytes = (folder / "helpers0" / "rank-00000.h5").stat().st_size
    print(f"/bin/true from a shell: {recorded_us:.0f} µs recorded, {plain_us:.0f} µs plain")
    print(f"  ratio {recorded_us / plain_us:.2f}; {HELPERS:,} leave a log of {log_bytes:,} bytes")


def main() -> None:
    parts = {part.__name__: part for part in (marks, lammps, helpers)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=8)
    arguments, words = parser.parse_known_args()
    flags = [word for word in words if word not in parts]
    with tempfile.TemporaryDirectory() as folder:
        for name in [word for word in words if word in parts] or parts:
            parts[name](Path(folder), flags, arguments.pairs)


if __name__ == "__main__":
    main()
