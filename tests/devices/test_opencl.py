import os
import signal
import time
import types
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from pyopencl import enqueue_nd_range_kernel

import pyxphi
from pyxphi.analysis.device_work import device_intervals, device_tracks, intervals_are_whole
from pyxphi.devices import opencl
from pyxphi.recording.offload import backlog
from tests.support.launch import PYXPHI, started, write_script
from tests.support.needs import PROJECT_ROOT, need
from tests.support.power import wait_until
from tests.support.recorded_offloads import event_of, intervals_of, offloads_of, rank_of, why_not

PROFILING = cl.command_queue_properties.PROFILING_ENABLE
SOURCE = """
__kernel void spin(__global float *x, int rounds) {
    float value = x[0];
    for (int i = 0; i < rounds; i++) value = value * 0.999f + 1;
    x[0] = value;
}
"""
# Taken before any recording, and out of sight, as a C library's call would be.
NATIVE = {"enqueue": cl.enqueue_nd_range_kernel}


class Device:
    def __init__(self):
        self.context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
        self.queue = cl.CommandQueue(self.context, properties=PROFILING)
        self.kernel = cl.Program(self.context, SOURCE).build().spin
        self.buffer = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, 4096)
        cl.enqueue_copy(self.queue, self.buffer, np.zeros(1024, np.float32))
        self.spin().wait()

    def spin(self, rounds=100_000, queue=None, **options):
        return self.kernel(
            queue or self.queue, (1,), None, self.buffer, np.int32(rounds), **options
        )

    def spin_natively(self):
        self.kernel.set_args(self.buffer, np.int32(3_000_000))
        return NATIVE["enqueue"](self.queue, self.kernel, (1,), None)


@pytest.fixture(scope="module")
def device():
    try:
        cl.get_platforms()
    except cl.Error:
        need(False, "there is no OpenCL platform (Debian package pocl-opencl-icd)")
    return Device()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


def profiled_s(*events):
    cl.wait_for_events(events)
    return sum(event.profile.end - event.profile.start for event in events) / 1e9


def test_a_200_ms_kernel_returns_at_once_and_is_timed_by_the_device(device, folder):
    rounds = int(5e6 * 0.2 / profiled_s(device.spin(5_000_000)))
    gate = cl.UserEvent(device.context)  # were pyxphi to wait, this test would never end

    @pyxphi.offload("k")
    def launch():
        return device.spin(rounds, wait_for=[gate])

    with pyxphi.record(folder):
        event = launch()
        with pyxphi.region("running"):
            gate.set_status(cl.command_execution_status.COMPLETE)
            event.wait()
    k = offloads_of(folder)["k"]
    assert k["device_s"] == pytest.approx(profiled_s(event), rel=1e-4)
    assert (k["transfer_s"], k["bytes_to_device"], k["device_timing"]) == (0, 0, ["device events"])
    [interval] = intervals_of(folder)
    assert event_of(folder, "k")["start_ns"] <= interval["start_ns"]
    assert interval["end_ns"] <= event_of(folder, "running")["end_ns"]
    track = device_tracks(rank_of(folder))[interval["track"]]
    assert (track.api, track.device) == ("opencl", device.queue.device.name.strip())


def test_every_command_counts_whatever_is_returned(device, folder):
    data, events = np.zeros(1000, np.float32), []

    @pyxphi.offload
    def step(queue):
        with pyxphi.transfer(to_device=data):
            events.append(cl.enqueue_copy(queue, device.buffer, data, is_blocking=False))
        events.extend([device.spin(), device.spin()])
        pyxphi.kernel(event=events[-1])
        events.append(enqueue_nd_range_kernel(queue, device.kernel, (1,), None))
        pyxphi.transfer(from_device=40)
        events.append(cl.enqueue_copy(queue, data[:10], device.buffer))
        return events[2]

    with pyxphi.record(folder):
        device.spin()
        step(device.queue)
    figures = offloads_of(folder)["step"]
    assert (figures["bytes_to_device"], figures["bytes_from_device"]) == (4000, 40)
    assert figures["device_s"] == pytest.approx(profiled_s(*events[1:4]), rel=1e-4)
    assert figures["transfer_s"] == pytest.approx(profiled_s(events[0], events[4]), rel=1e-3)
    assert cl.enqueue_nd_range_kernel is enqueue_nd_range_kernel is NATIVE["enqueue"]


def test_arrays_and_rectangles_have_exact_bytes(device, folder):
    origins = {"buffer_origin": (0, 0), "host_origin": (0, 0)}
    with pyxphi.record(folder), pyxphi.offload("k"):
        array = pyopencl.array.to_device(device.queue, np.ones(100, np.float32))
        assert array.copy().get().sum() == 100
        cl.enqueue_copy(device.queue, device.buffer, np.zeros(64), region=(16, 3), **origins)
    k = offloads_of(folder)["k"]
    assert (k["bytes_to_device"], k["bytes_from_device"]) == (448, 400)
    assert intervals_of(folder)["activity"].tolist() == [1, 0, 2, 1]


