"""`pyxphi calibrate` from end to end, on simulated hardware that follows the real load."""

import json

import pytest

import pyxphi
from tests.support import loaded_node as hardware
from tests.support.launch import PYXPHI, run, write_script
from tests.support.loaded_node import Meter, loaded_node

PACKAGE = Meter("package", period_s=0.001, delay_s=0.012, filter_s=0.02)
PLATFORM = Meter(
    "platform", period_s=0.1, delay_s=0.0434, window_s=0.025, filter_s=0.012, noise_w=4
)
GPU = Meter("gpu", period_s=0.1, delay_s=0.02, window_s=0.25, filter_s=0.04, noise_w=1)
DRAM = Meter("dram")
METERS = {"package-0": PACKAGE, "acpi-meter-0": PLATFORM, "amdgpu-03:00.0": GPU}
PLATFORM_IDLE_W = hardware.HOST_IDLE_W + hardware.DRAM_W + hardware.GPU_IDLE_W

# Each phase is as long as the platform meter's delay, so the readings of one fall into the other.
# The loop starts before the recording, and the meter's noise hides the jitter of waking up. Either
# would give the order away.
LOOP = f"""
    import sys, time
    import pyxphi

    def loop(seconds):
        end_s = time.monotonic() + seconds
        while (now_s := time.monotonic()) < end_s:
            count = now_s // {PLATFORM.delay_s}
            edge_s = (count + 1) * {PLATFORM.delay_s}
            with pyxphi.region("rest" if count % 2 else "work"):
                time.sleep(edge_s - now_s if count % 2 else 0)
                while time.monotonic() < edge_s:
                    pass

    loop(0.3)
    with pyxphi.record(sys.argv[1]):
        loop(5)
"""


class Calibrations:
    """Calibrates on request. A fixture's value would outlive a stall that spoiled it."""

    def __init__(self, folders, with_cuda):
        self._folders, self._with_cuda = folders, with_cuda
        self.latest = None

    def make(self):
        folder = self._folders.mktemp("calibration")
        with loaded_node(folder / "sys", [*METERS.values(), DRAM]) as node:
            command = *PYXPHI, "calibrate", "--json", "--duration-s", 20, "-o", folder / "node.json"
            env = {**node.env, **self._with_cuda, "PYXPHI_CALIBRATION": folder / "node.json"}
            self.latest = json.loads(run(*node.launcher, *command, env=env).stdout)
        return self.latest


@pytest.fixture(scope="module")
def calibrations(tmp_path_factory, with_cuda):
    return Calibrations(tmp_path_factory, with_cuda)


@pytest.mark.repeats_on_stall(limit_ms=10)
def test_calibrate_recovers_each_response(calibrations):
    printed = calibrations.make()
    sensors = {sensor["name"]: sensor for sensor in printed["sensors"]}
    idle_w = {PACKAGE: hardware.HOST_IDLE_W, PLATFORM: PLATFORM_IDLE_W, GPU: hardware.GPU_IDLE_W}
    for name, meter in METERS.items():
        found = sensors[name]["calibration"]
        assert found, sensors[name]
        for key, tolerance_s in {"delay_s": 0.005, "window_s": 0.015, "filter_s": 0.008}.items():
            assert found[key] == pytest.approx(getattr(meter, key), abs=tolerance_s), (name, key)
        assert found["idle_w"] == pytest.approx(idle_w[meter], abs=5), name
    for name in ("acpi-meter-0", "amdgpu-03:00.0"):
        assert sensors[name]["period_s"] == pytest.approx(METERS[name].period_s, rel=0.02)

    cpu_w = hardware.HOST_IDLE_W + hardware.THREAD_W * len(hardware.CPUS)
    for name, load, true_w in [
        ("package-0", "cpu", cpu_w),
        ("package-0", "memory", hardware.HOST_IDLE_W + hardware.THREAD_W),
        ("amdgpu-03:00.0", "gpu", hardware.GPU_BUSY_W),
    ]:
        (check,) = [each for each in sensors[name]["checks"] if each["load"] == load]
        assert check["steady_w"] == pytest.approx(true_w, rel=0.05), (name, load)
        assert check["energy_j"] == pytest.approx(true_w * check["short_s"], rel=0.05), (name, load)

    (dram,) = [sensor for sensor in sensors.values() if sensor["kind"]["domain"] == "dram"]
    assert (dram["calibration"], dram["reason"]) == (None, "no load moved it")
    assert printed["machine"]["loaded_gpus"] == ["Stand-in"]


def test_the_folder_holds_the_log_and_a_copy_of_the_file(calibrations):
    printed = dict(calibrations.latest or calibrations.make())
    file, recording = printed.pop("file"), pyxphi.load(printed.pop("folder"))
    names = sorted(path.name for path in recording.folder.iterdir())
    assert names == ["calibration.json", "rank-00000.h5"]
    assert recording.complete
    for path in (file, recording.folder / "calibration.json"):
        with open(path) as opened:
            assert json.load(opened) == printed


@pytest.mark.repeats_on_stall(limit_ms=10)
def test_the_file_settles_a_loop_whose_phases_could_be_swapped(calibrations, tmp_path):
    file = (calibrations.latest or calibrations.make())["file"]
    script = write_script(tmp_path, LOOP)
    with loaded_node(tmp_path / "sys", [PLATFORM]) as node:
        for name, variables in {"plain": {}, "calibrated": {"PYXPHI_CALIBRATION": file}}.items():
            run(*node.launcher, PYXPHI[0], script, tmp_path / name, env=node.env | variables)
    plain, calibrated = (pyxphi.load(tmp_path / name).summary() for name in ("plain", "calibrated"))
    (without,), (with_file,) = plain["energy"]["sensors"], calibrated["energy"]["sensors"]
    assert not without["response"]["calibrated"]
    assert with_file["response"]["calibrated"]
    for name, true_w in {
        "rest": PLATFORM_IDLE_W,
        "work": PLATFORM_IDLE_W + hardware.THREAD_W,
    }.items():
        assert without["regions"][name]["method"] == "unresolved"
        true_j = true_w * calibrated["regions"][name]["total_s"]
        assert with_file["regions"][name]["energy_j"] == pytest.approx(true_j, rel=0.08)
