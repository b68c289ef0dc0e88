"""Reads and fixes the host frequency through Linux's cpufreq files. Frequencies are in kHz."""

import contextlib
import time
from collections.abc import Collection
from pathlib import Path

from pyxphi.errors import UnavailableError

# Tables hold values such as 1,996,000 for a nominal 2 GHz. Neighbouring steps are 2 % apart.
_TOLERANCE = 0.005
# The kernel applies a limit from a work queue, after the write has returned.
_SETTLE_S = 0.1
_SETTLE_TRIES = 10
_TURBO_OFF = {"cpufreq/boost": "0", "intel_pstate/no_turbo": "1"}
_POLICY_FILES = ("scaling_governor", "scaling_min_freq", "scaling_max_freq", "scaling_setspeed")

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

    def save(self) -> Saved:
        saved = {"turbo": {name: _read(self._root / name) for name in self._turbo_on()}}
        for policy in self._policies:
            contents = {name: _read(policy / name) for name in _POLICY_FILES}
            saved[str(policy.relative_to(self._root))] = contents
        return saved

    def fix(self, khz: int) -> None:
        targets = {policy: _nearest_offered(policy, khz) for policy in self._policies}
        for name in self._turbo_on():
            with contextlib.suppress(UnavailableError):  # `check` objects where turbo matters
                _write(self._root / name, _TURBO_OFF.get(name, "0"))
        for policy, target in targets.items():
            _set_limits(policy, target, target)
            if "userspace" in _read(policy / "scaling_available_governors").split():
                _write(policy / "scaling_governor", "userspace")
                _write(policy / "scaling_setspeed", str(target))

    def wait_until_fixed(self, khz: int) -> None:
        for _ in range(_SETTLE_TRIES):
            time.sleep(_SETTLE_S)
            with contextlib.suppress(UnavailableError):
                return self.check(khz)
        return self.check(khz)

    def check(self, khz: int) -> None:
        """Raises unless the kernel's settings leave every CPU no other frequency."""
        turbo_on = self._turbo_on()
        for policy in self._policies:
            low, high = _range_in_force(policy)
            if not (_matches(low, khz) and _matches(high, khz)):
                span = ghz(low) if low == high else f"{ghz(low)} to {ghz(high)}"
                raise UnavailableError(f"{policy} reads back {span} GHz instead of {ghz(khz)} GHz")
            if turbo_on and _turbo_can_exceed(policy, high):
                raise UnavailableError(
                    f"{ghz(khz)} GHz is not a fixed frequency while turbo is on",
                    f"choose a lower one, or get write access to {self._root / turbo_on[0]}",
                )

    def restore(self, saved: Saved) -> None:
        """Restores all that it can before it reports the first failure."""
        failures = []
        for name, contents in saved.items():  # turbo is first, as its being off lowers the limits
            try:
                if name == "turbo":
                    for file, content in contents.items():
                        _write(self._root / file, content)
                else:
                    _restore_policy(self._root / name, contents)
            except UnavailableError as error:
                failures.append(error)
        if failures:
            raise failures[0]

    def _turbo_on(self) -> list[str]:
        own = {f"{policy.relative_to(self._root)}/boost": "0" for policy in self._policies}
        switches = _TURBO_OFF | own
        return [name for name, off in switches.items() if _read(self._root / name) not in ("", off)]


def ghz(khz: int) -> str:
    return f"{khz / 1e6:g}"


def _governs(policy: Path, cpus: Collection[int] | None) -> bool:
    """Tells whether a policy has one of `cpus` online. Offline CPUs are not listed."""
    if not (policy / "affected_cpus").exists():
        return True
    affected = _numbers(policy / "affected_cpus")
    return any(cpus is None or cpu in cpus for cpu in affected)


def _matches(found: int, khz: int) -> bool:
    return abs(found - khz) <= _TOLERANCE * khz


def _nearest_offered(policy: Path, khz: int) -> int:
    if offered := _numbers(policy / "scaling_available_frequencies"):
        nearest = min(offered, key=lambda step: abs(step - khz))
        choices = "one of " + ", ".join(map(ghz, sorted(offered)))
    else:
        low = min(_numbers(policy / "cpuinfo_min_freq"), default=khz)
        high = max(_numbers(policy / "cpuinfo_max_freq"), default=khz)
        nearest, choices = min(max(khz, low), high), f"{ghz(low)} to {ghz(high)}"
    if not _matches(nearest, khz):
        raise UnavailableError(f"the CPU does not offer {ghz(khz)} GHz", f"choose {choices}")
    return nearest


def _range_in_force(policy: Path) -> tuple[int, int]:
    low, high = _number(policy / "scaling_min_freq"), _number(policy / "scaling_max_freq")
    speed = _numbers(policy / "scaling_setspeed")
    if speed and _read(policy / "scaling_governor") == "userspace":
        low = high = min(max(speed[0], low), high)
    return low, high


def _turbo_can_exceed(policy: Path, khz: int) -> bool:
    """Tells whether turbo can boost from `khz`: the top step, or anything above the base."""
    if offered := _numbers(policy / "scaling_available_frequencies"):
        return khz >= max(offered)
    return khz > min(_numbers(policy / "base_frequency"), default=khz)


def _set_limits(policy: Path, low: int, high: int) -> None:
    """Writes both limits in an order that keeps min below max, as older kernels demand."""
    writes = [("scaling_min_freq", low), ("scaling_max_freq", high)]
    is_rising = low > _number(policy / "scaling_max_freq")
    for name, khz in reversed(writes) if is_rising else writes:
        _write(policy / name, str(khz))


def _restore_policy(policy: Path, contents: dict[str, str]) -> None:
    _set_limits(policy, int(contents["scaling_min_freq"]), int(contents["scaling_max_freq"]))
    if contents["scaling_setspeed"].isdecimal():
        _write(policy / "scaling_setspeed", contents["scaling_setspeed"])
    _write(policy / "scaling_governor", contents["scaling_governor"])


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _read(path).split() if word.isdecimal()]


def _number(path: Path) -> int:
    if not (numbers := _numbers(path)):
        raise UnavailableError(f"cannot read a frequency from {path}")
    return numbers[0]


def _write(path: Path, content: str) -> None:
    """Writes a setting if it differs, so a refused `fix` can be undone without write access."""
    if _read(path) == content:
        return
    try:
        path.write_text(content + "\n")
    except OSError as error:
        raise UnavailableError(
            f"cannot write {content} to {path}: {error.strerror}",
            "ask an administrator for write access to it, or run through Slurm",
        ) from None
