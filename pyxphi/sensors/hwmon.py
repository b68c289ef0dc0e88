"""The host's hwmon sensors: `amd_energy`, and ACPI meters, Grace's among them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import sysfs
from pyxphi.sensors.sensor import MS, Sensor, Settings, file_sensor

# A Grace meter's first word: what it covers, and the meter that contains it.
_GRACE_METERS: dict[str, tuple[str, Covers, str | None]] = {
    "Module": ("module", "module", None),
    "Grace": ("socket", "cpu", "module"),
    "CPU": ("cpu", "part", "socket"),
    "SysIO": ("sysio", "part", "socket"),
}


def find(settings: Settings) -> list[Sensor]:
    found = [*_amd_sockets(settings), *_acpi_meters(settings)]
    if not found:
        raise UnavailableError(
            f"{settings.sysfs / 'class' / 'hwmon'} has no amd_energy or ACPI power meter",
            "where the machine has a meter, ask an administrator for `modprobe acpi_power_meter`",
        )
    return readable_sensors(found)


def readable_sensors(found: list[Description]) -> list[Sensor]:
    """Unreadable ones are kept beside readable ones, so that the log shows what it lacks."""
    if not any(sysfs.is_readable(Path(each.origin)) for each in found):
        raise sysfs.denied(f"the hwmon sensor {found[0].name}", *(each.origin for each in found))
    return [file_sensor(each) for each in found]


def chips(settings: Settings, name_pattern: str) -> Iterator[tuple[str, Path]]:
    """Each matching chip's name and folder. Older kernels keep some chips' files in `device`."""
    for entry in sysfs.entries(settings.sysfs / "class" / "hwmon", r"hwmon[0-9]+"):
        for folder in (entry, entry / "device"):
            name = sysfs.text_of(folder / "name")
            if re.fullmatch(name_pattern, name) and sysfs.entries(folder, r"(power|energy)\d+_.+"):
                yield name, folder
                break


def energy_counter(name: str, family: str, covers: Covers, path: Path) -> Description:
    return Description(name, family, covers, "energy", ("energy_uj",), 1e-6, str(path))


def power_meter(name: str, family: str, covers: Covers, path: Path) -> Description:
    meter = Description(name, family, covers, "power", ("power_uw",), 1e-6, str(path))
    interval_ms = sysfs.integer_of(path.with_name(f"{path.name}_interval"))
    return replace(meter, zero_is_failure=True, window_ns=interval_ms * MS if interval_ms else None)


def _amd_sockets(settings: Settings) -> Iterator[Description]:
    """The hundreds of per-core counters lie inside the sockets, and are left unread."""
    for _, folder in chips(settings, "amd_energy"):
        for label in sysfs.entries(folder, r"energy[0-9]+_label"):
            if socket := re.fullmatch(r"Esocket([0-9]+)", sysfs.text_of(label)):
                path = label.with_name(label.name.replace("label", "input"))
                counter = energy_counter(f"amd-socket-{socket[1]}", "amd_energy", "cpu", path)
                yield replace(counter, domain="package", update_period_ns=MS)


def _acpi_meters(settings: Settings) -> Iterator[Description]:
    for number, (_, folder) in enumerate(chips(settings, "power_meter")):
        path = folder / "power1_average"
        if not path.exists():
            continue
        label = sysfs.text_of(folder / "power1_oem_info")
        if grace := re.match(rf"({'|'.join(_GRACE_METERS)}) Power Socket ([0-9]+)", label):
            part, covers, container = _GRACE_METERS[grace[1]]
            meter = power_meter(f"grace-{part}-{grace[2]}", "grace", covers, path)
            yield replace(meter, inside=container and f"grace-{container}-{grace[2]}")
        else:
            # Nothing says whether two meters overlap, so each is a family of its own.
            yield power_meter(f"acpi-meter-{number}", f"acpi-{number}", "platform", path)
