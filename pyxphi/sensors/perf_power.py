"""RAPL through the perf `power` PMU, for machines where powercap is root's alone."""

import errno
import math
import re
import time
from pathlib import Path
from typing import NamedTuple

from pyxphi.errors import UnavailableError
from pyxphi.log.schema import Column
from pyxphi.log.tables.power import Covers, Description
from pyxphi.sensors import cpu_topology, sysfs
from pyxphi.sensors._sampler import Sampler, Source, perf_source
from pyxphi.sensors.sensor import MS, DeniedError, Reader, Sensor, Settings

_EVENTS: dict[str, tuple[str, Covers]] = {
    "energy-pkg": ("package", "cpu"),
    "energy-ram": ("dram", "memory"),
    "energy-cores": ("core", "part"),
    "energy-gpu": ("uncore", "part"),
    "energy-psys": ("psys", "platform"),
}
_FIRST_STEP_LIMIT_NS = 100 * MS
_READ_LIMIT_NS = 1000 * MS


class _Event(NamedTuple):
    path: Path
    pmu_type: int
    config: int
    joules_per_count: float

    def open(self, cpu: int) -> Source:
        return perf_source(self.pmu_type, self.config, cpu)


def find(settings: Settings) -> list[Sensor]:
    root = settings.sysfs / "bus" / "event_source" / "devices" / "power"
    events = [event for name in _EVENTS if (event := _event(root, name))]
    cpus = cpu_topology.parse_cpu_list(sysfs.text_of(root / "cpumask"))
    if not events or not cpus:
        raise UnavailableError(
            f"{root} has no energy event",
            "on a real Intel or AMD machine, ask an administrator for `modprobe rapl`",
        )
    _check_that_it_counts(events[0], cpus[0])
    return [
        _sensor(event, number, cpu)
        for number, cpu in enumerate(_with_own_counters(cpus, events, settings))
        for event in events
        if event.path.name != "energy-psys" or number == 0  # one figure for the whole system
    ]


def _with_own_counters(cpus: list[int], events: list[_Event], settings: Settings) -> list[int]:
    """Some kernels list a CPU for each die. Intel's dies count apart, and AMD's share a counter."""
    is_amd = cpu_topology.is_amd(settings)
    if is_amd is None:  # Intel's sockets with several dies also count their memory.
        is_amd = [event.path.name for event in events] == ["energy-pkg"]
    sockets = [cpu_topology.socket_of(cpu, settings) if is_amd else None for cpu in cpus]
    return [
        cpu
        for index, (cpu, socket) in enumerate(zip(cpus, sockets, strict=True))
        if socket is None or sockets.index(socket) == index
    ]


def _event(root: Path, name: str) -> _Event | None:
    path = root / "events" / name
    pmu_type = sysfs.integer_of(root / "type")
    code = re.fullmatch(r"event=(0x[0-9a-fA-F]{1,16})", sysfs.text_of(path))
    try:
        scale = float(sysfs.text_of(path.with_name(f"{name}.scale")))
    except ValueError:
        return None
    if pmu_type is None or not code or not 0 < scale < math.inf:
        return None
    return _Event(path, pmu_type, int(code[1], 16), scale)


def _check_that_it_counts(event: _Event, cpu: int) -> None:
    try:
        source = event.open(cpu)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM):
            raise DeniedError(
                "the perf power PMU exists, but this user may not open it",
                "ask an administrator for `sysctl kernel.perf_event_paranoid=0` or CAP_PERFMON",
            ) from None
        raise UnavailableError(f"{event.path} cannot be opened: {error.strerror}") from None
    if not _steps(source):
        raise UnavailableError(f"{event.path} stands still, as it does in some virtual machines")


def _steps(source: Source) -> bool:
    """Only a late reading of zero says no, since a busy node may hold the sampler's thread up."""
    opened_ns = time.monotonic_ns()
    sampler = Sampler(MS)
    try:
        sampler.add(source, None)
        while time.monotonic_ns() - opened_ns < _READ_LIMIT_NS:
            time.sleep(0.002)
            reading = source.latest(good_only=True)
            if reading and (reading[2][0] or reading[0] - opened_ns > _FIRST_STEP_LIMIT_NS):
                return bool(reading[2][0])
        return False
    finally:
        sampler.stop()


def _sensor(event: _Event, number: int, cpu: int) -> Sensor:
    domain, covers = _EVENTS[event.path.name]
    package = f"perf-package-{number}"
    name = {"package": package, "psys": "perf-psys"}.get(domain, f"{package}-{domain}")
    description = Description(
        name=name,
        family="perf",
        covers=covers,
        reading="energy",
        value_columns=("count",),
        scale=event.joules_per_count,
        origin=f"{event.path} on CPU {cpu}",
        domain=domain,
        inside=package if covers == "part" else None,
        starts_at_zero=True,
        update_period_ns=MS,
    )
    columns = (Column("count", "i8", f"{event.joules_per_count!r} J"),)
    return Sensor(description, columns, lambda _: Reader(event.open(cpu)))
