import os
import shutil
import threading
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pyopencl as cl
import pytest

from pyxphi.calibration import schedule
from pyxphi.calibration.cpu_load import CpuLoad
from pyxphi.calibration.gpu_load import SPIN_PTX, OpenClLoad, open_gpus, spin_until
from pyxphi.calibration.schedule import Phase
from tests.support.launch import PYTHON, run
from tests.support.needs import need

LOADS = ["idle", "cpu", "memory", "gpu"]


def test_the_schedule_fills_its_time_with_steady_runs_and_widely_jittered_phases():
    phases = schedule.phases_of(LOADS, 120)
    assert all(one.end_ns == other.start_ns for one, other in pairwise(phases))
    assert phases[-1].end_ns / 1e9 == pytest.approx(114, abs=0.5)
    for load in LOADS:
        lengths_s = {}
        for phase in filter(lambda phase, load=load: phase.load == load, phases):
            lengths_s.setdefault(phase.region, []).append((phase.end_ns - phase.start_ns) / 1e9)
        assert lengths_s[f"steady {load} before"] == lengths_s[f"steady {load} after"] == [4]
        assert lengths_s[f"settling {load}"] == [2, 2]
        short_s = lengths_s[f"short {load}"]
        assert len(set(short_s)) > 100
        assert min(short_s) < 0.005
        assert 0.3 < max(short_s) <= 0.4


@pytest.mark.parametrize("start_s", [0, 50], ids=["working", "sleeping"])
def test_an_error_ends_the_threads_and_restores_the_affinity(start_s):
    threads, cpus, began_s = threading.active_count(), os.sched_getaffinity(0), time.monotonic()
    phases = [Phase("long", "cpu", start_s * 10**9, 60 * 10**9)]
    with pytest.raises(ZeroDivisionError), CpuLoad(phases, Path("/sys")):
        raise ZeroDivisionError
    assert (threading.active_count(), os.sched_getaffinity(0)) == (threads, cpus)
    assert time.monotonic() - began_s < 20


def test_loads_that_miss_their_time_show_in_the_cpu_share():
    phases = [Phase("short", "cpu", 0, 10**8), Phase("long", "memory", 10**8, 10**11)]
    with CpuLoad(phases, Path("/sys")) as load:
        load.take_part(phases[0])
    assert 0 < load.cpu_share() < 0.5


def test_nvidias_assembler_takes_the_kernel_and_keeps_its_arithmetic(tmp_path):
    if not shutil.which("ptxas"):
        pytest.skip("ptxas, of NVIDIA's toolkit, is not installed")
    (tmp_path / "spin.ptx").write_text(SPIN_PTX)
    (tmp_path / "bare.ptx").write_text(SPIN_PTX.replace("@holds trap;", ""))
    for name in ("spin", "bare"):
        run("ptxas", "-arch", "sm_80", f"{name}.ptx", "-o", name, cwd=tmp_path)
    extra_bytes = (tmp_path / "spin").stat().st_size - (tmp_path / "bare").stat().st_size
    assert extra_bytes >= 16 * SPIN_PTX.count("fma.")  # An instruction has 16 bytes.


def test_a_gpu_that_refuses_the_kernel_costs_a_note(with_cuda):
    program = (
        "from contextlib import ExitStack; from pyxphi.calibration.gpu_load import open_gpus\n"
        "with ExitStack() as stack: print(open_gpus(stack))"
    )
    printed = run(PYTHON, "-c", program, env={**with_cuda, "STANDIN_REFUSES_PTX": 1}).stdout
    note = "Stand-in was not loaded: cuModuleLoadData gave CUDA_ERROR_INVALID_PTX."
    assert printed == f"{([], [note])}\n"


@pytest.fixture
def opencl_on_the_cpu():
    devices = [each for platform in cl.get_platforms() for each in platform.get_devices()]
    on_cpu = [each for each in devices if each.type & cl.device_type.CPU]
    need(on_cpu, "OpenCL has no CPU device (Debian package pocl-opencl-icd)")
    return on_cpu[0]


def test_opencl_on_the_cpu_is_not_taken_for_a_gpu(opencl_on_the_cpu):
    with ExitStack() as stack:
        assert [gpu for gpu in open_gpus(stack)[0] if gpu.device.on_host] == []


@pytest.mark.repeats_on_stall(limit_ms=10)
def test_the_opencl_kernel_lasts_as_long_as_it_is_asked_to(opencl_on_the_cpu):
    load = OpenClLoad(opencl_on_the_cpu)
    spin_until([load], time.monotonic_ns() + 100_000_000)
    start_s = time.monotonic()
    load.launch(200_000_000)
    load.wait()
    assert 0.05 < time.monotonic() - start_s < 0.6
