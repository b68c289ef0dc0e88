"""RAPL through powercap, on Intel and AMD."""

import re
from dataclasses import dataclass
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import sysfs
from pyxphi.sensors.sensor import MS, DeniedError, Sensor, Settings, file_sensor

# The second interface shows packages of the first again, under the same names.
_INTERFACES = ("intel-rapl", "intel-rapl-mmio")
_COVERS: dict[str, Covers] = {"package": "cpu", "dram": "memory", "psys": "platform"}


@dataclass(frozen=True)
class _Zone:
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
    interfaces = [zones for name in _INTERFACES if (zones := _zones(root, name))]
    if not interfaces and sysfs.entries(root, r"intel-rapl:.*"):
        raise DeniedError(
            f"{root} lists RAPL zones whose files are hidden, as in a container",
            "mount the host's /sys in the container, and name that folder in PYXPHI_SYSFS",
        )
    if not interfaces:
        raise UnavailableError(
            f"{root} has no RAPL zone",
            "on a real Intel or AMD machine, ask an administrator for `modprobe intel_rapl_msr`; "
            "virtual machines have none",
        )
    usable = [zones for zones in interfaces if _shows_a_package(zones)]
    usable = usable or [zones for zones in interfaces if _has_no_package_to_show(zones)]
    if not usable:
        folders = root / "intel-rapl:*"
        raise sysfs.denied("RAPL", folders / "energy_uj", folders / "max_energy_range_uj")
    # An unreadable zone is kept, so that the log shows what the total lacks.
    return [_sensor(zone, usable[0]) for zone in usable[0]]


def _shows_a_package(zones: list[_Zone]) -> bool:
    return any(zone.domain == "package" and sysfs.is_readable(zone.counter) for zone in zones)


def _has_no_package_to_show(zones: list[_Zone]) -> bool:
    return all(zone.domain != "package" and sysfs.is_readable(zone.counter) for zone in zones)


def _zones(root: Path, interface: str) -> list[_Zone]:
    zones: dict[str, _Zone] = {}
    for folder in sysfs.entries(root, rf"{interface}:[0-9a-f]+"):
        top = _Zone(folder, _label(folder), None)
        # A subzone is listed beside its parent and inside it; a container may show only one.
        pattern = rf"{folder.name}:[0-9a-f]+"
        subfolders = [*sysfs.entries(root, pattern), *sysfs.entries(folder, pattern)]
        for zone in (top, *(_Zone(each, _label(each), top.label) for each in subfolders)):
            if top.label and zone.label and zone.counter.exists():
                zones.setdefault(zone.name, zone)
    return list(zones.values())


def _label(folder: Path) -> str:
    return sysfs.table_name(sysfs.text_of(folder / "name"))


def _sensor(zone: _Zone, zones: list[_Zone]) -> Sensor:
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
