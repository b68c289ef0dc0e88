"""What a rank got, against what the program itself asked the kernel."""

import json
import os

import pytest

from tests.support.launch import PYTHON, PYXPHI, run, write_script
from tests.support.native import record
from tests.support.planted import busy_cpus
from tests.support.simulated_node import Rapl, simulated_node

CPU = max(os.sched_getaffinity(0))
MB = 10**6

PROGRAM = """
    import json, os, resource, sys, time
    start_s = time.process_time()
    os.sched_setaffinity(0, [int(sys.argv[1])])
    with open("data", "wb") as file:
        file.write(b"x" * 300_000_000)
    with open("data", "rb") as file:
        file.read(100_000_000)
    os.remove("data")
    until_s = time.process_time() + 1
    while time.process_time() < until_s:
        sum(range(10_000))
    peak_bytes = 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    print(json.dumps([time.process_time() - start_s, peak_bytes]))
"""
SPINNER = """
    import time
    def queued_s():
        return int(open("/proc/thread-self/schedstat").read().split()[1]) / 1e9
    before_s, until_s = queued_s(), time.thread_time() + 0.7
    while time.thread_time() < until_s:
        sum(range(10_000))
    print(queued_s() - before_s)
"""


@pytest.mark.parametrize(
    "words",
    [(), (PYTHON,), ("sh", "-c", '"$@"; true', "sh", PYTHON)],
    ids=["script", "command", "child"],
)
def test_cpu_time_memory_bytes_and_affinity(tmp_path, words):
    done, recorded = record(tmp_path, *words, write_script(tmp_path, PROGRAM), CPU)
    cpu_s, peak_bytes = json.loads(done.stdout)
    (rank,) = recorded.summary()["resources"]["ranks"]
    assert rank["cpu_s"] == pytest.approx(cpu_s, abs=0.15)
    assert rank["peak_rss_bytes"] == pytest.approx(peak_bytes, rel=0.05)
    assert rank["written_bytes"] == pytest.approx(300 * MB, abs=MB)
    assert rank["read_bytes"] == pytest.approx(100 * MB, abs=5 * MB)
    assert (rank["cpus"], rank["threads"]) == (str(CPU), 1)
    assert recorded.resources()["written_bytes"].tolist() == [rank["written_bytes"]]
    assert "written MB" in run(*PYXPHI, "report", recorded.folder, "--show", "resources").stdout


@pytest.mark.alone
def test_on_a_busy_node_the_wait_is_the_kernels_and_the_sensor_is_shared(tmp_path):
    script = write_script(tmp_path, SPINNER)
    pinned = ("taskset", "-c", min(os.sched_getaffinity(0)))
    with simulated_node(tmp_path / "sys", [Rapl()], host=90) as node, busy_cpus():
        done, recorded = record(tmp_path, script, launcher=pinned, env=node.env)
    summary = recorded.summary()
    (rank,), (load,) = summary["resources"]["ranks"], summary["resources"]["nodes"]
    assert rank["cpu_wait_s"] == pytest.approx(float(done.stdout), abs=0.05)
    assert rank["cpu_wait_s"] > 0.3
    assert load["is_shared"]
    assert any("is shared: it also measures other" in each for each in summary["energy"]["notes"])


@pytest.mark.alone
@pytest.mark.repeats_on_stall(limit_ms=5)
def test_a_node_that_the_job_has_to_itself_is_not_shared(tmp_path):
    (load,) = record(tmp_path, write_script(tmp_path, SPINNER))[1].summary()["resources"]["nodes"]
    assert load["own_cores"] == pytest.approx(1, abs=0.1)
    assert not load["is_shared"]
