"""The node's AMD and Intel GPUs, each known by its PCI address, with or without a sensor."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pyxphi.log.tables.power import INTEL_INTEGRATED_GPU
from pyxphi.sensors import hwmon_chips, sysfs
from pyxphi.sensors.sensor import Settings

_DRIVERS_BY_VENDOR = {"0x1002": "amdgpu", "0x8086": "xe"}
_MI300A = "0x74a0"


class Gpu(NamedTuple):
    driver: str
    address: str
    device_folder: Path
    chip_folder: Path | None = None

    @property
    def product(self) -> str:
        """Its PCI device ID, such as 0x74a0."""
        return sysfs.text_of(self.device_folder / "device").lower()

    @property
    def render_nodes(self) -> list[str]:
        return [path.name for path in sysfs.entries(self.device_folder / "drm", r"renderD[0-9]+")]

    @property
    def is_mi300a(self) -> bool:
        name = sysfs.text_of(self.device_folder / "product_name")
        return self.product == _MI300A or "MI300A" in name

    @property
    def is_apu(self) -> bool:
        """Every APU but the MI300A has a northbridge voltage or a slow power limit."""
        labels = map(sysfs.text_of, self.chip_files(r"(in|power)\d+_label"))
        return not {"vddnb", "slowPPT"}.isdisjoint(labels) or self.is_mi300a

    def chip_files(self, pattern: str) -> list[Path]:
        return sysfs.entries(self.chip_folder, pattern) if self.chip_folder else []


def all_gpus(settings: Settings) -> list[Gpu]:
    """Returns them in the order of the bus."""
    found: dict[str, Gpu] = {}
    # The chips of single tiles, `i915_gt0` and so on, lie inside their device and are left unread.
    for chip in hwmon_chips.chips(settings, "amdgpu|i915|xe"):
        device = chip.device_folder
        address = _address(device) or sysfs.text_of(device / "unique_id") or chip.entry.name
        found.setdefault(address, Gpu(chip.name, address, device, chip.folder))
    for node in sysfs.entries(settings.sysfs / "class" / "drm", r"renderD[0-9]+"):
        device = (node / "device").resolve()
        driver, address = _DRIVERS_BY_VENDOR.get(sysfs.text_of(device / "vendor")), _address(device)
        if driver and address not in ("", INTEL_INTEGRATED_GPU):
            found.setdefault(address, Gpu(driver, address, device))
    return [found[address] for address in sorted(found)]


def may_open(render_nodes: Iterable[str], settings: Settings) -> bool:
    """A batch system or container hides other jobs' GPUs by their device files, not in sysfs."""
    folder = sysfs.device_files(settings)
    paths = [folder / "dri" / name for name in render_nodes] if folder else []
    return not paths or any(os.access(path, os.R_OK | os.W_OK) for path in paths)


def _address(device_folder: Path) -> str:
    """A mount may have renamed the folder, and then the device's `uevent` still tells."""
    if re.fullmatch(sysfs.PCI_ADDRESS, device_folder.name):
        return device_folder.name
    uevent = sysfs.text_of(device_folder / "uevent")
    slot = re.search(rf"PCI_SLOT_NAME=({sysfs.PCI_ADDRESS})", uevent)
    return slot[1] if slot else ""
