"""Trees as users have posted them, recorded for real while their counters step."""

import os
import shutil
import tempfile
from pathlib import Path

import h5py
import pytest

from pyxphi.errors import UnavailableError
from pyxphi.recording.options import resolve_options
from pyxphi.sensors import gpu_hwmon, perf_power, phi
from pyxphi.sensors.live import Meter, survey
from tests.support.needs import need
from tests.support.power import (
    NEEDS_A_RUN_WITHOUT_GAPS,
    by_name,
    counted,
    energy_of,
    mean_watts,
    record_steps,
    window_s,
)
from tests.support.sysfs_tree import (
    DRAM_RANGE_UJ,
    acpi_meter,
    amd_gpu,
    cpu_sockets,
    hwmon_chip,
    phi_file,
    rapl_zone,
    write,
)

pytestmark = NEEDS_A_RUN_WITHOUT_GAPS


def rapl_run(root, folder, zones, **options):
    """`zones` gives each zone's name and the joules that it draws during the recording."""
    counters = {rapl_zone(root, zone, name): joules for zone, (name, joules) in zones.items()}

    def draw():
        for path, joules in counters.items():
            write(path, round(joules * 1e6))

    return record_steps(folder, draw, sysfs=root, **options)


TREES = {
    "psys and children are not added": (
        {
            "0": ("package-0", 3.78),
            "0:0": ("core", 0.84),
            "0:1": ("uncore", 0.21),
            "1": ("psys", 9.61),
        },
        3.78,
    ),
    "Intel dies count apart": ({"0": ("package-0-die-0", 60), "1": ("package-0-die-1", 70)}, 130),
    "the socket is in the name": (
        {"0": ("package-0", 100), "1": ("psys", 400), "2": ("package-1", 120)},
        220,
    ),
    "every socket has its dram": (
        {
            f"{n}{sub}": (name.format(n), 4)
            for n in range(4)
            for sub, name in (("", "package-{}"), (":0", "dram"))
        },
        32,
    ),
    "dram lies outside the package": ({"0": ("package-15", 100), "0:2": ("dram", 20)}, 120),
    "AMD's core is a single core": ({"0": ("package-0", 167), "0:0": ("core", 2.6)}, 167),
    "the kernel has scaled dram": ({"0": ("package-0", 1), "0:0": ("dram", 61)}, 62),
    "psys alone stands for the node": ({"0": ("psys", 9.61)}, 9.61),
    "zones are numbered in hexadecimal": ({"9": ("package-9", 1), "a": ("package-10", 2)}, 3),
}


@pytest.mark.parametrize(("zones", "host_j"), TREES.values(), ids=TREES)
def test_every_joule_of_a_rapl_tree_is_counted_once(root, folder, zones, host_j):
    energy = rapl_run(root, folder, {f"intel-rapl:{key}": zone for key, zone in zones.items()})
    assert energy["total_j"] == energy["host_j"] == pytest.approx(host_j)
    assert (energy["source"], energy["accelerator_j"]) == ("measured", None)
    shown_j = [each["energy_j"] for each in energy["sensors"]]
    assert sorted(shown_j) == pytest.approx(sorted(joules for _, joules in zones.values()))


def test_amd_dies_mirror_one_counter(root, folder):
    first, second = (rapl_zone(root, f"intel-rapl:{n}", f"package-0-die-{n}") for n in (0, 1))
    second.unlink()
    second.symlink_to(first)
    energy = record_steps(folder, lambda: write(first, 68_000_000), sysfs=root)
    assert energy["total_j"] == energy["host_j"] == pytest.approx(68)
    assert [each["energy_j"] for each in energy["sensors"]] == pytest.approx([68, 68])


def test_a_package_seen_through_two_interfaces_is_read_once(root, folder):
    zones = {"intel-rapl:0": ("package-0", 3.93), "intel-rapl-mmio:0": ("package-0", 3.78)}
    assert rapl_run(root, folder, zones)["total_j"] == pytest.approx(3.93)


