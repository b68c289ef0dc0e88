"""Which of a node's sensors add up to its energy, with every joule counted once."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyxphi.log import possible_power
from pyxphi.log.possible_power import Observations
from pyxphi.log.tables.power import INCLUDES_ACCELERATORS, Description

Group = list[Description]

_FAMILIES_BEST_FIRST = ("user", "rapl", "perf", "amd_energy", "hsmp", "grace", "cray", "apu")

# The preferred sensors give way to others that worked for clearly longer.
_GOOD_ENOUGH = 0.9
_BETTER_THAN_A_MODEL = 0.5


@dataclass(frozen=True)
class Choice:
    host: Group
    accelerators: Group
    lacking: Group  # set aside, with nothing to take their place
    unread_sockets: int  # of which the host's kind of sensor has none
    set_aside: dict[Description, str]  # with the reason

    @property
    def containers(self) -> Group:
        """The host's sensors whose readings may include accelerators."""
        return [each for each in self.host if each.covers in INCLUDES_ACCELERATORS]

    @property
    def contained(self) -> Group:
        """The accelerators whose joules the containers hold too."""
        return _accelerators_in(self.containers, self.accelerators)

    @property
    def summed(self) -> Group:
        """The sensors whose readings add up to the node's."""
        return [each for each in (*self.host, *self.accelerators) if each not in self.contained]

    def counts(self, sensor: Description) -> bool:
        return sensor in self.host or sensor in self.accelerators

    def why_not(self, sensor: Description, is_mirror: bool) -> str:
        """Says why a sensor is not in the total."""
        if sensor in self.set_aside:
            return self.set_aside[sensor]
        if is_mirror:
            return f"it shows the same counter as {sensor.may_mirror}"
        if sensor.inside:
            return f"it lies inside {sensor.inside}"
        if sensor.covers == "part":
            return "it is only shown, since it may overlap others"
        rivals = self.accelerators if sensor.covers == "accelerator" else self.host
        rivals = [each for each in rivals if each.device and each.device == sensor.device] or rivals
        return f"it overlaps {', '.join(each.name for each in rivals) or 'no sensor that counts'}"


def choose(observed: Observations, run_s: float) -> Choice:
    """Sets aside the sensors that cannot be right, and takes the best of the rest."""
    return _Candidates(observed, run_s).choice()


