"""The list of back ends, and looking for their sensors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pyxphi.errors import InputError, UnavailableError
from pyxphi.sensors import (
    command,
    cray,
    custom,
    gpu_hwmon,
    hwmon,
    hwmon_chips,
    nvml,
    perf_power,
    phi,
    rapl,
    remote,
)
from pyxphi.sensors.sensor import DeniedError, Sensor, Settings


class BackEnd(NamedTuple):
    name: str  # as the `power` option has it
    title: str
    find: Callable[[Settings], list[Sensor]]  # raises UnavailableError, and never hangs
    # For GPUs, which each rank looks for by itself: a value that changes when its GPUs may have.
    visibility: Callable[[], object] | None = None
    finds_accelerators: bool = False
    stands_in_for: str | None = None  # is passed over where that back end works


BACK_ENDS = (
    BackEnd("rapl", "RAPL (powercap)", rapl.find),
    BackEnd("perf", "RAPL (perf)", perf_power.find, stands_in_for="rapl"),
    BackEnd("hwmon", "hwmon meters", hwmon.find),
    BackEnd("hwmon", "hwmon chips", hwmon_chips.find_hidden),
    BackEnd("cray", "Cray pm_counters", cray.find),
    BackEnd("nvml", "NVIDIA GPUs", nvml.find, nvml.visibility, finds_accelerators=True),
    BackEnd(
        "hwmon", "AMD and Intel GPUs", gpu_hwmon.find, gpu_hwmon.visibility, finds_accelerators=True
    ),
    BackEnd("phi", "Xeon Phi", phi.find, finds_accelerators=True),
    BackEnd("remote", "remote agent", remote.find),
    BackEnd("command", "command", command.find),
    BackEnd("custom", "own sensors", custom.find),
)
_ASKED_FOR_BY_THEIR_OWN_OPTION = ("remote", "command", "custom")


@dataclass(frozen=True)
class Finding:
    back_end: BackEnd
    sensors: list[Sensor] = field(default_factory=list)
    error: UnavailableError | None = None

    @property
    def hides_accelerators(self) -> bool:
        """Unlike the host's, their power has no stand-in, so a total would lack it."""
        return self.back_end.finds_accelerators and isinstance(self.error, DeniedError)


def check_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Checks the value of the `power` option."""
    known = ("auto", *dict.fromkeys(back_end.name for back_end in BACK_ENDS), "model")
    if names != ("off",) and not (names and set(names) <= set(known)):
        raise InputError(f"use off, or one or more of {', '.join(known)}")
    return names


def chosen(settings: Settings) -> list[BackEnd]:
    if "off" in settings.power:
        return []
    names = (*settings.power, *_ASKED_FOR_BY_THEIR_OWN_OPTION)
    return [each for each in BACK_ENDS if "auto" in names or each.name in names]


def look(back_ends: Iterable[BackEnd], settings: Settings) -> list[Finding]:
    findings: list[Finding] = []
    for back_end in back_ends:
        working = [finding.back_end.name for finding in findings if finding.sensors]
        if back_end.stands_in_for not in working or back_end.name in settings.power:
            findings.append(_look(back_end, settings))
    return findings


def stand_ins(findings: list[Finding], settings: Settings) -> list[Finding]:
    """Of the back ends that `look` passed over, for when the preferred ones prove mute."""
    seen = [finding.back_end for finding in findings]
    unseen = [each for each in chosen(settings) if each.stands_in_for and each not in seen]
    return look(unseen, settings)


def sensors_of(findings: Iterable[Finding]) -> list[Sensor]:
    return [sensor for finding in findings for sensor in finding.sensors]


def complaints(findings: list[Finding], settings: Settings) -> list[UnavailableError]:
    """What the user should hear of: sensors that were named, or that exist and cannot be read."""
    working = [finding.back_end for finding in findings if finding.sensors]
    served = {each.name for each in working}
    replaced = {each.stands_in_for for each in working}
    return [
        finding.error
        for finding in findings
        if finding.error
        and (name := finding.back_end.name) not in replaced
        and (isinstance(finding.error, DeniedError) or name in set(settings.power) - served)
    ]


def _look(back_end: BackEnd, settings: Settings) -> Finding:
    try:
        return Finding(back_end, back_end.find(settings))
    except UnavailableError as error:
        return Finding(back_end, error=error)
    except OSError as error:
        return Finding(back_end, error=DeniedError(f"{back_end.title}: {error}"))