def test_wraps_resets_and_failed_reads_at_once(root, folder):
    first = rapl_zone(root, "intel-rapl:0", "package-0", 261439000000)
    dram = rapl_zone(root, "intel-rapl:0:0", "dram", 65712000000, DRAM_RANGE_UJ)
    second = rapl_zone(root, "intel-rapl:1", "package-1", 4000000000, range_uj=None)

    def fail():
        dram.unlink()
        write(second, 10000)

    def go_on():
        write(first, 708000000)
        write(dram, 1000000)
        write(second, 5010000)

    energy = record_steps(folder, fail, go_on, sysfs=root)
    assert energy["total_j"] == pytest.approx(1412.328850 + 1.999613 + 5)
    assert not energy["complete"]
    assert "of readings from package-1" in energy["notes"][0]
    gaps = {(gap["sensor"], gap["bridged"]) for gap in energy["gaps"]}
    assert gaps >= {("package-0-dram", True), ("package-1", False)}


def test_a_host_sensor_that_never_answers_gives_way_to_the_model(root, folder, capfd):
    write(rapl_zone(root, "intel-rapl:0", "package-0"), "N/A")
    energy = record_steps(folder, sysfs=root)
    assert (energy["source"], counted(energy)) == ("modelled", ["model"])
    assert by_name(energy)["package-0"]["energy_j"] is None
    assert capfd.readouterr().err.count("package-0 (") == 1


def test_a_counter_that_stands_still_is_not_zero_joules(root, folder):
    rapl_zone(root, "intel-rapl:0", "package-0", 5)
    energy = record_steps(folder, sysfs=root, power="rapl")
    assert energy["total_j"] is None
    assert energy["gaps"][0]["cause"] == "the counter stood still"


def test_a_named_back_end_that_is_absent_is_not_replaced_by_the_model(root, folder, capfd):
    energy = record_steps(folder, sysfs=root, power="cray")
    assert (energy["total_j"], energy["source"]) == (None, None)
    assert "pm_counters does not exist" in capfd.readouterr().err


@pytest.fixture
def public_root():
    """Root sees no mode bits, so the test looks as another user, for whom pytest has no folder."""
    top = Path(tempfile.mkdtemp())
    top.chmod(0o755)
    yield top
    shutil.rmtree(top)


def test_rapl_for_root_only_is_named_with_the_remedy_and_perf_is_tried(public_root):
    rapl_zone(public_root, "intel-rapl:0", "package-0").chmod(0o000)
    options = resolve_options({"sysfs": public_root, "power": "rapl,perf,model"})
    survey(options, 0)  # loads all that is needed while it may still be read
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        statuses = {status.name: status for status in survey(options, 0.02)}
    finally:
        os.seteuid(user)
    assert statuses["rapl"].reason == "RAPL exists, but this user may not read it"
    assert (
        f"chmod a+r {public_root}/class/powercap/intel-rapl:*/energy_uj" in statuses["rapl"].remedy
    )
    assert "no energy event" in statuses["perf"].reason
    assert statuses["model"].readings[0].power_w > 0


def power_pmu(root, event="0x00"):
    """The kernel's software PMU in the power PMU's place: its CPU clock, scaled to 100 W."""
    pmu = root / "bus/event_source/devices/power"
    cpu = min(os.sched_getaffinity(0))
    for file, text in {"type": 1, "cpumask": f"{cpu},{cpu}"}.items():
        write(pmu / file, text)
    for name, scale in {"pkg": 1e-7, "cores": 6e-8, "ram": 1e-8, "psys": 9e-7}.items():
        write(pmu / f"events/energy-{name}", f"event={event}")
        write(pmu / f"events/energy-{name}.scale", scale)
    paranoia = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    need(os.geteuid() == 0 or paranoia <= 0, "CPU-wide perf events need root")
    return pmu


