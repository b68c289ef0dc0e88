"""A refresh of `pyxphi top` beside a full `pyxphi report --json` of the same running job.

    python scripts/bench/top.py [--ranks 1024] [--step-ms 30] [--rounds 5]

The job is simulated: 10,000 regions and 6,000 MPI events on each rank, and four sensors on each
node of 32 ranks. Its journals get two more seconds before each refresh. All times are CPU times,
with imports done. It takes about two minutes and 800 MB in TMPDIR, and exits with 1 if a refresh
takes over a tenth of the report.
"""

import argparse
import contextlib
import gc
import io
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import pyxphi.cli.report
from pyxphi.analysis.live.job_watch import JobWatch
from pyxphi.analysis.live.places import State
from pyxphi.report.live import live_document
from pyxphi.report.renderers import terminal
from tests.support.large_runs import Shape, write_large_run
from tests.support.replay import Replay, refreshed

REGIONS_PER_RANK, REFRESH_S, MOST_SHARE = 10_000, 2.0, 0.1


def cpu_time_s(work, *arguments):
    start_s = time.process_time()
    result = work(*arguments)
    return time.process_time() - start_s, result


def refresh(watch):
    job = refreshed(watch)
    with mock.patch.object(terminal, "_screen", return_value=(80, 24)):
        terminal.text_of(live_document(job))
    return job


def report(folder):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert pyxphi.cli.main(["report", str(folder), "--json"]) == 0
    return json.loads(printed.getvalue())


def measure(folder, shape, rounds):
    write_large_run(folder / "source", shape)
    replay, watch = Replay(folder / "source", folder / "run"), JobWatch(folder / "run")
    end_s = min(rank.log.attrs()["end_ns"] for rank in replay.ranks) / 1e9 - 0.5
    times_s = []
    for step in range(rounds, -1, -1):
        replay.advance(end_s - step * REFRESH_S)
        time_s, job = cpu_time_s(refresh, watch)
        times_s.append(time_s)
    report_s, summary = cpu_time_s(report, replay.folder)
    assert job.states == {State.RUNNING: shape.ranks}
    assert job.power_w
    return times_s[0], times_s[1:], report_s, job.energy_j.value / summary["energy"]["total_j"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=1024)
    parser.add_argument("--step-ms", type=float, default=30, help="the job makes 2,000 steps")
    parser.add_argument("--rounds", type=int, default=5, help="the median refresh counts")
    arguments = parser.parse_args()
    gc.set_threshold(*gc.get_threshold()[:2], 1000)  # as the commands do
    ranks = arguments.ranks
    shape = Shape(ranks * REGIONS_PER_RANK, ranks, arguments.step_ms, 32, has_mpi=True)
    with tempfile.TemporaryDirectory() as name:
        first_s, refreshes_s, report_s, joules = measure(Path(name), shape, arguments.rounds)
    share = statistics.median(refreshes_s) / report_s
    print(
        "| Ranks | Report, s | First look, s | Refresh, s | Refresh / report | Joules / report's |"
    )
    print("|---|---|---|---|---|---|")
    spread = (
        f"{statistics.median(refreshes_s):.2f} ({min(refreshes_s):.2f} to {max(refreshes_s):.2f})"
    )
    print(f"| {ranks:,} | {report_s:.1f} | {first_s:.1f} | {spread} | {share:.3f} | {joules:.5f} |")
    print(
        f"\nThe target, a share below {MOST_SHARE}, is {'met' if share < MOST_SHARE else 'missed'}."
    )
    return int(share >= MOST_SHARE)


if __name__ == "__main__":
    sys.exit(main())
