"""`pyxphi report --json` beside a plain h5py read of every dataset of the same files.

    python scripts/bench/analysis.py [--large]

Each is timed in a new process whose imports are done, with at most 1,024 open files. `--large`
takes about five minutes and 600 MB in TMPDIR. Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import h5py

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import pyxphi.cli.report
from tests.support.large_runs import Shape, write_large_run, write_long_run

MILLION = 1_000_000
MOST_TIMES_THE_PEER, MOST_BYTES, MOST_GROWTH = 4, 1e9, 11
MOST_BYTES_FOR_READINGS = 600e6
OPEN_FILES = 1024

PROGRAM = """
import sys, pyxphi
step, force = pyxphi.region("step"), pyxphi.region("force")
halo, reduce = pyxphi.region("halo", kind="halo"), pyxphi.region("reduce", kind="reduce")
for number in range(int(sys.argv[1]) // 4):
    with step:
        with force:
            number * number
        with halo:
            pass
        with reduce:
            pass
"""

NODE = Shape(10 * MILLION, ranks=8, step_ms=1)
CLUSTER = Shape(MILLION, ranks=100, step_ms=30, ranks_per_node=10, has_mpi=True)
LARGE_CLUSTER = Shape(10_240_000, ranks=1024, step_ms=30, ranks_per_node=32, has_mpi=True)


class Result(NamedTuple):
    report_s: float
    peer_s: float
    peak_bytes: int


def read_every_dataset(folder):
    def read(_, item):
        if isinstance(item, h5py.Dataset):
            item[()]

    start_s = time.perf_counter()
    for path in folder.glob("*.h5"):
        with h5py.File(path) as file:
            file.visititems(read)
    return time.perf_counter() - start_s


def report(folder, regions, options):
    start_s = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = pyxphi.cli.main(["report", str(folder), "--json", *options])
    elapsed_s = time.perf_counter() - start_s
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    summary = json.loads(printed.getvalue())
    assert status == 0
    assert "force" in summary["energy"]["regions"], "the energy was not attributed"
    assert (
        options
        or not regions
        or sum(each["calls"] for each in summary["regions"].values()) == regions
    )
    return elapsed_s, peak_bytes


def in_new_process(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def record(folder, regions):
    script = folder / "program.py"
    script.write_text(PROGRAM)
    command = [sys.executable, "-m", "pyxphi", "record", "-o", folder / "run", script, str(regions)]
    subprocess.run(command, check=True, capture_output=True)


class Bench:
    def __init__(self, rounds):
        self.rounds, self.misses = rounds, []
        print("| Run | h5py, s | report, s | Ratio | Peak MB |\n|---|---|---|---|---|")

    def measure(self, label, shape, *regions):
        """`shape` is a number of regions for a real recording. The result is without --region."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name, "run")
            if isinstance(shape, Shape):
                in_new_process(write_large_run, folder, shape)
            else:
                record(folder.parent, shape)
            count = getattr(shape, "regions", shape)
            whole = self._compare(label, folder, count, [])
            for region in regions:
                self._compare(f"… with `--region {region}`", folder, count, ["--region", region])
        return whole

    def readings(self, label, count):
        with tempfile.TemporaryDirectory() as name:
            in_new_process(write_long_run, Path(name), count)
            result = self._compare(label, Path(name), 0, [])
        self.misses += [label] * (result.peak_bytes > MOST_BYTES_FOR_READINGS)

    def growth(self, label, small, large, factor=10):
        growth = large.report_s / small.report_s * 10 / factor
        self.misses += [label] * (growth > MOST_GROWTH)
        print(f"| {label} | | × {growth:.1f} | | × {large.peak_bytes / small.peak_bytes:.1f} |")

    def _compare(self, label, folder, regions, options):
        turns = [
            (
                in_new_process(read_every_dataset, folder),
                *in_new_process(report, folder, regions, options),
            )
            for _ in range(self.rounds)
        ]
        peer_s, report_s, peak_bytes = map(statistics.median, zip(*turns, strict=True))
        ratio = report_s / peer_s
        is_slow = ratio > MOST_TIMES_THE_PEER and regions >= 10 * MILLION
        self.misses += [label] * (is_slow or peak_bytes > MOST_BYTES)
        cells = f"{peer_s:.2f} | {report_s:.2f} | {ratio:.1f} | {peak_bytes / 1e6:.0f}"
        print(f"| {label} | {cells} |", flush=True)
        return Result(report_s, peer_s, peak_bytes)


def usual_runs(bench):
    bench.measure("10 million regions, recorded; modelled power", 10 * MILLION, "force")
    small = bench.measure("1 million on 8 ranks; 4 sensors", replace(NODE, regions=MILLION))
    large = bench.measure("10 million on 8 ranks; 4 sensors, 4 minutes", NODE, "force")
    bench.growth("Ten times the events", small, large)
    with_more = replace(NODE, has_mpi=True, has_offloads=True)
    bench.measure("The same, with 6 million MPI events and 2 million kernels", with_more)
    small = bench.measure("10 ranks on 1 node", replace(CLUSTER, regions=MILLION // 10, ranks=10))
    large = bench.measure("100 ranks on 10 nodes; 1 million regions", CLUSTER)
    bench.growth("Ten times the ranks", small, large)


def large_runs(bench):
    small = bench.measure("10 million regions on 8 ranks; 4 sensors, 4 minutes", NODE)
    large = bench.measure("100 million; 42 minutes", replace(NODE, regions=100 * MILLION), "step")
    bench.growth("Ten times the events", small, large)
    small = bench.measure("96 ranks on 3 nodes", replace(LARGE_CLUSTER, regions=960_000, ranks=96))
    large = bench.measure("1,024 ranks on 32 nodes; 10 million regions", LARGE_CLUSTER)
    bench.growth("Ten times the ranks", small, large, factor=1024 / 96)
    bench.readings("60 million readings of one counter, over a week", 60 * MILLION)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--large", action="store_true", help="100 million regions; 1,024 ranks; a week"
    )
    parser.add_argument("--rounds", type=int, default=1, help="the medians of this many are shown")
    arguments = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, most_files), most_files))
    bench = Bench(arguments.rounds)
    (large_runs if arguments.large else usual_runs)(bench)
    print(
        f"\nThe targets: from 10 million regions on, at most {MOST_TIMES_THE_PEER} times h5py; at "
        f"most {MOST_BYTES / 1e9:g} GB, and {MOST_BYTES_FOR_READINGS / 1e6:g} MB for the readings; "
        "about ten times the time for ten times the run."
    )
    print(f"Missed: {'; '.join(bench.misses)}" if bench.misses else "All are met.")
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