@pytest.mark.repeats_on_stall(limit_ms=2)
def test_the_perf_pmu_gives_each_package_and_its_dram(root, folder):
    power_pmu(root)
    energy = record_steps(folder, *[lambda: None] * 20, sysfs=root)
    assert counted(energy) == [f"perf-package-{n}{part}" for n in "01" for part in ("", "-dram")]
    assert energy["total_j"] == pytest.approx(220 * window_s(folder), rel=0.01)


def test_the_perf_pmu_stands_in_for_a_powercap_that_proves_mute(root, folder):
    power_pmu(root)
    write(rapl_zone(root, "intel-rapl:0", "package-0"), "N/A")
    assert counted(record_steps(folder, sysfs=root))[0] == "perf-package-0"
    statuses = {each.name: each for each in survey(resolve_options({"sysfs": root}), 0.02)}
    assert (statuses["perf"].readings[0].name, "model" in statuses) == ("perf-package-0", False)


@pytest.mark.parametrize(
    ("vendor", "events", "sockets", "counter_count"),
    [
        ("0002", ["pkg"], (0, 0), 1),
        ("0002", ["pkg"], (0, 1), 2),
        (None, ["pkg"], (0, 0), 1),
        ("0000", ["pkg"], (0, 0), 2),
        (None, ["pkg", "ram"], (0, 0), 2),
    ],
    ids=["AMD dies", "AMD sockets", "AMD by its events", "Intel dies", "Intel by its events"],
)
def test_perf_has_a_counter_for_each_amd_socket_and_each_intel_die(
    root, vendor, events, sockets, counter_count
):
    need(os.cpu_count() > 1, "two CPUs are needed")
    pmu = power_pmu(root)
    write(pmu / "cpumask", "0,1")
    for name in {"pkg", "cores", "ram", "psys"} - set(events):
        (pmu / f"events/energy-{name}").unlink()
    cpu_sockets(root, *sockets)
    if vendor:
        write(root / "devices/system/cpu/modalias", f"cpu:type:x86,ven{vendor}fam0019mod0011")
    with Meter(resolve_options({"sysfs": root})) as meter:
        power_w = meter.measured_power_w(0.1)
    assert power_w == pytest.approx(counter_count * (100 + 10 * ("ram" in events)), rel=0.1)


def test_a_perf_pmu_that_stands_still_is_unavailable(root):
    power_pmu(root, event="0x09")  # the dummy event
    with pytest.raises(UnavailableError, match="stands still"):
        perf_power.find(resolve_options({"sysfs": root}))


def test_amd_energy_adds_sockets_and_no_cores(root, folder):
    labels = {
        "energy1_label": "Ecore000",
        "energy10_label": "Esocket0",
        "energy11_label": "Esocket1",
    }
    chip = hwmon_chip(
        root, 3, "amd_energy", {**labels, **{f"energy{n}_input": 2**40 for n in (1, 10, 11)}}
    )

    def draw():
        for number, joules in {1: 3, 10: 100, 11: 120}.items():
            write(chip / f"energy{number}_input", 2**40 + joules * 10**6)

    assert record_steps(folder, draw, sysfs=root)["total_j"] == pytest.approx(220)


@pytest.mark.parametrize("in_device", [True, False])
def test_an_acpi_meter_stands_for_a_node_without_rapl(root, folder, in_device):
    acpi_meter(root, 0, "", 400, in_device)
    amd_gpu(root, 1, 150)
    assert mean_watts(root, folder) == [400, 250, 150]


def test_hsmp_gives_each_socket_of_an_epyc(root, folder):
    for number, watts in ((4, 180), (5, 210)):
        hwmon_chip(root, number, "amd_hsmp_hwmon", {"power1_input": watts * 10**6})
    assert mean_watts(root, folder) == [390, 390, None]


