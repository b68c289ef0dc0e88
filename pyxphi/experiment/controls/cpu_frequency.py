"""`host_frequency_ghz`: the frequency of all CPUs, through cpufreq or Slurm's --cpu-freq."""

import os
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.control import Control, Offer, SlurmControl
from pyxphi.experiment.controls.frequency_steps import kilohertz
from pyxphi.experiment.controls.sysfs_policies import Cpufreq, Saved
from pyxphi.sensors.sysfs import text_of

_LIMIT_FILES = ("scaling_min_freq", "scaling_max_freq")
_MOST_CPUS = 8192


def find(sysfs: Path) -> list[Control]:
    return [CpuFrequency(sysfs)]


def find_for_slurm(sysfs: Path) -> list[SlurmControl]:
    return [_SlurmFrequency(sysfs)]


class CpuFrequency:
    """All the CPUs are one device, since they share the switch for turbo."""

    method = "cpufreq"
    device = "CPUs"

    def __init__(self, sysfs: Path, address: str = "") -> None:
        self.address = address
        self._cpufreq = Cpufreq(sysfs)

    def probe(self) -> Offer:
        steps = self._cpufreq.steps()
        offers = dict.fromkeys(
            f"{text_of(policy / 'scaling_driver') or 'cpufreq'}, in GHz: {own}"
            for policy, own in steps.items()
        )
        denial = UnavailableError(
            "the cpufreq files cannot be written",
            "ask for write access to cpufreq/policy*/scaling_* in /sys/devices/system/cpu",
        )
        may = all(os.access(policy / name, os.W_OK) for policy in steps for name in _LIMIT_FILES)
        return Offer("; ".join(offers), None if may else denial)

    def save(self) -> Saved:
        return self._cpufreq.save()

    def apply(self, value: float) -> None:
        self._cpufreq.fix(kilohertz(value))

    def verify(self, value: float) -> float:
        return self._cpufreq.check(kilohertz(value)) / 1e6

    def restore(self, saved: Saved) -> None:
        self._cpufreq.restore(saved)


class _SlurmFrequency:
    device = "CPUs"

    def __init__(self, sysfs: Path) -> None:
        # The kernel cuts the widest affinity down to the job's cpuset.
        os.sched_setaffinity(0, range(_MOST_CPUS))
        self._cpufreq = Cpufreq(sysfs, cpus=os.sched_getaffinity(0))

    def request_for(self, value: float) -> int:
        return self._cpufreq.slurm_limit_for(kilohertz(value))

    def verify(self, value: float) -> float:
        return self._cpufreq.check(kilohertz(value), by_slurm=True) / 1e6
