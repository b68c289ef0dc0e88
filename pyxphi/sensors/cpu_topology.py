"""The node's CPU sockets, as sysfs shows them."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pyxphi.counters.identity import identity_from_sysfs
from pyxphi.log.tables.power import Description
from pyxphi.sensors import sysfs
from pyxphi.sensors.sensor import Settings

_CPU_FOLDER = "devices/system/cpu"
_MOST_CPUS = 1 << 16
_AMD_AND_HYGON = ("AuthenticAMD", "HygonGenuine")


def socket_of(cpu: int, settings: Settings) -> int | None:
    return sysfs.integer_of(_folder(settings) / f"cpu{cpu}" / "topology" / "physical_package_id")


def socket_count(settings: Settings) -> int:
    """Returns 0 where the topology is hidden."""
    sockets, placed = set(), set[int]()
    for folder in sysfs.entries(_folder(settings), r"cpu[0-9]+"):
        if (cpu := int(folder.name.removeprefix("cpu"))) not in placed:
            sockets.add(socket_of(cpu, settings))
            placed.update(parse_cpu_list(sysfs.text_of(folder / "topology" / "package_cpus_list")))
    return len(sockets - {None})


def sibling_groups(cpus: Iterable[int], sysfs_root: Path) -> list[list[int]]:
    """Returns the hardware threads of each core that has one of these CPUs; or none, if hidden."""
    groups, placed = [], set[int]()
    for cpu in cpus:
        if cpu not in placed:
            path = sysfs_root / _CPU_FOLDER / f"cpu{cpu}/topology/thread_siblings_list"
            groups.append(parse_cpu_list(sysfs.text_of(path)))
            placed.update(groups[-1])
    return groups if all(groups) else []


def as_group(one_per_socket: list[Description], settings: Settings) -> list[Description]:
    """Tells each sensor how many like it the node should have."""
    size = socket_count(settings) if one_per_socket else 0
    return [replace(each, group_size=size or None) for each in one_per_socket]


def is_amd(settings: Settings) -> bool | None:
    """Returns None where sysfs does not name the vendor."""
    cpu = identity_from_sysfs(settings.sysfs)
    return cpu.vendor in _AMD_AND_HYGON if cpu and cpu.vendor else None


def parse_cpu_list(text: str) -> list[int]:
    """The kernel's "0,4-6". Anything else gives no CPUs."""
    cpus: list[int] = []
    for part in text.split(","):
        bounds = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)
        if not bounds or int(bounds[2] or bounds[1]) >= _MOST_CPUS:
            return []
        cpus += range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1)
    return cpus


def _folder(settings: Settings) -> Path:
    return settings.sysfs / _CPU_FOLDER