def test_vera_counts_each_sockets_total_and_nothing_that_is_not_watts(root, folder):
    meters = {
        "Total CPU Energy In uJ": 900,
        "CPU Rail Power in uW": 70,
        "Chipthrot DDR Throttle (samples x1000)": 30,
        "DRAM Power in uW": 8,
        "Total Power in uW": 150,
    }
    for socket in (0, 1):
        for number, (label, watts) in enumerate(meters.items()):
            acpi_meter(root, 5 * socket + number, f"{label} socket {socket}", watts + socket)
    assert mean_watts(root, folder) == [301, 301, None]
    assert len(energy_of(folder)["sensors"]) == 6


def test_an_acpi_meter_of_one_component_is_not_taken_for_the_node(root, folder):
    acpi_meter(root, 0, "CPU0 Power", 90)
    acpi_meter(root, 1, "Intel(R) Node Manager", 400)
    assert mean_watts(root, folder)[0] == 400


def test_an_acpi_meter_is_not_added_to_rapl(root, folder):
    acpi_meter(root, 0, "", 400)
    assert rapl_run(root, folder, {"intel-rapl:0": ("package-0", 7)})["total_j"] == pytest.approx(7)


@pytest.mark.parametrize(("has_module", "total_w"), [(True, 1000), (False, 240)])
def test_grace_counts_its_outermost_meters(root, folder, has_module, total_w):
    meters = [("CPU", 80), ("SysIO", 10), ("Grace", 120), *[("Module", 500)] * has_module]
    for socket in (0, 1):
        for number, (kind, watts) in enumerate(meters):
            acpi_meter(root, 4 * socket + number, f"{kind} Power Socket {socket}", watts)
    assert mean_watts(root, folder) == [total_w, total_w, None]


def test_the_gpus_are_taken_out_of_graces_modules(root, folder):
    for socket in (0, 1):
        acpi_meter(root, socket, f"Module Power Socket {socket}", 500)
        amd_gpu(root, 2 + socket, 350)
    assert mean_watts(root, folder) == [1000, 300, 700]


@pytest.mark.parametrize("stamp", [" 1571230862955436 us", ""], ids=["stamped", "older"])
def test_crays_node_counter_includes_all_its_parts(root, folder, stamp):
    parts = {"": 1000, "cpu_": 200, "cpu0_": 200, "memory_": 50, "accel0_": 300, "accel1_": 310}
    counters = root / "cray/pm_counters"
    write(counters / "freshness", 5)
    package = rapl_zone(root, "intel-rapl:0", "package-0")
    amd_gpu(root, 0, 150)

    def show(share):
        write(package, share * 190_000_000)
        for part, joules in parts.items():
            write(counters / f"{part}energy", f"{27725 + share * joules} J{stamp}")
            write(counters / f"{part}power", f"999 W{stamp}")

    show(0)
    energy = record_steps(folder, lambda: show(1), sysfs=root)
    totals_j = [energy[f"{scope}_j"] for scope in ("total", "host", "accelerator")]
    assert totals_j == pytest.approx([1000, 390, 610])
    assert counted(energy) == ["cray-accel0", "cray-accel1", "cray-node-less-accelerators"]


