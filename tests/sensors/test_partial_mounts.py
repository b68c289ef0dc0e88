"""Containers that show only a part of /sys, or show it in another layout."""

import shutil

import pytest

from pyxphi.recording.options import resolve_options
from pyxphi.sensors import back_ends
from tests.support.power import NEEDS_A_RUN_WITHOUT_GAPS, has_note, record_steps
from tests.support.sysfs_tree import cpu_sockets, rapl_zone, write

pytestmark = NEEDS_A_RUN_WITHOUT_GAPS

CHIPS = {
    "pci0000:00/0000:00:01.1/0000:c1:00.0/hwmon/hwmon7": ("amdgpu", "power1_average"),
    "LNXSYSTM:00/LNXSYBUS:00/ACPI000D:01/hwmon/hwmon2": ("power_meter", "power1_average"),
    "platform/AMDI0097:01/hwmon/hwmon3": ("amd_hsmp_hwmon", "power1_input"),
}
NAMES = {"package-0", "package-0-dram", "amdgpu-c1:00.0", "acpi-meter-1", "hsmp-socket-1"}


@pytest.fixture
def whole(root):
    """A whole sysfs, with the kernel's relative links."""
    rapl_zone(root, "intel-rapl:0", "package-0")
    rapl_zone(root, "intel-rapl:0:0", "dram")
    (root / "class/hwmon").mkdir()
    for path, (name, file) in CHIPS.items():
        chip = write(root / "devices" / path / "name", name).parent
        write(chip / file, 100_000_000)
        (chip / "device").symlink_to(f"../../../{chip.parent.parent.name}")
        (root / "class/hwmon" / chip.name).symlink_to(f"../../devices/{path}")
    return root


def names_in(root):
    options = resolve_options({"sysfs": root, "power": "rapl,hwmon"})
    found = back_ends.sensors_of(back_ends.look(back_ends.chosen(options), options))
    return {each.description.name for each in found}


def test_sensors_have_the_same_names_without_their_classes(whole):
    assert names_in(whole) == NAMES
    shutil.rmtree(whole / "class")
    assert names_in(whole) == NAMES


def test_the_devices_are_not_searched_where_the_kernel_has_no_hwmon(whole):
    shutil.rmtree(whole / "class/hwmon")
    assert names_in(whole) == NAMES
    (whole / "class/mem").mkdir()
    assert names_in(whole) == {"package-0", "package-0-dram"}


def test_sensors_have_the_same_names_where_each_is_mounted_by_itself(whole, tmp_path):
    other = tmp_path / "container/sys"
    zones = whole / "devices/virtual/powercap/intel-rapl"
    shutil.copytree(zones, other / "class/powercap/intel-rapl", symlinks=True)
    for number, path in enumerate(CHIPS):
        shutil.copytree(whole / "devices" / path, other / f"class/hwmon/hwmon{number}", True)
    assert names_in(other) == NAMES


def test_links_that_lead_nowhere_are_pointed_out(whole, folder):
    shutil.rmtree(whole / "devices")
    energy = record_steps(folder, sysfs=whole)
    assert energy["source"] == "modelled"
    assert has_note(energy, "RAPL zones whose files are hidden")
    assert has_note(energy, "3 chip(s) whose files are hidden")


@pytest.mark.parametrize("evidence", ["a link", "the topology"])
def test_a_package_that_is_not_mounted_makes_the_total_partial(root, folder, evidence):
    first = rapl_zone(root, "intel-rapl:0", "package-0")
    if evidence == "a link":
        shutil.rmtree(rapl_zone(root, "intel-rapl:1", "package-1").parent)
    else:
        cpu_sockets(root, 0, 1)
    energy = record_steps(folder, lambda: write(first, 7_000_000), sysfs=root)
    assert (energy["total_j"], energy["complete"]) == (pytest.approx(7), False)
    assert has_note(energy, "lack 1 CPU socket")
