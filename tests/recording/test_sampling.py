"""Each program measures its own lines' CPU time, and the samples must agree within 5 points."""

import errno
import json
import signal

import pytest

from tests.support.counting import need_perf, record, simulated_pmu, write_program
from tests.support.launch import PYTHON, PYXPHI, mpirun, report_json, run
from tests.support.needs import need_program
from tests.support.results import analysed

HOT_LINES = """
    import json, os, threading, time
    loop_arguments = [ctypes.c_long, ctypes.c_double]
    holding_gil = ctypes.PyDLL(native._name)
    holding_gil.first_loop.argtypes = native.second_loop.argtypes = loop_arguments
    def größe(x=0):
        for i in range(600_000): x += i * i  # first Python line
    def numbers(x=0):
        for i in range(200_000): x += i * i  # second Python line
        yield x
    def system_call():
        os.urandom(8_000_000)  # kernel line
    truth = {}
    def timed(name, function, *arguments):
        before = time.thread_time()
        function(*arguments)
        truth[name] = truth.get(name, 0) + time.thread_time() - before
    def on_a_thread():
        time.sleep(0.2)
        while time.thread_time() < 0.15: timed("second C line", native.second_loop, 5_000_000, 1)
    with pyxphi.region("hot"):
        thread = threading.Thread(target=on_a_thread); thread.start()
        end = time.thread_time() + 1  # as many samples on a quick machine as on a slow one
        while time.thread_time() < end:
            timed("first Python line", größe)
            timed("second Python line", list, numbers())
            timed("first C line", holding_gil.first_loop, 10_000_000, 1)
            timed("kernel line", system_call)
            time.sleep(0.02)
        thread.join()
    print(json.dumps({name: cpu_s / sum(truth.values()) for name, cpu_s in truth.items()}))
"""
SPIN = """
    import time
    def spin(cpu_s):
        end = time.thread_time() + cpu_s
        while time.thread_time() < end: sum(range(5000))
"""


def share_of(profile, marker):
    return sum(row["self_share"] for row in profile["lines"] if marker in (row["text"] or ""))


def total_share(profile, function):
    return sum(row["total_share"] for row in profile["functions"] if row["function"] == function)


@pytest.mark.parametrize("driver", ["perf_event_open", "CPU timer"])
def test_known_hot_lines_in_python_and_c(tmp_path, driver):
    need_perf()
    need_program("addr2line", "binutils")
    env = simulated_pmu(errno=errno.EACCES) if driver == "CPU timer" else {}
    result, logs, _ = record(tmp_path, HOT_LINES, "--sample", env=env)
    (tmp_path / "program.py").unlink()  # the report has only the log
    assert (logs.ranks[0].log.attrs("samples")["driven_by"], result.stderr) == (driver, "")
    profile, truth = analysed("samples", logs, "hot"), json.loads(result.stdout)
    assert {name: share_of(profile, name) for name in truth} == pytest.approx(truth, abs=0.05)
    for function, name in (("größe", "first Python line"), ("second_loop", "second C line")):
        assert total_share(profile, function) == pytest.approx(truth[name], abs=0.05)
    assert not [row for row in profile["functions"] if row["function"].startswith("Program.")]
    listing = run(*PYXPHI, "report", logs.folder, "--show", "lines").stdout
    assert "for i in range(600_000)" in listing
    assert "for (long i = 0; i < steps; i++)" in listing


def test_without_debug_information_the_python_line_takes_the_time(tmp_path):
    source = """
        native.first_loop.argtypes = [ctypes.c_long, ctypes.c_double]
        with pyxphi.region("hot"):
            native.first_loop(30_000_000, 1)  # the call
    """
    _, logs, _ = record(tmp_path, source, "--sample", debug_flag="-g0")
    profile = analysed("samples", logs, "hot")
    assert share_of(profile, "the call") > 0.9
    assert profile["functions"][0]["function"] == "first_loop"


