"""Sensors whose readings cannot be right, in a recording and in `doctor`."""

import pytest

import pyxphi
from pyxphi.analysis.logs import open_run
from pyxphi.recording.options import resolve_options
from pyxphi.sensors.live import Meter
from pyxphi.sensors.survey import survey_sensors
from tests.support.power import (
    NEEDS_A_RUN_WITHOUT_GAPS,
    by_name,
    counted,
    energy_of,
    has_note,
    mean_watts,
    record_steps,
    window_s,
)
from tests.support.sysfs_tree import acpi_meter, amd_gpu, cpu_sockets, hwmon_chip, rapl_zone, write

pytestmark = NEEDS_A_RUN_WITHOUT_GAPS

ACPI_UNKNOWN_W = 4294967.295
STEADY_MODEL = {"model_idle_w": 50, "model_core_w": 0}

UNUSABLE_HOSTS = {
    "12 mW": (lambda root: amd_gpu(root, 0, 0.012, in1_label="vddnb"), "reads 12 mW"),
    "desktop graphics": (
        lambda root: amd_gpu(root, 0, 9, product="0x13c0", in1_label="vddnb"),
        "desktop Ryzen",
    ),
    "unknown": (lambda root: acpi_meter(root, 0, "", ACPI_UNKNOWN_W), "reads 4.29 MW"),
    "zero": (lambda root: acpi_meter(root, 0, "", 0), "reads 0 W"),
    "long window": (lambda root: acpi_meter(root, 0, "", 200, interval_ms=300_000), "over 300 s"),
    "frozen": (lambda root: rapl_zone(root, "intel-rapl:0", "package-0", 5), "stands still"),
    "own": (lambda root: pyxphi.add_sensor("pdu", lambda: 65535, covers="node"), "reads 65.5 kW"),
}


def checks_of(root):
    return {each.subject: each for each in survey_sensors(resolve_options({"sysfs": root}))}


@pytest.mark.parametrize(("make", "reason"), UNUSABLE_HOSTS.values(), ids=UNUSABLE_HOSTS)
def test_an_unusable_host_sensor_gives_way_to_the_model_and_doctor_agrees(
    root, folder, make, reason
):
    make(root)
    energy = record_steps(folder, sysfs=root, **STEADY_MODEL)
    assert (energy["source"], counted(energy)) == ("modelled", ["model"])
    assert energy["total_j"] == pytest.approx(50 * window_s(folder))
    (name,) = (each["name"] for each in energy["sensors"] if each["set_aside"])
    assert has_note(energy, name, "is set aside", reason)
    checks = checks_of(root)
    assert reason in checks[name].reason
    assert checks["model"].found.endswith("modelled for the host; it is in the total")


def test_the_next_measured_source_comes_before_the_model(root, folder):
    amd_gpu(root, 0, 0.012, in1_label="vddnb")
    acpi_meter(root, 1, "", 90, interval_ms=0xFFFFFFFF)  # which is ACPI's "unknown"
    assert mean_watts(root, folder) == [90, 90, None]


def test_a_meter_that_shows_less_than_it_contains_is_not_added_to_that(root, folder):
    acpi_meter(root, 0, "", 100)
    amd_gpu(root, 1, 150)
    energy = record_steps(folder, sysfs=root, **STEADY_MODEL)
    assert energy["total_j"] == pytest.approx((50 + 150) * window_s(folder))
    assert has_note(energy, "acpi-meter-0", "reads 100 W, too little to include the 150 W")


def test_a_meter_of_the_node_that_shows_less_than_the_sockets_gives_way_to_them(root, folder):
    pyxphi.add_sensor("pdu", lambda: 60, covers="node")
    acpi_meter(root, 0, "Grace Power Socket 0", 120)
    assert mean_watts(root, folder) == [120, 120, None]


def test_a_sentinel_amid_good_readings_adds_nothing(root, folder):
    meter = acpi_meter(root, 0, "", 300)
    steps = [
        lambda watts=watts: write(meter, round(watts * 1e6)) for watts in (ACPI_UNKNOWN_W, 300)
    ]
    energy = record_steps(folder, *[lambda: None] * 6, *steps, sysfs=root, power="hwmon")
    assert by_name(energy)["acpi-meter-0"]["mean_w"] == pytest.approx(300)
    assert "readings that are physically impossible" in [gap["cause"] for gap in energy["gaps"]]


def test_an_impossible_gpu_makes_the_total_partial(root, folder):
    amd_gpu(root, 0, 4294.967295)
    amd_gpu(root, 1, 150)
    assert mean_watts(root, folder)[2] == 150
    energy = energy_of(folder)
    assert not energy["complete"]
    assert has_note(energy, "lack amdgpu-f0:00.0")
    assert has_note(energy, "reads 4.29 kW")


@pytest.mark.parametrize("second_w", [0, None], ids=["impossible", "missing"])
def test_one_socket_is_never_taken_for_the_node(root, folder, second_w):
    cpu_sockets(root, 0, 0, 1, 1)
    acpi_meter(root, 0, "Total Power in uW socket 0", 150)
    if second_w is not None:
        acpi_meter(root, 1, "Total Power in uW socket 1", second_w)
    assert mean_watts(root, folder)[0] == 150
    assert not energy_of(folder)["complete"]
    with Meter(resolve_options({"sysfs": root})) as meter:
        assert meter.measured_power_w(0.01) is None


def test_a_whole_source_is_preferred_to_one_that_lacks_a_socket(root, folder):
    cpu_sockets(root, 0, 1)
    hwmon_chip(root, 0, "amd_hsmp_hwmon", {"power1_input": 180_000_000})
    acpi_meter(root, 1, "", 520)
    assert mean_watts(root, folder)[0] == 520
    assert energy_of(folder)["complete"]


def test_small_and_large_machines_are_left_alone(root, folder, tmp_path):
    amd_gpu(root, 0, 0.5, in1_label="vddnb")
    amd_gpu(root, 1, 0.2)
    pyxphi.add_sensor("led", lambda: 0.001, covers="extra")
    pyxphi.add_sensor("room", lambda: 2e6, covers="part")
    assert mean_watts(root, folder) == [0.701, 0.501, 0.2]
    large = tmp_path / "large"
    acpi_meter(large, 0, "", 15_000)
    for number in range(1, 9):
        amd_gpu(large, number, 1400)
    assert mean_watts(large, tmp_path / "large run") == [15_000, 3800, 11_200]
    assert not any(each["set_aside"] for each in energy_of(tmp_path / "large run")["sensors"])


def test_beside_a_sound_sensor_the_model_is_read_seldom_and_not_shown(root, folder):
    acpi_meter(root, 0, "", 400)
    energy = record_steps(folder, *[lambda: None] * 20, sysfs=root)
    assert list(by_name(energy)) == ["acpi-meter-0"]
    log = open_run(folder).ranks[0].log
    assert 2 <= log.length("power/model") < log.length("power/acpi-meter-0") / 4


def test_doctor_says_why_a_sound_sensor_is_not_in_the_total(root):
    for number, (kind, watts) in enumerate({"Grace": 120, "CPU": 80}.items()):
        acpi_meter(root, number, f"{kind} Power Socket 0", watts)
    acpi_meter(root, 2, "", 400)
    found = {subject: check.found for subject, check in checks_of(root).items() if check.found}
    assert found == {
        "grace-socket-0": "120.0 W measured for the host; it is in the total",
        "grace-cpu-0": "80.0 W measured for the host; it is not in the total: it lies inside "
        "grace-socket-0",
        "acpi-meter-2": "400.0 W measured for the host; it is not in the total: it overlaps "
        "grace-socket-0",
    }
