"""Threads that sleep are not read, and nothing that they or their children do is missed."""

import pytest

from tests.support.counting import need_perf, simulated_pmu, write_program
from tests.support.launch import PYTHON, report_json, run

FAULTS = "perf::PAGE-FAULTS"
HELPERS = """
import queue, threading, time

class Helper:
    def __init__(self):
        self.jobs, self.results = queue.SimpleQueue(), queue.SimpleQueue()
        threading.Thread(target=self.serve, daemon=True).start()
    def serve(self):
        while True: self.results.put(self.jobs.get()())
    def do(self, job):
        self.jobs.put(job)
        return self.results.get()

def let_all_be_seen_asleep():
    for _ in range(3):
        time.sleep(0.01)
        with pyxphi.region("quiet"): pass
"""


def run_program(folder, source, env=None):
    need_perf()
    script = write_program(folder, HELPERS.replace("\n", "\n        ") + source)
    return run(PYTHON, script, cwd=folder, env=env).stdout


def faults_in(folder, region):
    return report_json(folder / "run")["regions"][region]["counters"][FAULTS]


def test_sleeping_threads_cost_no_reads(tmp_path):
    source = """
        helpers = [Helper() for _ in range(20)]
        reads = ctypes.CDLL(None).pmu_reads
        with pyxphi.record("run", counters="cycles", power="off"):
            for helper in helpers: helper.do(time.time)
            let_all_be_seen_asleep()
            before = reads()
            for _ in range(500):
                with pyxphi.region("empty"): pass
            print((reads() - before) / 1000)
    """
    reads_per_edge = float(run_program(tmp_path, source, simulated_pmu()))
    assert 1 <= reads_per_edge < 5


def test_a_sleeper_counts_whenever_it_wakes(tmp_path):
    source = f"""
        helpers = [Helper() for _ in range(3)]
        with pyxphi.record("run", counters="{FAULTS}", power="off"):
            for helper in 2 * helpers:
                let_all_be_seen_asleep()
                with pyxphi.region("woken"): helper.do(lambda: native.touch(1000))
    """
    run_program(tmp_path, source)
    assert faults_in(tmp_path, "woken") == pytest.approx(6000, abs=120)


# A thousand naps write more switches than the kernel's log of them holds.
@pytest.mark.parametrize("naps", [0, 1000])
def test_the_child_of_a_sleeper_counts(tmp_path, naps):
    source = f"""
        def start_child():
            child = Helper()
            for _ in range({naps}): time.sleep(1e-5)
            return child
        parent = Helper()
        with pyxphi.record("run", counters="{FAULTS}", counter_period_ms=10000, power="off"):
            let_all_be_seen_asleep()
            child = parent.do(start_child)
            let_all_be_seen_asleep()
            with pyxphi.region("child"): child.do(lambda: native.touch(1000))
    """
    run_program(tmp_path, source)
    assert faults_in(tmp_path, "child") == pytest.approx(1000, abs=120)


def test_a_thread_that_runs_on_without_a_switch_is_not_taken_for_asleep(tmp_path):
    source = f"""
        helper, steps = Helper(), (ctypes.c_long * 2)()
        helper.jobs.put(lambda: native.touch_when_asked(steps, 100))
        with pyxphi.record("run", counters="{FAULTS}", power="off"):
            for step in range(1, 51):
                for _ in range(3):
                    with pyxphi.region("quiet"): pass
                with pyxphi.region("asked"):
                    steps[0] = step
                    while steps[1] != step: pass
        steps[0] = -1
        helper.results.get()
    """
    run_program(tmp_path, source)
    assert faults_in(tmp_path, "asked") == pytest.approx(5000, abs=120)