def test_a_queue_without_a_profile_gives_bytes_and_no_times(device, folder):
    queue = cl.CommandQueue(device.context)
    with pyxphi.record(folder), pyxphi.offload("k"):
        cl.enqueue_copy(queue, device.buffer, np.zeros(8))
        device.spin(queue=queue).wait()
    k = offloads_of(folder)["k"]
    assert "PROFILING_ENABLE" in why_not(k, "device_s") == why_not(k, "transfer_s")
    assert k["bytes_to_device"] == 64
    assert not intervals_are_whole(rank_of(folder))


def test_commands_of_native_code_are_timed_or_null(device, folder):
    returned = pyxphi.offload("returned")(device.spin_natively)

    @pyxphi.offload
    def hidden(queue):
        device.spin_natively()

    with pyxphi.record(folder):
        returned_s = profiled_s(returned())
        with pyxphi.offload("markers", queue=device.queue):
            marked = device.spin_natively()
        hidden(device.queue)
        with pyxphi.offload("threaded"), ThreadPoolExecutor(1) as pool:
            pool.submit(device.spin)
        device.queue.finish()
    figures = offloads_of(folder)
    assert figures["returned"]["device_s"] == pytest.approx(returned_s, rel=1e-4)
    assert why_not(figures["returned"], "bytes_to_device")
    assert figures["markers"]["device_s"] >= profiled_s(marked)
    for name in ("hidden", "threaded"):
        assert "no command was seen" in why_not(figures[name], "device_s")


def test_copies_without_a_size_are_unknown_until_declared(device, folder):
    @pyxphi.offload
    def creates(data):
        cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
        device.spin()

    with pyxphi.record(folder):
        creates(np.zeros(4))
        with pyxphi.offload("maps", kind="transfer"), pyxphi.transfer(from_device=16):
            cl.enqueue_map_buffer(device.queue, device.buffer, cl.map_flags.READ, 0, (4,), "f4")
    figures = offloads_of(folder)
    assert "host pointer" in why_not(figures["creates"], "bytes_to_device")
    assert figures["maps"]["bytes_from_device"] == 16
    assert "mapping" in why_not(figures["maps"], "transfer_s")


def test_an_outer_offload_takes_no_launch_time_for_device_time(device, folder):
    with pyxphi.record(folder), pyxphi.offload("outer"):
        time.sleep(0.01)
        event = pyxphi.offload("inner")(device.spin)()
    assert offloads_of(folder)["outer"]["device_s"] == pytest.approx(profiled_s(event), rel=1e-4)


def test_backlog_and_final_wait_are_bounded(device, folder, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_OUTSTANDING", 3)
    monkeypatch.setattr(backlog, "FINAL_WAIT_S", 0.05)
    gate = cl.UserEvent(device.context)
    with pyxphi.record(folder):
        for name in ("stuck", "stuck", "stuck", "beyond"):
            with pyxphi.offload(name):
                device.spin(1, wait_for=[gate])
    gate.set_status(cl.command_execution_status.COMPLETE)
    device.queue.finish()
    figures = offloads_of(folder)
    assert "had not finished" in why_not(figures["stuck"], "device_s")
    assert "too many" in why_not(figures["beyond"], "device_s")


def test_a_killed_run_keeps_finished_kernels(device, tmp_path, folder):
    script = write_script(
        tmp_path,
        """
        import time, pyxphi
        from tests.devices.test_opencl import Device, profiled_s
        launch = pyxphi.offload("k")(Device().spin)
        print(profiled_s(*[launch() for _ in range(5)]), flush=True)
        time.sleep(300)
        """,
    )
    root = {"PYTHONPATH": PROJECT_ROOT}
    with started(*PYXPHI, "record", "-o", folder, script, env=root) as process:
        truth_s = float(process.stdout.readline())
        wait_until(lambda: sum(map(len, device_intervals(rank_of(folder)))) >= 5)
        os.kill(process.pid, signal.SIGKILL)
    assert offloads_of(folder)["k"]["device_s"] == pytest.approx(truth_s, rel=1e-3)
    assert len(intervals_of(folder)) == 5


def test_identities_are_read_through_the_loader(device, monkeypatch):
    """PoCL has neither extension, so another property stands in for their sixteen bytes."""
    profile = b"FULL_PROFILE\0\0\0\0"
    monkeypatch.setattr(opencl, "_DEVICE_UUID", cl.device_info.PROFILE)
    monkeypatch.setattr(opencl, "_PCI_BUS_INFO", cl.device_info.PROFILE)
    extensions, handle = "cl_khr_device_uuid cl_khr_pci_bus_info", device.queue.device.int_ptr
    gpu = types.SimpleNamespace(name="GPU", type=4, extensions=extensions, int_ptr=handle)
    gpu.vendor_id = 0x10DE
    assert opencl.describe(gpu).identity == f"GPU-{uuid.UUID(bytes=profile)}"
    gpu.vendor_id = 0x1002
    assert opencl.describe(gpu).identity == "4c4c5546:4f52505f:454c4946.0"
