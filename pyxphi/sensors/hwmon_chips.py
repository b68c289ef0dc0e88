"""Finds the chips of hwmon, wherever in sysfs a container shows them, and describes their files."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import sysfs
from pyxphi.sensors.sensor import MS, Sensor, Settings

_CHANNEL = r"(power|energy)[0-9]+_.+"
_CHIP = r"hwmon[0-9]+"
# The folders on the way from `devices` to the chips that pyxphi reads.
_ON_THE_WAY = rf"pci.+|{sysfs.PCI_ADDRESS}|platform|virtual|amd_.+|hwmon|[A-Z0-9]+:\w+|device:\w+"
_UNKNOWN_INTERVAL_MS = 0xFFFFFFFF  # as ACPI firmware says it


class Chip(NamedTuple):
    name: str
    entry: Path  # the folder hwmonN
    folder: Path  # with its files; older kernels keep some chips' in `device`

    @property
    def device_folder(self) -> Path:
        """Without its link, the device is the folder in whose `hwmon` the chip lies."""
        link, parent = self.entry / "device", self.entry.resolve().parent
        is_below_it = parent.name == "hwmon" and parent.parent.name not in ("class", "virtual")
        return parent.parent if is_below_it and not link.exists() else link.resolve()

    def acpi_instance(self, hardware_id: str) -> int | None:
        """Returns the number of its ACPI device, which is the same in every container."""
        instance = re.fullmatch(rf"{hardware_id}:([0-9a-f]+)", self.device_folder.name)
        return int(instance[1], 16) if instance else None


def chips(settings: Settings, name_pattern: str) -> Iterator[Chip]:
    for entry in _entries(settings):
        named = [each for each in (entry, entry / "device") if sysfs.text_of(each / "name")]
        for folder in sorted(named, key=lambda each: not sysfs.entries(each, _CHANNEL))[:1]:
            if re.fullmatch(name_pattern, name := sysfs.text_of(folder / "name")):
                yield Chip(name, entry, folder)


def find_hidden(settings: Settings) -> list[Sensor]:
    """Finds no sensors, and complains of the chips that are listed and cannot be seen."""
    listed = sysfs.entries(settings.sysfs / "class" / "hwmon", _CHIP)
    visible = {entry.name for entry in _entries(settings)} if listed else set()
    if hidden := [entry.name for entry in listed if entry.name not in visible]:
        raise sysfs.hidden(f"{listed[0].parent} lists {len(hidden)} chip(s)")
    return []


def energy_counter(name: str, family: str, covers: Covers, path: Path) -> Description:
    return Description(name, family, covers, "energy", ("energy_uj",), 1e-6, str(path))


def power_meter(name: str, family: str, covers: Covers, path: Path) -> Description:
    meter = Description(name, family, covers, "power", ("power_uw",), 1e-6, str(path))
    interval_ms = sysfs.integer_of(path.with_name(f"{path.name}_interval")) or 0
    window_ns = interval_ms * MS if 0 < interval_ms < _UNKNOWN_INTERVAL_MS else None
    return replace(meter, zero_is_failure=True, window_ns=window_ns)


def readable_sensors(found: list[Sensor]) -> list[Sensor]:
    """Unreadable ones are kept beside readable ones, so that the log shows what it lacks."""
    paths = [path for each in found if (path := Path(each.description.origin)).is_file()]
    if paths and not any(map(sysfs.is_readable, paths)):
        raise sysfs.denied(f"the hwmon sensor {found[0].description.name}", *paths)
    return found


def _entries(settings: Settings) -> list[Path]:
    """Searches the devices only where the class's own list is absent or leads nowhere."""
    listing = settings.sysfs / "class" / "hwmon"
    # Every kernel has the class `mem`, so the classes are visible, and this kernel lacks hwmon.
    if os.path.isdir(listing.with_name("mem")) and not os.path.lexists(listing):
        return []
    listed = sysfs.entries(listing, _CHIP)
    found = {entry.name: entry for entry in listed if os.path.isdir(entry)}
    if not found or len(found) < len(listed):
        found = {entry.name: entry for entry in _below(settings.sysfs / "devices")} | found
    return [found[name] for name in sorted(found, key=sysfs.natural_order)]


def _below(folder: Path) -> Iterator[Path]:
    for path in sysfs.entries(folder, f"{_CHIP}|{_ON_THE_WAY}"):
        if not os.path.islink(path):
            yield from [path] if re.fullmatch(_CHIP, path.name) else _below(path)