class _Candidates:
    def __init__(self, observed: Observations, run_s: float) -> None:
        self._observed = observed
        self._set_aside = possible_power.faults(observed, run_s)
        channels: dict[object, list[Group]] = {}
        for each in sorted(observed, key=_channel_preference):
            if not observed[each].is_mirror:
                channels.setdefault(_hardware(each), []).append([each])
        self._sensors = sorted((self._best(own)[0] for own in channels.values()), key=_preference)

    def choice(self) -> Choice:
        accelerators = self._accelerators()
        host = self._host(self._sound(accelerators))
        unread_sockets = self._absent(host)
        if host and host[0].covers == "cpu":
            host = [*host, *self._best(self._by_family("memory"))]
        if not any(each.covers in ("node", "platform") for each in host):
            host = [*host, *self._covering("extra")]
        lacking = [each for each in (*host, *accelerators) if each in self._set_aside]
        counted = self._sound(host), self._sound(accelerators)
        set_aside = self._passed_over([*counted[0], *counted[1]]) | self._set_aside
        return Choice(*counted, lacking, unread_sockets, set_aside)

    def _passed_over(self, counted: Group) -> dict[Description, str]:
        """Returns the sensors that worked for clearly less of the run than all that count."""
        longest_s = max(seen.known_s for seen in self._observed.values()) if counted else 0
        needed_s = _GOOD_ENOUGH * min(map(self._worked_s, counted), default=0)
        return {
            each: f"its readings are usable for only {seen.known_s / longest_s:.0%} of the run"
            for each, seen in self._observed.items()
            if seen.known_s < needed_s
        }

    def _accelerators(self) -> Group:
        # Cray's counters cover all the node's accelerators, and do not say which is which.
        sensors = self._covering("accelerator")
        cray = [each for each in sensors if each.family == "cray"]
        return self._best([cray, [each for each in sensors if each not in cray]])

    def _host(self, accelerators: Group) -> Group:
        sockets = self._by_family("cpu")
        wider = [*self._alone("node"), *self._by_family("module"), *self._alone("host")]
        platforms = self._alone("platform")
        for meters in (*wider, *platforms):
            self._check_against_contents(meters, self._sound(self._best(sockets)), accelerators)
        measured = self._best([*wider, *sockets, *platforms])
        modelled = [each for each in self._sensors if each.source == "modelled"]
        # Some measured sockets, marked as partial, say more than a model of all.
        longest_s = max(map(self._worked_s, measured), default=0)
        return modelled if longest_s < _BETTER_THAN_A_MODEL * self._share(modelled) else measured

    def _check_against_contents(self, meters: Group, sockets: Group, accelerators: Group) -> None:
        if self._sound(meters) == meters and not self._absent(meters):
            contents = [*sockets, *_accelerators_in(meters, accelerators)]
            if why := possible_power.shortfall(meters, contents, self._observed):
                self._set_aside |= dict.fromkeys(meters, why)

    def _covering(self, covers: str) -> Group:
        return [each for each in self._sensors if each.covers == covers]

    def _alone(self, covers: str) -> list[Group]:
        return [[each] for each in self._covering(covers) if each.source == "measured"]

    def _by_family(self, covers: str) -> list[Group]:
        groups: dict[str, Group] = {}
        for sensor in self._covering(covers):
            groups.setdefault(sensor.family, []).append(sensor)
        return list(groups.values())

    def _sound(self, group: Group) -> Group:
        return [each for each in group if each not in self._set_aside]

    def _best(self, candidates: list[Group]) -> Group:
        longest_s = max(map(self._share, candidates), default=0)
        good = (group for group in candidates if self._share(group) >= _GOOD_ENOUGH * longest_s)
        return next(filter(None, good), [])

    def _share(self, group: Group) -> float:
        """Returns for how long a group worked, as the mean over all that should be in it."""
        return sum(map(self._worked_s, group)) / (len(group) + self._absent(group) or 1)

    def _worked_s(self, sensor: Description) -> float:
        return 0.0 if sensor in self._set_aside else self._observed[sensor].known_s

    def _absent(self, group: Group) -> int:
        """Counts the sockets that should have a sensor like those of the group, and have none."""
        if not (size := max((each.group_size or 0 for each in group), default=0)):
            return 0
        kind = group[0].family, group[0].covers
        found = {_hardware(each) for each in self._observed if (each.family, each.covers) == kind}
        return max(size - len(found), 0)


def _accelerators_in(meters: Iterable[Description], accelerators: Group) -> Group:
    """A meter that names its device holds no other device. Cray's counters name none."""
    devices = {each.device for each in meters if each.covers in INCLUDES_ACCELERATORS}
    if not devices or None in devices:
        return accelerators if devices else []
    return [each for each in accelerators if each.device in devices or each.family == "cray"]


def _hardware(sensor: Description) -> object:
    """Returns what is equal for all channels that measure the same thing."""
    is_whole_device = sensor.device and sensor.covers in ("accelerator", "module", "cpu")
    return (sensor.device, sensor.covers) if is_whole_device else sensor


def _preference(sensor: Description) -> int:
    return (*_FAMILIES_BEST_FIRST, sensor.family).index(sensor.family)


def _channel_preference(sensor: Description) -> tuple[bool, bool, int]:
    """Among the channels of one device, a counter comes before a meter."""
    return sensor.standby, bool(sensor.device) and sensor.reading == "power", _preference(sensor)
