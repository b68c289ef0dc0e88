"""The CPU time of compiling this checkout's last commit, beside an earlier commit's.

    python scripts/bench/compiling.py [--baseline COMMIT] [--rounds N]

Each round builds a wheel of each from a fresh clone, with this environment's setuptools and Cython.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIRST_RELEASE = "d22391f"


def build_cpu_s(commit: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
        wheel = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "."]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(wheel, cwd=folder, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", metavar="COMMIT", default=FIRST_RELEASE)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    pairs = [
        (build_cpu_s("HEAD"), build_cpu_s(arguments.baseline)) for _ in range(arguments.rounds)
    ]
    own_s, baseline_s = map(statistics.median, zip(*pairs, strict=True))
    ratios = [own / baseline for own, baseline in pairs]
    print(f"{own_s:.1f} s of CPU, and {baseline_s:.1f} s for {arguments.baseline}")
    print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