def test_sampling_on_an_event_follows_the_event_and_not_the_clock(tmp_path):
    need_perf()
    source = f"""{SPIN}
    def faults(): [native.touch(1000) for _ in range(40)]
    with pyxphi.region("hot"):
        spin(0.3); faults()
    """
    _, logs, _ = record(tmp_path, source, "--sample-event", "cache-misses", env=simulated_pmu())
    profile = analysed("samples", logs, "hot")
    assert (profile["event"], profile["cpu_s"]) == ("cache-misses", None)
    assert total_share(profile, "faults") > 0.95
    assert profile["count"] == pytest.approx(40_000, rel=0.25)


@pytest.mark.multirank
def test_ranks_add_up_and_an_unknown_event_falls_back_to_the_clock(tmp_path):
    source = f"""{SPIN}
    from mpi4py import MPI
    def first(): spin(0.3)
    def second(): spin(0.1)
    (second if MPI.COMM_WORLD.rank else first)()
    """
    result, logs, window = record(tmp_path, source, "--sample-event", "x", launcher=mpirun(2))
    assert result.stderr.count("on the CPU clock instead of 'x'") == 1
    profile = analysed("samples", logs, window.region)
    cpu_s = [total_share(profile, name) * profile["cpu_s"] for name in ("first", "second")]
    assert cpu_s[0] / sum(cpu_s) == pytest.approx(0.75, abs=0.07)


def test_python_lines_survive_a_kill_and_pauses_are_left_out(tmp_path):
    source = f"""{SPIN}
    import os
    def kept(): spin(0.2)
    def left_out(): spin(0.1)
    with pyxphi.paused(): left_out()
    def forked(): spin(0.2)
    if os.fork() == 0: forked(); os._exit(0)
    os.wait()
    kept(); time.sleep(0.5)
    with pyxphi.region("last"): pass
    os.kill(os.getpid(), 9)
    """
    _, logs, window = record(tmp_path, source, "--sample", status=-signal.SIGKILL)
    profile = analysed("samples", logs, window.region)
    assert total_share(profile, "kept") > 0.35
    assert total_share(profile, "forked") > 0.35
    assert total_share(profile, "left_out") == 0
    assert "ends before native symbols" in profile["caveats"][0]


def test_the_program_is_unharmed_at_the_highest_rate(tmp_path):
    """Calls through C, dying code objects and short threads all catch the interpreter half-way."""
    source = """
        import threading, time
        def deep(n): return sum(map(deep, [n - 1])) + 1 if n else 0
        def churn():
            for i in range(20):
                scope = {}
                exec(f"def f{i}(): return [x * 2 for x in range(300)]\\nf{i}()", scope)
                assert deep(200) == 200
                assert ctypes.CDLL(None).usleep(10) == 0  # is not interrupted
        while time.process_time() < 1.5:
            thread = threading.Thread(target=churn); thread.start(); churn(); thread.join()
    """
    result, logs, window = record(tmp_path, source, "--sample", "--sample-hz", "10000")
    assert "Error" not in result.stderr
    assert total_share(analysed("samples", logs, window.region), "deep") > 0


def test_a_programs_own_signal_handler_is_left_alone(tmp_path):
    script = write_program(
        tmp_path,
        """
        import signal
        for name in ("first", "again"):
            with pyxphi.record(name, sample=True, power="off"): sum(range(3_000_000))
        calls = []
        signal.signal(signal.SIGURG, lambda *_: calls.append(1))
        with pyxphi.record("refused", sample=True, power="off"): signal.raise_signal(signal.SIGURG)
        assert calls == [1]
        """,
    )
    assert "handles SIGURG" in run(PYTHON, script, cwd=tmp_path).stderr
    assert report_json(tmp_path / "again")["samples"]["samples"] > 0
    assert "SIGURG" in report_json(tmp_path / "refused")["samples"]["reason"]
