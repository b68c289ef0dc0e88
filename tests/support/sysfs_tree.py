"""Real files, laid out as the kernel lays out power sensors."""

import os
from pathlib import Path

PACKAGE_RANGE_UJ = 262143328850
DRAM_RANGE_UJ = 65712999613


def write(path, text):
    """All at once, as a reader of sysfs sees it."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(f"{text}\n")
    os.replace(draft, path)
    return path


def rapl_zone(root, zone, name, energy_uj=0, range_uj=PACKAGE_RANGE_UJ):
    """`zone` is such as "intel-rapl:0:1". Returns the counter's path."""
    interface, *numbers = zone.split(":")
    listing = Path(root, "class/powercap")
    folder = Path(root, "devices/virtual/powercap", interface)
    write(folder / "enabled", 1)
    if not (listing / interface).exists():
        listing.mkdir(parents=True, exist_ok=True)
        (listing / interface).symlink_to(folder)
    for depth in range(len(numbers)):
        folder /= ":".join([interface, *numbers[: depth + 1]])
    write(folder / "name", name)
    if range_uj is not None:
        write(folder / "max_energy_range_uj", range_uj)
    (folder / "subsystem").symlink_to(listing)
    (folder / "device").symlink_to(folder.parent)
    (listing / zone).symlink_to(folder)
    return write(folder / "energy_uj", energy_uj)


def rapl_limits(root, zone, name, enabled=1):
    """A package rated at 150 W, with a short-term limit above that. Returns its folder."""
    folder = rapl_zone(root, zone, name).parent
    write(folder / "enabled", enabled)
    for number, (term, watts) in enumerate({"long_term": 150, "short_term": 180}.items()):
        write(folder / f"constraint_{number}_name", term)
        for file in ("power_limit_uw", "max_power_uw"):
            write(folder / f"constraint_{number}_{file}", watts * 10**6)
    return folder


def hwmon_chip(root, number, name, files, address=None, in_device=False):
    """Returns the folder with the files. `address` puts the chip on the PCI bus."""
    entry = Path(root, "class/hwmon", f"hwmon{number}")
    folder = entry / "device" if in_device else entry
    for file, text in {"name": name, **files}.items():
        write(folder / file, text)
    if address:
        device = Path(root, "devices/pci0000:00", address)
        device.mkdir(parents=True, exist_ok=True)
        (entry / "device").symlink_to(device)
    return folder


def acpi_meter(root, number, label, watts, in_device=True, interval_ms=50):
    files = {
        "power1_average": round(watts * 10**6),
        "power1_oem_info": label,
        "power1_average_interval": interval_ms,
    }
    return hwmon_chip(root, number, "power_meter", files, in_device=in_device) / "power1_average"


def amd_gpu(root, number, watts, product=None, address=None, **files):
    """Without `watts` it has no power file. Higher numbers come earlier on the bus."""
    if watts is not None:
        files = {"power1_input": round(watts * 10**6), "power1_label": "PPT", **files}
    chip = hwmon_chip(root, number, "amdgpu", files, address or f"0000:{0xF0 - number:x}:00.0")
    if product:
        write(chip / "device/device", product)
    return chip


def cpu_sockets(root, *sockets):
    """Gives CPU n the nth socket."""
    for cpu, socket in enumerate(sockets):
        write(Path(root, f"devices/system/cpu/cpu{cpu}/topology/physical_package_id"), socket)


def phi_text(watts):
    """The connectors add up to `watts`. Every other field differs from that, as it may."""
    pcie, small = watts // 3, watts // 4
    totals = (watts + 5, watts + 7, watts, watts + 90, pcie, small, watts - pcie - small)
    rails = ("38000000 0 869000", "32000000 0 1000000", "33000000 0 1501000")
    return "\n".join([*(f"{each * 1_000_000}" for each in totals), *rails])


def phi_file(root, watts):
    return write(Path(root, "class/micras/power"), phi_text(watts))
