"""Which of a node's sensors add up to its energy, with every joule counted once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pyxphi.log.tables.power import INCLUDES_ACCELERATORS, Description

Group = list[Description]

_FAMILIES_BEST_FIRST = ("user", "rapl", "perf", "amd_energy", "grace", "cray", "apu")

# The preferred sensors give way to others that worked for clearly longer.
_GOOD_ENOUGH = 0.9
_BETTER_THAN_A_MODEL = 0.5


@dataclass(frozen=True)
class Choice:
    host: Group
    accelerators: Group

    @property
    def containers(self) -> Group:
        """The host's sensors whose readings include the accelerators."""
        return [each for each in self.host if each.covers in INCLUDES_ACCELERATORS]


def choose(worked: Mapping[Description, float]) -> Choice:
    """`worked` says for how long each of the node's sensors gave readings, in any unit."""
    host = _host(worked)
    if not any(each.covers in ("node", "platform") for each in host):
        host = [*host, *_covering(worked, "extra")]
    return Choice(host, _accelerators(worked))


def _host(worked: Mapping[Description, float]) -> Group:
    def alone(covers: str) -> list[Group]:
        return [[each] for each in _covering(worked, covers) if each.source == "measured"]

    def by_family(covers: str) -> list[Group]:
        return _grouped(_covering(worked, covers), "family")

    measured = _best(
        [
            *alone("node"),
            *by_family("module"),
            *alone("host"),
            *by_family("cpu"),
            *alone("platform"),
        ],
        worked,
    )
    modelled = [each for each in worked if each.source == "modelled"]
    if _share(measured, worked) < _BETTER_THAN_A_MODEL * _share(modelled, worked):
        return modelled
    if measured and measured[0].covers == "cpu":
        return [*measured, *_best(by_family("memory"), worked)]
    return measured


def _accelerators(worked: Mapping[Description, float]) -> Group:
    sensors = _covering(worked, "accelerator")
    # Cray's counters cover all the node's accelerators, and do not say which is which.
    cray = [each for each in sensors if each.family == "cray"]
    if _share(cray, worked):
        return cray
    others = sorted((each for each in sensors if each not in cray), key=lambda each: each.reading)
    on_devices = _grouped((each for each in others if each.device), "device")
    return [
        *(_best([[each] for each in device], worked)[0] for device in on_devices),
        *(each for each in others if not each.device),
    ]


def _covering(sensors: Iterable[Description], covers: str) -> Group:
    def preference(sensor: Description) -> int:
        known = sensor.family in _FAMILIES_BEST_FIRST
        return _FAMILIES_BEST_FIRST.index(sensor.family) if known else len(_FAMILIES_BEST_FIRST)

    return sorted((each for each in sensors if each.covers == covers), key=preference)


def _grouped(sensors: Iterable[Description], attribute: str) -> list[Group]:
    groups: dict[str, Group] = {}
    for sensor in sensors:
        groups.setdefault(getattr(sensor, attribute), []).append(sensor)
    return list(groups.values())


def _best(candidates: list[Group], worked: Mapping[Description, float]) -> Group:
    longest = max((_share(group, worked) for group in candidates), default=0)
    good = (group for group in candidates if _share(group, worked) >= _GOOD_ENOUGH * longest)
    return next(good, [])


def _share(group: Group, worked: Mapping[Description, float]) -> float:
    return sum(worked[each] for each in group) / len(group) if group else 0.0
