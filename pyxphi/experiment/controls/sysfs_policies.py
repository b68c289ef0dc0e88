"""Reads and fixes the host frequency through Linux's cpufreq files. Frequencies are in kHz."""

import contextlib
import statistics
from collections.abc import Collection
from pathlib import Path

from pyxphi.errors import UnavailableError
from pyxphi.experiment.controls.drivers import steps_of
from pyxphi.experiment.controls.frequency_steps import TOLERANCE_KHZ, Steps, ghz
from pyxphi.experiment.controls.sysfs_files import read_khz, read_numbers, write
from pyxphi.sensors.sysfs import text_of

_TURBO_OFF = {"cpufreq/boost": "0", "intel_pstate/no_turbo": "1"}
_POLICY_FILES = ("scaling_governor", "scaling_min_freq", "scaling_max_freq", "scaling_setspeed")
_SLURM_REMEDY = (
    "choose one within the node's usual limits, and ask whether Slurm binds tasks to CPUs and has "
    "Performance in CpuFreqGovernors"
)

Saved = dict[str, dict[str, str]]  # "turbo" or a policy's folder → file → content


class Cpufreq:
    def __init__(self, sysfs: Path, cpus: Collection[int] | None = None) -> None:
        """Finds the cpufreq policies: all, or those that govern `cpus`."""
        self._root = sysfs / "devices/system/cpu"
        folders = sorted(self._root.glob("cpufreq/policy*")) or sorted(
            self._root.glob("cpu[0-9]*/cpufreq")
        )
        self._policies = [folder for folder in folders if _governs(folder, cpus)]
        if not self._policies:
            raise UnavailableError(
                f"{self._root} has no cpufreq policy, as is usual in a virtual machine",
                "use a machine whose kernel controls the frequency",
            )

    def steps(self) -> dict[Path, Steps]:
        """Returns the steps of each policy, by its folder, with turbo as it is now."""
        switches = self._turbo_switches()
        turbo_is_on = any(switches.values()) if switches else None
        return {policy: steps_of(policy, self._root, turbo_is_on) for policy in self._policies}

    def save(self) -> Saved:
        saved = {"turbo": {name: text_of(self._root / name) for name in self._turbo_on()}}
        for policy in self._policies:
            contents = {name: text_of(policy / name) for name in _POLICY_FILES}
            saved[str(policy.relative_to(self._root))] = contents
        return saved

    def fix(self, khz: int) -> None:
        limits = {policy: steps.limit_for(khz) for policy, steps in self.steps().items()}
        for name in self._turbo_on():
            with contextlib.suppress(UnavailableError):  # `check` objects where turbo matters
                write(self._root / name, _TURBO_OFF.get(name, "0"))
        for policy, limit in limits.items():
            _set_limits(policy, limit, limit)
            if "userspace" in text_of(policy / "scaling_available_governors").split():
                write(policy / "scaling_governor", "userspace")
                write(policy / "scaling_setspeed", str(limit))

    def slurm_limit_for(self, khz: int) -> int:
        """Returns the value for --cpu-freq. Slurm rounds up, so the lowest suits every CPU.

        Slurm spreads its steps over the limits that slurmd found when it started. They are taken
        to be those of now, and `check` tells what came of it.
        """
        steps = self.steps()
        return min(steps[policy].slurm_limit_for(khz, _limits_of(policy)) for policy in steps)

    def check(self, khz: int, by_slurm: bool = False) -> int:
        """Returns the CPUs' mean true frequency. Raises unless each is fixed at or near `khz`."""
        found = []
        for policy, steps in self.steps().items():
            limits = _range_in_force(policy)
            low, high = map(steps.true_khz, limits)
            if low != high or abs(high - khz) > TOLERANCE_KHZ + steps.slurm_rounding_khz * by_slurm:
                span = ghz(low) if low == high else " to ".join(map(ghz, limits))
                raise UnavailableError(
                    f"{policy} reads back {span} GHz instead of {ghz(khz)} GHz",
                    _SLURM_REMEDY if by_slurm else "choose one that the kernel's own limits allow",
                )
            steps.require_no_turbo(limits[1])
            found.append(high)
        return round(statistics.fmean(found))

    def restore(self, saved: Saved) -> None:
        """Restores all that it can before it reports the first failure."""
        failures = []
        for name, contents in saved.items():  # turbo is first, as its being off lowers the limits
            try:
                if name == "turbo":
                    for file, content in contents.items():
                        write(self._root / file, content)
                else:
                    _restore_policy(self._root / name, contents)
            except UnavailableError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def _turbo_switches(self) -> dict[str, bool]:
        """Returns the files that switch turbo, and whether each has it on."""
        own = {f"{policy.relative_to(self._root)}/boost": "0" for policy in self._policies}
        found = (
            (name, text_of(self._root / name), off) for name, off in (_TURBO_OFF | own).items()
        )
        return {name: content != off for name, content, off in found if content}

    def _turbo_on(self) -> list[str]:
        return [name for name, is_on in self._turbo_switches().items() if is_on]


def _limits_of(policy: Path) -> tuple[int, int]:
    return read_khz(policy / "scaling_min_freq"), read_khz(policy / "scaling_max_freq")


def _governs(policy: Path, cpus: Collection[int] | None) -> bool:
    """Tells whether a policy has one of `cpus` online. Offline CPUs are not listed."""
    if not (policy / "affected_cpus").exists():
        return True
    affected = read_numbers(policy / "affected_cpus")
    return any(cpus is None or cpu in cpus for cpu in affected)


def _range_in_force(policy: Path) -> tuple[int, int]:
    low, high = _limits_of(policy)
    speed = read_numbers(policy / "scaling_setspeed")
    if speed and text_of(policy / "scaling_governor") == "userspace":
        low = high = min(max(speed[0], low), high)
    return low, high


def _set_limits(policy: Path, low: int, high: int) -> None:
    """Writes both limits in an order that keeps min below max, as older kernels demand."""
    writes = [("scaling_min_freq", low), ("scaling_max_freq", high)]
    is_rising = low > read_khz(policy / "scaling_max_freq")
    for name, khz in reversed(writes) if is_rising else writes:
        write(policy / name, str(khz))


def _restore_policy(policy: Path, contents: dict[str, str]) -> None:
    _set_limits(policy, int(contents["scaling_min_freq"]), int(contents["scaling_max_freq"]))
    if contents["scaling_setspeed"].isdecimal():
        write(policy / "scaling_setspeed", contents["scaling_setspeed"])
    write(policy / "scaling_governor", contents["scaling_governor"])
