"""The clock exchange's true error, on four ranks in time namespaces whose offsets are known.

    .venv/bin/python scripts/bench/clock_alignment.py

It needs root. The ranks talk through shared memory, so a real network's round trip is not in it.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.recording.test_clock_exchange import MEET, on_three_nodes

RUNS = 5


def main() -> None:
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            logs, errors_ns = on_three_nodes(Path(folder), MEET)
        error_us, bound_us = max(errors_ns) / 1000, logs.alignment.error_ns / 1000
        print(f"largest error {error_us:.2f} µs (target 10), stated bound {bound_us:.2f} µs")


if __name__ == "__main__":
    main()
