"""RAPL through powercap, on Intel and AMD."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import cpu_topology, sysfs
from pyxphi.sensors.sensor import MS, Sensor, Settings, file_sensor

# The second interface shows packages of the first again, under the same names.
_INTERFACES = ("intel-rapl", "intel-rapl-mmio")
_PLACES = ("class/powercap", "devices/virtual/powercap")
_COVERS: dict[str, Covers] = {"package": "cpu", "dram": "memory", "psys": "platform"}


class _Zone(NamedTuple):
    folder: Path
    label: str
    parent: str | None

    @property
    def name(self) -> str:
        """Every socket's memory is labelled `dram`, and a folder's number is not the socket's."""
        return f"{self.parent}-{self.label}" if self.parent else self.label

    @property
    def domain(self) -> str:
        return self.label.partition("-")[0]

    @property
    def counter(self) -> Path:
        return self.folder / "energy_uj"


def find(settings: Settings) -> list[Sensor]:
    root = settings.sysfs / "class" / "powercap"
    interfaces = [zones for name in _INTERFACES if (zones := _zones(settings, name))]
    if not interfaces and zone_folders(settings, _INTERFACES[0]):
        raise sysfs.hidden(f"{root} lists RAPL zones")
    if not interfaces:
        raise UnavailableError(
            f"{root} has no RAPL zone",
            "on a real Intel or AMD machine, ask an administrator for `modprobe intel_rapl_msr`; "
            "virtual machines have none",
        )
    usable = [zones for zones in interfaces if _shows_a_package(zones)]
    usable = usable or [zones for zones in interfaces if _has_no_package_to_show(zones)]
    if not usable:
        folders = interfaces[0][0].folder.with_name("intel-rapl:*")
        raise sysfs.denied("RAPL", folders / "energy_uj", folders / "max_energy_range_uj")
    # An unreadable zone is kept, so that the log shows what the total lacks.
    package_count = _package_count(usable[0], settings)
    return [_sensor(zone, usable[0], package_count) for zone in usable[0]]


def zone_folders(settings: Settings, interface_pattern: str) -> dict[str, Path]:
    """Returns the zones by their folders' names, from any place in which a container shows them.

    A zone is listed by its class, and lies inside its parent. It is there even if it is hidden.
    """
    found: dict[str, Path] = {}

    def search(folder: Path, pattern: str) -> None:
        paths = sysfs.entries(folder, pattern)
        for path in paths:
            if ":" in path.name and not os.path.isdir(found.get(path.name, "")):
                found[path.name] = path
        for path in paths:
            search(path, rf"{re.escape(path.name)}:[0-9a-f]+")

    for place in _PLACES:
        search(settings.sysfs / place, rf"{interface_pattern}(:[0-9a-f]+)*")
    return {name: found[name] for name in sorted(found, key=sysfs.natural_order)}


def _package_count(zones: list[_Zone], settings: Settings) -> int:
    """Counts the package zones that there should be, with those that are hidden or not mounted."""
    packages = [zone.label for zone in zones if zone.domain == "package"]
    sockets = {label.partition("-die")[0] for label in packages}
    if socket_count := cpu_topology.socket_count(settings):
        return len(packages) + max(socket_count - len(sockets), 0)
    listed = zone_folders(settings, zones[0].folder.name.partition(":")[0])
    hidden = [name for name in listed if name.count(":") == 1 and not _label(listed[name])]
    return len(packages) + len(hidden)


def _shows_a_package(zones: list[_Zone]) -> bool:
    return any(zone.domain == "package" and sysfs.is_readable(zone.counter) for zone in zones)


def _has_no_package_to_show(zones: list[_Zone]) -> bool:
    return all(zone.domain != "package" and sysfs.is_readable(zone.counter) for zone in zones)


def _zones(settings: Settings, interface: str) -> list[_Zone]:
    folders = zone_folders(settings, interface)
    labels = {name: _label(folder) for name, folder in folders.items()}
    zones: dict[str, _Zone] = {}
    for name, folder in folders.items():
        parent = labels.get(name.rpartition(":")[0], "") if name.count(":") > 1 else None
        zone = _Zone(folder, labels[name], parent)
        if zone.label and parent != "" and zone.counter.exists():
            zones.setdefault(zone.name, zone)
    return list(zones.values())


def _label(folder: Path) -> str:
    return sysfs.table_name(sysfs.text_of(folder / "name"))


def _sensor(zone: _Zone, zones: list[_Zone], package_count: int) -> Sensor:
    covers = _COVERS.get(zone.domain, "part")
    return file_sensor(
        Description(
            name=zone.name,
            family="rapl",
            covers=covers,
            reading="energy",
            value_columns=("energy_uj",),
            scale=1e-6,
            origin=str(zone.counter),
            domain=zone.domain,
            inside=zone.parent if covers == "part" else None,
            group_size=package_count if covers == "cpu" else None,
            may_mirror=_first_die(zone, zones),
            wraps_at=sysfs.integer_of(zone.folder / "max_energy_range_uj") or None,
            update_period_ns=MS,
        )
    )


def _first_die(zone: _Zone, zones: list[_Zone]) -> str | None:
    """Intel's dies count apart, while AMD's all show one counter. The readings tell which."""

    def on_any_die(name: str) -> str:
        return re.sub(r"-die-[0-9]+", "-die", name)

    first = next(each.name for each in zones if on_any_die(each.name) == on_any_die(zone.name))
    return first if first != zone.name else None
