"""Repeats a live test that failed while the machine stalled, so that its tolerance can be fixed.

    @pytest.mark.repeats_on_stall(limit_ms=20)

`limit_ms` is the longest stall that the test must bear. The clock that judges this knows nothing of
pyxphi, so a sampler that is late by its own fault gets no second attempt.
"""

import os
import subprocess
import sys

import pytest

REPEATS = 5

# A host can take away a single virtual CPU, so each has a watcher. They are processes, since
# threads would also wait for the GIL. None reads its input, so one byte there stops them all.
_WATCHERS = """
import os, select, sys, time

for cpu in sys.argv[1:]:
    if os.fork() == 0:
        os.sched_setaffinity(0, [int(cpu)])
        longest_ms, is_over, woke_ns = 0, False, time.monotonic_ns()
        os.write(1, b"watching\\n")
        while not is_over:
            is_over = select.select([0], [], [], 0.001)[0]
            slept_ns, woke_ns = woke_ns, time.monotonic_ns()
            longest_ms = max(longest_ms, (woke_ns - slept_ns) / 1e6 - 1)
        os.write(1, b"%f\\n" % longest_ms)
        os._exit(0)
for cpu in sys.argv[1:]:
    os.wait()
"""


class Watch:
    """Sleeps for 1 ms at a time on every CPU, and notes how late it wakes."""

    def __init__(self):
        cpus = [str(cpu) for cpu in os.sched_getaffinity(0)]
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHERS, *cpus],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
        )
        self.longest_ms = None
        for _ in cpus:
            assert self.process.stdout.readline() == b"watching\n"

    def stop(self):
        if self.longest_ms is None:
            self.longest_ms = max(map(float, self.process.communicate(b".")[0].split()))


WATCH = pytest.StashKey[Watch]()
_LIMIT_MS = pytest.StashKey[float]()


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "repeats_on_stall(limit_ms): a failure during a longer stall is tried again"
    )


def pytest_itemcollected(item):
    def has_stalled():
        return item.stash[WATCH].longest_ms > item.stash[_LIMIT_MS]

    if marker := item.get_closest_marker("repeats_on_stall"):
        item.stash[_LIMIT_MS] = marker.kwargs["limit_ms"]
        item.add_marker(pytest.mark.flaky(reruns=REPEATS, condition=has_stalled))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    if _LIMIT_MS in item.stash:
        item.stash[WATCH] = Watch()
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    watch = item.stash.get(WATCH, None)
    if watch and (call.excinfo or call.when == "teardown"):
        watch.stop()  # a stall that comes after the failure does not explain it
    report = yield
    if watch and report.failed:
        # Plain attributes of a report travel from pytest-xdist's workers to the terminal.
        report.stall = f"longest stall {watch.longest_ms:.1f} ms, limit {item.stash[_LIMIT_MS]} ms"
        report.complaint = call.excinfo.exconly().splitlines()[0] if call.excinfo else ""
    return report


def pytest_terminal_summary(terminalreporter):
    words = {"rerun": "REPEATED", "failed": "NOT REPEATED", "error": "NOT REPEATED"}
    lines = [
        f"{word} {report.nodeid}: {report.stall}: {report.complaint}"
        for outcome, word in words.items()
        for report in terminalreporter.stats.get(outcome, [])
        if hasattr(report, "stall")
    ]
    if lines:
        terminalreporter.section("live tests that failed, and the machine's stalls", yellow=True)
        terminalreporter.line("\n".join(lines))