@pytest.mark.parametrize(
    ("variables", "accelerator_w"),
    [
        ({}, 700),
        ({"ROCR_VISIBLE_DEVICES": "0"}, 400),  # the first on the bus
        ({"ROCR_VISIBLE_DEVICES": "GPU-c0ffee1"}, 200),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, 100),
        ({"ROCR_VISIBLE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "2"}, 100),
        ({"HIP_VISIBLE_DEVICES": ""}, None),
    ],
)
def test_only_the_jobs_amd_gpus_are_counted(root, folder, monkeypatch, variables, accelerator_w):
    for number, watts in enumerate((100, 200, 400)):
        write(amd_gpu(root, number, watts) / "device/unique_id", f"c0ffee{number}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert mean_watts(root, folder)[2] == accelerator_w


def test_an_amd_gpu_without_a_device_file_is_another_jobs(root, folder):
    for number, watts in enumerate((100, 200)):
        (amd_gpu(root, number, watts) / f"device/drm/renderD{128 + number}").mkdir(parents=True)
    write(root.parent / "dev/dri/renderD129", "")
    assert mean_watts(root, folder)[2] == 200


def test_an_apu_is_not_added_to_its_package(root, folder):
    amd_gpu(root, 0, 30, in1_label="vddnb")
    energy = rapl_run(root, folder, {"intel-rapl:0": ("package-0", 7)})
    assert (energy["total_j"], energy["accelerator_j"]) == (pytest.approx(7), None)


def test_intel_gpus_are_counted_whole_and_once(root, folder):
    chips = {
        hwmon_chip(root, 0, "i915", {"energy1_input": 0}, "0000:03:00.0") / "energy1_input": 50,
        hwmon_chip(root, 1, "i915_gt0", {"energy1_input": 0}, "0000:03:00.0") / "energy1_input": 20,
        hwmon_chip(root, 2, "xe", {"energy1_input": 0, "energy2_input": 0}, "0000:04:00.0")
        / "energy1_input": 70,
        root / "class/hwmon/hwmon2/energy2_input": 60,
    }
    energy = record_steps(
        folder, lambda: [write(p, j * 10**6) for p, j in chips.items()], sysfs=root
    )
    assert energy["accelerator_j"] == pytest.approx(120)


@pytest.mark.parametrize(
    ("mask", "hierarchy", "buses"),
    [("1", "FLAT", [3]), ("2,3", "FLAT", [4]), ("1", "COMPOSITE", [4]), ("0.1,1.0", "", [3, 4])],
)
def test_an_intel_mask_counts_tiles_or_devices(root, monkeypatch, mask, hierarchy, buses):
    for bus in (3, 4):
        chip = hwmon_chip(root, bus, "xe", {"energy1_input": 0}, f"0000:0{bus}:00.0")
        for tile in ("tile0", "tile1"):
            (chip / "device" / tile).mkdir()
    monkeypatch.setenv("ZE_AFFINITY_MASK", mask)
    monkeypatch.setenv("ZE_FLAT_DEVICE_HIERARCHY", hierarchy)
    found = gpu_hwmon.find(resolve_options({"sysfs": root}))
    assert [each.description.name for each in found] == [f"xe-0{bus}:00.0" for bus in buses]


def test_rocm_counts_in_the_order_of_the_kernels_topology(root, monkeypatch):
    for number in (0, 1):
        (amd_gpu(root, number, 100) / f"device/drm/renderD{128 + number}").mkdir(parents=True)
        node = root / f"class/kfd/kfd/topology/nodes/{9 + number}"
        write(node / "properties", f"simd_count 440\ndrm_render_minor {128 + number}")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    found = gpu_hwmon.find(resolve_options({"sysfs": root}))
    assert [each.description.device for each in found] == ["0000:f0:00.0"]  # the last on the bus


def test_the_phi_is_its_three_connectors_and_all_its_fields_are_kept(root, folder):
    numbers = [119, 118, 121, 189, 34, 33, 54]
    rails = ["38000000 0 869000", "32000000 0 1000000", "33000000 0 1501000"]
    path = write(root / "class/micras/power", "\n".join([*(f"{n}000000" for n in numbers), *rails]))
    assert mean_watts(root, folder)[2] == 121
    with h5py.File(folder / "rank-00000.h5") as log:
        row = log["power/phi"][0]
    assert [row[field] for field in phi.FIELDS] == list(map(int, path.read_text().split()))


def test_a_total_with_a_modelled_host_is_modelled(root, folder):
    phi_file(root, 100)
    energy = record_steps(folder, sysfs=root)
    assert (energy["source"], counted(energy)) == ("modelled", ["model", "phi"])


def test_the_live_meter_gives_measured_power_only(root):
    options = resolve_options({"sysfs": root})
    with Meter(options) as meter:
        assert meter.measured_power_w(0.01) is None
    acpi_meter(root, 0, "", 400)
    phi_file(root, 100)
    with Meter(options) as meter:
        assert meter.measured_power_w(0.01) == pytest.approx(400)
