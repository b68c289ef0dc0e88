"""How much all default recording slows CoMD, beside the same CoMD with none.

    python scripts/bench/recording_cost.py [--ranks N] [--pairs N] [FLAGS OF pyxphi.run]

Two jobs take turns every few steps, so that both meet the same drifts of the machine. Each rank is
bound to one core together with its side threads, as on a full node. There are two figures:

- wall time: the ratio of the turns' lengths;
- CPU time: what all threads spent outside the force kernels, over what the plain job spent there,
  as a share of the plain job's whole. Most of the noise is in the kernels, which record nothing.
"""

import argparse
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path
from typing import NamedTuple

STEPS_PER_TURN, TURNS = 5, 40
SETTLING_S = 0.002  # being continued wakes every thread, which is no cost of recording


class Turn(NamedTuple):
    wall_s: float
    cpu_s: float
    side_threads_s: float
    kernels_s: float


class TimedKernels:
    """Stands for the host's force kernels, and adds up their CPU time."""

    total_s = 0.0

    def __init__(self, kernels):
        for name in ("list_neighbours", "pair_pass", "embedding_pass"):
            setattr(self, name, self._timed(getattr(kernels, name)))
        self.totals = kernels.totals

    @classmethod
    def _timed(cls, kernel):
        def call(*arguments):
            start_s = time.thread_time()
            result = kernel(*arguments)
            cls.total_s += time.thread_time() - start_s
            return result

        return call


def clocks():
    cpu_s = time.process_time()
    return time.perf_counter(), cpu_s, cpu_s - time.thread_time(), TimedKernels.total_s


def in_turns(advance, barrier):
    start = None

    def advance_in_turns(simulation, *arguments, **keywords):
        nonlocal start
        if simulation.step % STEPS_PER_TURN == 0:
            now = clocks()
            spent = [end - begin for begin, end in zip(start or now, now, strict=True)]
            os.write(1, f"turn {os.getpid()} {' '.join(map(str, spent))}\n".encode())
            os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(SETTLING_S)
            barrier()
            start = clocks()
        return advance(simulation, *arguments, **keywords)

    return advance_in_turns


def serve(is_recorded, flags):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(os.environ["PMI_RANK"]) % len(cores)]})
    if is_recorded:
        import pyxphi  # before MPI, or else its PMPI layer stays out
    from mpi4py import MPI

    import pyxphi
    from comd_driver import _kernels
    from comd_driver.simulation import Simulation
    from pyxphi.cli import comd

    if not is_recorded:
        pyxphi.record = lambda **_: contextlib.nullcontext(types.SimpleNamespace(folder=None))
    make_kernels = _kernels.HostForce
    _kernels.HostForce = lambda *arguments: TimedKernels(make_kernels(*arguments))
    Simulation.advance = in_turns(Simulation.advance, MPI.COMM_WORLD.Barrier)
    comd._print_summary = lambda *arguments: None
    sys.exit(comd.main(flags))


class Job:
    def __init__(self, mode, ranks, flags, folder):
        launcher = [str(Path(sys.executable).with_name("mpirun")), "-n", str(ranks)]
        steps = ["--device", "host", "-N", str(STEPS_PER_TURN * (TURNS + 2))]
        self._process = subprocess.Popen(
            [*launcher, sys.executable, os.path.abspath(__file__), mode, *steps, *flags],
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )
        self._ranks = ranks
        self._wait_for_turn()

    def take_turn(self):
        self._go_on()
        return self._wait_for_turn()

    def finish(self):
        self._go_on()
        self._process.communicate()

    def _go_on(self):
        for process_id in self._process_ids:
            os.kill(process_id, signal.SIGCONT)

    def _wait_for_turn(self):
        """The sums over the ranks, once all of them have stopped."""
        reports = []
        while len(reports) < self._ranks:
            line = self._process.stdout.readline() or sys.exit("CoMD ended early")
            reports += [line.split()[1:]] if line.startswith("turn ") else []
        self._process_ids = [int(report[0]) for report in reports]
        for process_id in self._process_ids:
            while "State:\tT" not in Path(f"/proc/{process_id}/status").read_text():
                time.sleep(0.001)
        _, *columns = zip(*reports, strict=True)
        return Turn(*(sum(map(float, column)) for column in columns))


def measure_pair(ranks, flags):
    """The slow-down by wall time and by CPU time, and the side threads' part of the latter."""
    with tempfile.TemporaryDirectory() as folder:
        jobs = [Job(mode, ranks, flags, folder) for mode in ("plain", "recorded")]
        turns = [[job.take_turn() for job in jobs] for _ in range(TURNS + 1)][1:]
        for job in jobs:
            job.finish()
    plain, recorded = (Turn(*map(sum, zip(*own, strict=True))) for own in zip(*turns, strict=True))
    outside_s = (recorded.cpu_s - recorded.kernels_s) - (plain.cpu_s - plain.kernels_s)
    return (
        statistics.median(second.wall_s / first.wall_s for first, second in turns) - 1,
        outside_s / plain.cpu_s,
        (recorded.side_threads_s - plain.side_threads_s) / plain.cpu_s,
    )


def main():
    from scipy import stats

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--pairs", type=int, default=10)
    arguments, flags = parser.parse_known_args()
    pairs = [measure_pair(arguments.ranks, flags) for _ in range(arguments.pairs)]
    print(f"Recording slows CoMD by, in % with 95 % intervals over {len(pairs)} pairs of jobs:")
    names = ("wall time", "CPU time", "  of it, side threads")
    for name, shares in zip(names, zip(*pairs, strict=True), strict=True):
        margin = stats.t.ppf(0.975, len(shares) - 1) * stats.sem(shares)
        print(f"{name:24}{100 * statistics.mean(shares):6.2f} ± {100 * margin:.2f}")
    print("The target is under 1 %.")


if __name__ == "__main__":
    if sys.argv[1:2] in (["plain"], ["recorded"]):
        serve(sys.argv[1] == "recorded", sys.argv[2:])
    main()
